"""Runs one model over SyntaxGym suites, or over a corpus word by word."""

from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.corpora.download import fetch
from pipeline.corpora.labels import is_regression
from pipeline.corpora.manifest import is_manifest, read_manifest
from pipeline.corpora.reading import CorpusInfo, data_files, read_source
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError, suggest
from pipeline.models.card import library_versions
from pipeline.models.tokenizing import Frame
from pipeline.runtime.batches import batches
from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run
from pipeline.store.model import read_card, read_tokenizer
from pipeline.store.results import write_results
from pipeline.surprisal.settings import SurprisalSettings
from pipeline.surprisal.suites import Measure, Suite, read_suite, run_suite
from pipeline.surprisal.words import as_written, reading_time_fit, word_table

_SENTENCES_AT_ONCE = 256


def main(stage: Stage, name: str) -> None:
    settings = stage.settings(SurprisalSettings, f"surprisal.{name}")
    runtime, source = stage.settings(RuntimeSettings, "runtime"), stage.watch(Path(settings.source))
    about: dict[str, Any] = {"warnings": []}
    if settings.suites:
        suites, info = _suites(source, settings.suites)
        measure = _measure(settings, runtime)
        tables = _suite_tables(suites, measure, stage.name)
        about["suites"] = {
            suite.name: [formula.text for formula in suite.predictions] for suite in suites
        }
    else:
        stream, info = read_source(source, settings)
        sentences = [as_written(sentence) for sentence in islice(stream, settings.max_sentences)]
        times = _reading_times(sentences, settings.reading_time) if settings.reading_time else None
        measure = _measure(settings, runtime)
        tables = {"words": _words(sentences, measure, stage.name)}
        about["perplexity"], about["tokens"] = (
            getattr(measure, key, None) for key in ("perplexity", "tokens")
        )
        if times is not None:
            tables["words"]["reading_time"] = times
            tables["fit"], about["time_per_bit"] = reading_time_fit(
                tables["words"], settings.language
            )
    card = read_card(layout.model(settings.model))
    if settings.bos and card.causal and not card.opening(bos=True):
        about["warnings"].append("The model has no BOS token, so first words have no surprisal.")
    about |= {"model": asdict(card), "corpus": asdict(info), "libraries": library_versions()}
    write_results(
        layout.results("surprisal", name),
        about | {"settings": settings.model_dump(exclude={"source"})},
        tables,
    )


def _suites(source: Path, names: tuple[str, ...]) -> tuple[list[Suite], CorpusInfo]:
    manifest = read_manifest(source) if is_manifest(source) else None
    found: dict[str, Any]
    if manifest:
        found = {Path(file.path).stem: file for file in manifest.files}
        info = CorpusInfo(manifest.title or source.stem, manifest.licence, manifest.citation)
    else:
        files = (
            [file for file in data_files(source) if file.suffix == ".json"]
            if source.is_dir()
            else [source]
        )
        found, info = {file.stem: file for file in files}, CorpusInfo(source.resolve().name)
    if not found:
        raise InputError(f"{source} holds no suite.")
    chosen = list(found) if "all" in names else names
    for name in chosen:
        if name not in found:
            raise InputError(f"suites: {source} has no suite '{name}'. {suggest(name, found)}")
    return [
        read_suite(fetch(manifest, found[name]) if manifest else found[name]) for name in chosen
    ], info


def _measure(settings: SurprisalSettings, runtime: RuntimeSettings) -> Measure:
    from pipeline.finetune.prediction import predict
    from pipeline.models.language_model import LanguageModel
    from pipeline.models.loading import Checkpoint
    from pipeline.store.tuned import read_tuned
    from pipeline.surprisal.reader import Reader

    folder = layout.model(settings.model)
    card, target = read_card(folder), settings.target
    if target is None:
        if card.tuned_from:
            raise InputError(
                f"'{settings.model}' is tuned and no longer predicts words. Set `target` to "
                "one of its gaze measures."
            )
        checkpoint = Checkpoint.of(card, folder)
        model = LanguageModel.load(checkpoint, runtime, card, head=True)
        return Reader(
            model, checkpoint.tokenizer, settings.bos, settings.boundary, settings.context
        )
    tuned, tokenizer = read_tuned(folder, runtime), read_tokenizer(folder)
    usable = [head.name for head in tuned.targets if head.unit == "word" and not head.classes]
    if target not in usable:
        raise InputError(
            f"target: '{settings.model}' predicts no number a word called '{target}'. "
            f"{suggest(target, usable)}"
        )
    return lambda sentences: predict(tuned, tokenizer, Frame.of(card, bos=True), sentences)[target]


def _suite_tables(suites: list[Suite], measure: Measure, title: str) -> dict[str, pd.DataFrame]:
    items, regions = [], []
    with progress(title, len(suites), "suite") as bar:
        for suite in suites:
            verdicts, sums = run_suite(suite, measure)
            items.append(
                verdicts.rename(columns={"correct": "all"})
                .melt("item", var_name="criterion", value_name="correct")
                .assign(suite=suite.name)
            )
            regions.append(sums.assign(suite=suite.name))
            bar.update()
    return {"items": pd.concat(items), "regions": pd.concat(regions)}


def _words(sentences: list[Sentence], measure: Measure, title: str) -> pd.DataFrame:
    values = []
    with progress(title, len(sentences), "sentence") as bar:
        for batch in batches(sentences, lambda sentence: len(sentence.text), _SENTENCES_AT_ONCE):
            values += measure(batch)
            bar.update(len(batch))
    return word_table(sentences, values)


def _reading_times(sentences: list[Sentence], column: str) -> np.ndarray:
    cells = [cell for sentence in sentences for cell in sentence.column(column)]
    if not any(cells):
        raise InputError(
            f"reading_time: no word has '{column}'. {suggest(column, sentences[0].columns)} "
            "See `label_columns`."
        )
    is_regression(column, filter(None, cells), [column], ())
    return np.array([float(cell or "nan") for cell in cells])


if __name__ == "__main__":
    run("surprisal", main)
