"""The steering part of `open_study`: a study's directions, and its steered answers."""

import pandas as pd

from pipeline.analyses.generation.notebook.study import GenerationStudy
from pipeline.analyses.steering.compute.direction import Direction
from pipeline.analyses.steering.stored import STEERING_RESULTS, direction_file, steering_folder
from pipeline.errors import InputError, layer_ranges, suggest
from pipeline.store.results import read_results

_ANSWER_COLUMNS = [
    "split", "action", "layers", "strength", "draw", "chosen", "prompt", "answer", "cut_off",
    "behaviour", "repetition",
]  # fmt: skip


class SteeringStudy(GenerationStudy):
    """Reads the results of a study's `steer`."""

    def answers(self, name: str | None = None) -> pd.DataFrame:
        """A row for each answer of an entry under `generate`, or else of one under `steer`."""
        generated = self.params.get("generate", {})
        steered = self.params.get("steer", {})
        if name is None and not generated and len(steered) == 1:
            (name,) = steered
        if name is None or name in generated or name not in steered:
            return super().answers(name)
        results = read_results(self._locate(steering_folder(name)), STEERING_RESULTS)
        trials = results.table("trials")
        trials["layers"] = trials["layers"].map(lambda layers: layer_ranges(list(layers)))
        prompts = results.table("prompts")
        prompts["number"] = prompts.groupby("split").cumcount()
        answers = results.table("answers").rename(columns={"prompt": "number", "text": "answer"})
        table = answers.join(trials, on="trial").merge(prompts.rename(columns={"text": "prompt"}))
        return table[_ANSWER_COLUMNS]

    def direction(self, name: str, layer: int | None = None) -> Direction:
        """Loads the direction of an entry under `steer`, by default at the layer that it chose."""
        entries = self.params.get("steer", {})
        if name not in entries:
            raise InputError(f"The study has no '{name}' under `steer`. {suggest(name, entries)}")
        results = read_results(self._locate(steering_folder(name)), STEERING_RESULTS)
        layers = sorted(results.manifest.lengths)
        chosen = results.table("trials").query("chosen")["layers"].iloc[0]
        if layer is None and len(chosen) == 1:
            layer = int(chosen[0])
        if layer is None or layer not in layers:
            raise InputError(f"Name a layer. '{name}' has directions at {layer_ranges(layers)}.")
        return Direction.load(results.folder / direction_file(layer))
