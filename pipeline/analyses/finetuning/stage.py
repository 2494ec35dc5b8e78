"""The stage that fine-tunes a model over its seeds and folds.

Every run gives predictions on its test rows. The first run also gives the tuned model.
"""

from pathlib import Path

from pipeline.analyses.finetuning.compute.examples import training_data
from pipeline.analyses.finetuning.compute.inherited import inherit_runs
from pipeline.analyses.finetuning.compute.runs import Runs
from pipeline.analyses.finetuning.settings import FinetuneSettings, seed_warnings
from pipeline.analyses.finetuning.stored import tuning_folder
from pipeline.corpora.sources import notes_to_warn_of, read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import warn
from pipeline.models.stored import MODEL, MODELS, model_digest, read_tokenizer
from pipeline.models.tokenizing import Frame
from pipeline.runtime.device import choose_device
from pipeline.runtime.stage import Stage, run
from pipeline.stats.baselines.frequency import zipf_scale
from pipeline.store.fingerprint import digest


def main(stage: Stage, name: str) -> None:
    """Trains the entry `name` under `finetune`, and writes its model and its results."""
    settings = stage.settings(FinetuneSettings, f"finetune.{name}")
    base = MODELS / settings.base
    source = stage.watch(Path(settings.source))
    sentences, corpus = read_source(source, settings)
    settings = _with_labels_of(corpus, settings)
    frame = Frame.from_card(MODEL.read(base), bos=True)
    data = training_data(list(sentences), read_tokenizer(base), frame, settings)
    if not all(target.classes for target in data.targets):
        # The baselines need word frequencies. If they are missing, say so before the training.
        zipf_scale(corpus.language)
    data.warnings += notes_to_warn_of(corpus) + seed_warnings(stage.param(f"finetune.{name}.seeds"))
    if corpus.grouping:
        print(corpus.grouping)
    for message in data.warnings:
        warn(message)

    # The device decides the precision of training and the draws of dropout.
    device_type = choose_device(stage.runtime).type
    hold = stage.hold(model_digest(base), settings, digest(data.sentences), device_type)
    runs = Runs(base, data, settings, hold)
    if inherit_runs(runs, source):
        print(f"{stage.name}: reused the training from before the upgrade.")
    runs.train(stage.runtime, stage.name)
    card = runs.write_model(MODELS / name)
    runs.write_results(tuning_folder(name), card, corpus)


def _with_labels_of(corpus: CorpusInfo, settings: FinetuneSettings) -> FinetuneSettings:
    """Takes the labels as they were read, since a manifest may add to what the params say."""
    labels = {
        "regression": tuple(corpus.regression),
        "classification": tuple(corpus.classification),
        "covariate_columns": tuple(corpus.covariates),
    }
    return settings.model_copy(update=labels)


if __name__ == "__main__":
    run("finetune", main)
