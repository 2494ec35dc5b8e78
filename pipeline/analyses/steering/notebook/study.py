"""The steering part of `open_study`: the directions that a study fitted."""

from pipeline.analyses.steering.compute.direction import Direction
from pipeline.analyses.steering.stored import STEERING_RESULTS, direction_file, steering_folder
from pipeline.errors import InputError, layer_ranges, suggest
from pipeline.notebook.study import StudyFolder
from pipeline.store.results import read_results


class SteeringStudy(StudyFolder):
    """Reads the results of a study's `steer`."""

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
