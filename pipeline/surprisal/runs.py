"""One entry under `surprisal`: a model over suites, or over a corpus word by word."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.sources import guesses, read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError, suggest
from pipeline.finetune.checkpoint import read_tuned
from pipeline.finetune.prediction import predict
from pipeline.models.card import library_versions
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.stored import MODEL, read_tokenizer
from pipeline.models.tokenizing import Frame
from pipeline.runtime.batches import batches
from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.surprisal.reader import Reader, lacking_bos
from pipeline.surprisal.settings import SurprisalSettings
from pipeline.surprisal.stored import SurprisalManifest
from pipeline.surprisal.suite_files import find_suites
from pipeline.surprisal.suites import Measure, run_suite
from pipeline.surprisal.words import as_written, reading_time_fit, word_table

_SENTENCES_AT_ONCE = 1024
_Outcome = tuple[SurprisalManifest, dict[str, pd.DataFrame]]


@dataclass
class SurprisalRun:
    """The source is read, and so checked, before the model is loaded."""

    model: Path
    settings: SurprisalSettings
    precision: str
    runtime: RuntimeSettings
    title: str

    def over_suites(self, source: Path) -> _Outcome:
        suites, corpus = find_suites(source, self.settings.suites)
        measure, items, regions = self._measure(), [], []
        with progress(self.title, len(suites), "suite") as bar:
            for suite in suites:
                verdicts, sums = run_suite(suite, measure)
                items.append(
                    verdicts.rename(columns={"correct": "all"})
                    .melt("item", var_name="criterion", value_name="correct")
                    .assign(suite=suite.name)
                )
                regions.append(sums.assign(suite=suite.name))
                bar.update()
        formulas = {suite.name: [formula.text for formula in suite.predictions] for suite in suites}
        tables = {"items": pd.concat(items), "regions": pd.concat(regions)}
        return self._manifest(corpus, suites=formulas), tables

    def over_corpus(self, source: Path) -> _Outcome:
        settings = self.settings
        stream, corpus = read_source(source, settings)
        sentences = [as_written(sentence) for sentence in islice(stream, settings.max_sentences)]
        times = _reading_times(sentences, settings.reading_time) if settings.reading_time else None
        measure = self._measure()
        tables = {"words": measure_words(sentences, measure, self.title)}
        found: dict[str, float | None] = {}
        if isinstance(measure, Reader):
            found = {"perplexity": measure.perplexity, "tokens": measure.tokens}
        if times is not None:
            tables["words"]["reading_time"] = times
            tables["fit"], found["time_per_bit"] = reading_time_fit(
                tables["words"], corpus.language
            )
        return self._manifest(corpus, **found), tables

    def _manifest(self, corpus: CorpusInfo, **found: object) -> SurprisalManifest:
        card = MODEL.read(self.model)
        warnings = guesses(corpus) + lacking_bos(card, self.settings.bos)
        fields = {"model": card, "corpus": corpus, "settings": self.settings}
        fields |= {"libraries": library_versions(), "warnings": warnings}
        if self.settings.target is None:
            fields["precision"] = self.precision
        return SurprisalManifest.model_validate(fields | found)

    def _measure(self) -> Measure:
        settings, card = self.settings, MODEL.read(self.model)
        if settings.target is not None:
            return self._predicted_measure(settings.target, Frame.of(card, bos=True))
        if card.tuned_from:
            raise InputError(
                f"'{settings.model}' is tuned and no longer predicts words. Set `target` to "
                "one of its gaze measures."
            )
        checkpoint = Checkpoint.of(card, self.model)
        model = LanguageModel.load(
            checkpoint, self.runtime, card, head=True, precision=self.precision
        )
        return Reader(
            model, checkpoint.tokenizer, settings.bos, settings.boundary, settings.context
        )

    def _predicted_measure(self, target: str, frame: Frame) -> Measure:
        tuned, tokenizer = read_tuned(self.model, self.runtime), read_tokenizer(self.model)
        usable = [head.name for head in tuned.targets if head.unit == "word" and not head.classes]
        if target not in usable:
            raise InputError(
                f"target: '{self.settings.model}' predicts no number a word called '{target}'. "
                f"{suggest(target, usable)}"
            )
        return lambda sentences: predict(tuned, tokenizer, frame, sentences)[target]


def measure_words(sentences: list[Sentence], measure: Measure, title: str) -> pd.DataFrame:
    values = []
    with progress(title, len(sentences), "sentence") as bar:
        for batch in batches(sentences, lambda sentence: len(sentence.text), _SENTENCES_AT_ONCE):
            values += measure(batch)
            bar.update(len(batch))
    return word_table(sentences, values)


def _reading_times(sentences: list[Sentence], column: str) -> NDArray:
    cells = [cell for sentence in sentences for cell in sentence.column(column)]
    if not any(cells):
        raise InputError(
            f"reading_time: no word has '{column}'. {suggest(column, sentences[0].columns)} "
            "See `label_columns`."
        )
    is_regression(column, filter(None, cells), [column], ())
    return np.array([float(cell or "nan") for cell in cells])
