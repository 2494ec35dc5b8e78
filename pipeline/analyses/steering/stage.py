"""The stage that chooses how to steer on dev prompts, and measures that choice on held-out ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from pipeline.analyses.generation.compute.jobs import ModelJobs
from pipeline.analyses.steering.compute.choosing import (
    choose,
    dev_trials,
    held_out_trials,
    is_within_limits,
)
from pipeline.analyses.steering.compute.damage import read_neutral
from pipeline.analyses.steering.compute.fitting import fit_directions
from pipeline.analyses.steering.compute.splitting import split_prompts
from pipeline.analyses.steering.compute.trials import Measurement, TrialRunner
from pipeline.analyses.steering.settings import SteerSettings
from pipeline.analyses.steering.stored import (
    STEERING_RESULTS,
    SteeringManifest,
    Trial,
    direction_file,
    steering_folder,
)
from pipeline.corpora.prompt_files import read_prompts
from pipeline.corpora.sources import notes_to_warn_of
from pipeline.errors import warn
from pipeline.models.card import library_versions
from pipeline.runtime.stage import Stage, run
from pipeline.runtime.user_code import watch_user_code
from pipeline.store.fingerprint import digest
from pipeline.store.folder import fresh
from pipeline.store.results import write_results


def main(stage: Stage, name: str) -> None:
    """Computes and stores the results of the entry `steer.<name>`."""
    key = f"steer.{name}"
    settings = stage.settings(SteerSettings, key)
    functions = [settings.behaviour.function] if settings.behaviour.function else []
    watch_user_code(stage, "steer", functions, [settings.neutral] if settings.neutral else [])
    model = ModelJobs(stage, settings.model)
    all_prompts, corpus = read_prompts(stage.watch(Path(settings.source)), settings)
    prompts = split_prompts(all_prompts, settings.seed)
    neutral_path = Path(settings.neutral) if settings.neutral else None
    neutral = read_neutral(neutral_path, model.prompting)
    dev = TrialRunner(model, settings, key, prompts["dev"], neutral["dev"])
    test = TrialRunner(model, settings, key, prompts["test"], neutral["test"])
    directions = fit_directions(settings, [prompt.text for prompt in prompts["test"]])
    warnings = [*notes_to_warn_of(corpus), *test.warnings, *directions.warnings]
    for message in warnings:
        warn(message)

    on_dev = dev.run(dev_trials(settings, directions.candidates), directions.by_layer, "dev")
    chosen = choose(settings, on_dev)
    on_test = test.run(held_out_trials(settings, chosen), directions.by_layer, "test")

    tables = _make_tables(settings, {"dev": on_dev, "test": on_test}, chosen)
    if tables["answers"]["behaviour"].nunique() == 1:
        warnings.append("Every answer of every trial got the same grade. Is `behaviour` right?")
        warn(warnings[-1])
    is_share = pd.api.types.is_bool_dtype(tables["answers"]["behaviour"])
    tables["answers"] = tables["answers"].astype({"behaviour": float, "repetition": float})
    prompt_rows = []
    for split, rows in prompts.items():
        prompt_rows += [(split, prompt.text, digest(prompt.document)) for prompt in rows]
    tables["prompts"] = pd.DataFrame(prompt_rows, columns=["split", "text", "group"])

    folder = steering_folder(name)
    for layer, direction in directions.by_layer.items():
        direction.save(fresh(folder / direction_file(layer)))
    manifest = SteeringManifest(
        settings=settings,
        model=model.card,
        prompt=test.requests.prompt_settings,
        corpus=corpus,
        neutral=neutral_path.name if neutral_path else None,
        toward=directions.toward,
        away=directions.away,
        pooling=directions.pooling,
        examples=next(iter(directions.by_layer.values())).header.examples,
        lengths={layer: direction.length for layer, direction in directions.by_layer.items()},
        is_share=is_share,
        libraries=library_versions(),
        warnings=warnings,
    )
    write_results(folder, STEERING_RESULTS, manifest, tables)


def _make_tables(
    settings: SteerSettings,
    by_split: Mapping[str, Mapping[Trial, Measurement]],
    chosen: Sequence[Trial],
) -> dict[str, pd.DataFrame]:
    """Makes the tables `trials`, `answers` and `neutral`. A split starts with the plain model."""
    trials: list[tuple[object, ...]] = []
    answers = []
    neutral = []
    for split, measurements in by_split.items():
        for trial, measured in measurements.items():
            answers.append(measured.answers.assign(trial=len(trials)))
            neutral.append(measured.neutral.assign(trial=len(trials)))
            is_allowed = is_within_limits(settings, measured, measurements[Trial()])
            trials.append((split, *trial, trial in chosen, is_allowed))
    columns = ["split", *Trial._fields, "chosen", "within_limits"]
    return {
        "trials": pd.DataFrame(trials, columns=columns).astype({"strength": float}),
        "answers": pd.concat(answers, ignore_index=True),
        "neutral": pd.concat(neutral, ignore_index=True),
    }


if __name__ == "__main__":
    run("steer", main)
