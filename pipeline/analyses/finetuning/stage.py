"""Fine-tunes a model over its seeds and folds. The first run gives the tuned model."""

from pathlib import Path

from pipeline.analyses.finetuning.compute.examples import training_data
from pipeline.analyses.finetuning.compute.inherited import inherit_runs
from pipeline.analyses.finetuning.compute.runs import Runs
from pipeline.analyses.finetuning.settings import FinetuneSettings, seed_warnings
from pipeline.analyses.finetuning.stored import tuning_folder
from pipeline.corpora.sources import guesses, read_source
from pipeline.errors import warn
from pipeline.models.stored import MODEL, MODELS, read_tokenizer
from pipeline.models.tokenizing import Frame
from pipeline.runtime.device import choose_device
from pipeline.runtime.stage import Stage, run
from pipeline.stats.baselines.frequency import zipf_scale
from pipeline.store.fingerprint import digest, folder_digest


def main(stage: Stage, name: str) -> None:
    settings = stage.settings(FinetuneSettings, f"finetune.{name}")
    base = MODELS / settings.base
    sentences, info = read_source(stage.watch(Path(settings.source)), settings)
    # A manifest may add to what the params say of the labels.
    settings = settings.model_copy(
        update={
            "regression": tuple(info.regression),
            "classification": tuple(info.classification),
            "covariate_columns": tuple(info.covariates),
        }
    )
    frame = Frame.of(MODEL.read(base), bos=True)
    data = training_data(list(sentences), read_tokenizer(base), frame, settings)
    if not all(target.classes for target in data.targets):
        # The baselines need it, and come only after training.
        zipf_scale(info.language)
    data.warnings += guesses(info) + seed_warnings(stage.param(f"finetune.{name}.seeds"))
    if info.grouping:
        print(info.grouping)
    for message in data.warnings:
        warn(message)

    # The device decides the precision of training and the draws of dropout.
    device = choose_device(stage.runtime).type
    scratch = stage.scratch(folder_digest(base), settings, digest(data.sentences), device)
    runs = Runs(base, data, settings, scratch)
    if inherit_runs(runs, Path(settings.source)):
        print(f"{stage.name}: reused the training from before the upgrade.")
    runs.train(stage.runtime, stage.name)
    runs.write_results(tuning_folder(name), runs.write_model(MODELS / name), info)


if __name__ == "__main__":
    run("finetune", main)
