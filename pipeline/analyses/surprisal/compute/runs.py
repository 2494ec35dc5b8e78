"""One entry under `surprisal`: a model over suites, minimal pairs, or a corpus word by word."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.finetuning.compute.checkpoint import read_tuned
from pipeline.analyses.finetuning.compute.prediction import predict
from pipeline.analyses.surprisal.compute.pairs import (
    human_agreement,
    pair_doubts,
    read_pairs,
    score_pairs,
    token_counts,
)
from pipeline.analyses.surprisal.compute.reader import Reader, model_doubts, subword_counts
from pipeline.analyses.surprisal.compute.suite_files import find_suites
from pipeline.analyses.surprisal.compute.suites import judge, suite_sentences
from pipeline.analyses.surprisal.compute.top_tokens import top_tokens
from pipeline.analyses.surprisal.compute.words import as_written, reading_time_fit, word_table
from pipeline.analyses.surprisal.settings import SurprisalSettings
from pipeline.analyses.surprisal.stored import SurprisalManifest
from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.sources import guesses, read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError, suggest
from pipeline.models.card import library_versions
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.stored import MODEL, read_tokenizer
from pipeline.models.tokenizing import Frame
from pipeline.models.variants import PLAIN, Variant, lenses
from pipeline.runtime.batches import batches
from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.splitting.strays import stray_warning

_SENTENCES_AT_ONCE = 1024
_TOP_TOKENS = 5
_Outcome = tuple[SurprisalManifest, dict[str, pd.DataFrame]]
# For each sentence, (layers, words). Without the lens there is only the last layer.
_Measure = Callable[[Sequence[Sentence]], list[NDArray]]


@dataclass
class SurprisalRun:
    """The source is read, and so checked, before the model is loaded."""

    model: Path
    settings: SurprisalSettings
    precision: str
    runtime: RuntimeSettings
    title: str

    def over(self, source: Path) -> _Outcome:
        settings = self.settings
        run = self._suites if settings.suites else self._pairs if settings.pairs else self._corpus
        manifest, tables = run(source)
        if settings.show:
            shown = [Sentence.from_text(text.strip()) for text in settings.show]
            tables["top"] = top_tokens(self._reader, shown, _TOP_TOKENS)
        return manifest, tables

    def _suites(self, source: Path) -> _Outcome:
        suites, corpus = find_suites(source, self.settings.suites)
        measure, items, regions, lensed = self._measure(), [], [], []
        with progress(self.title, len(suites), "suite") as bar:
            for suite in suites:
                for layer, values in enumerate(zip(*measure(suite_sentences(suite)), strict=True)):
                    judged = judge(suite, values)
                    verdicts = (
                        judged.items.rename(columns={"correct": "all"})
                        .melt("item", var_name="criterion", value_name="correct")
                        .assign(suite=suite.name)
                    )
                    margins = judged.margins.melt("item", var_name="criterion", value_name="margin")
                    lensed.append(verdicts.merge(margins, "left").assign(layer=layer))
                items.append(verdicts)
                regions.append(judged.regions.assign(suite=suite.name))
                bar.update()
        formulas = {suite.name: [formula.text for formula in suite.predictions] for suite in suites}
        tables = {"items": pd.concat(items), "regions": pd.concat(regions)}
        if self.settings.lens:
            tables["lens_items"] = pd.concat(lensed)
        return self._manifest(corpus, suites=formulas), tables

    def _pairs(self, source: Path) -> _Outcome:
        (pairs, corpus), human = read_pairs(source, self.settings), human_agreement(source)
        reader, table = self._reader, pd.DataFrame(pairs)
        doubts = pair_doubts(reader, pairs)
        with progress(self.title, 2 * len(pairs), "sentence") as bar:
            measure = _counting(partial(reader.by_token, variants=self._variants), bar)
            good, bad = score_pairs(pairs, measure)
        scored = table.assign(good=good[-1], bad=bad[-1], correct=good[-1] > bad[-1])
        tables = {"pairs": scored.join(token_counts(reader, pairs))}
        if self.settings.lens:
            tables["lens_pairs"] = _by_layer(
                table[["paradigm", "pair"]].assign(good=a, bad=b, correct=a > b)
                for a, b in zip(good, bad, strict=True)
            )
        return self._manifest(corpus, doubts, human=human), tables

    def _corpus(self, source: Path) -> _Outcome:
        settings = self.settings
        stream, corpus = read_source(source, settings)
        sentences = [as_written(sentence) for sentence in islice(stream, settings.max_sentences)]
        times = _reading_times(sentences, settings.reading_time) if settings.reading_time else None
        values = measure_words(sentences, self._measure(), self.title)
        words, layers = word_table(sentences, [own[-1] for own in values]), np.hstack(values)
        tables = {"words": words}
        found: dict[str, float | None] = {}
        if settings.target is None:
            found = {"perplexity": self._reader.perplexity, "tokens": self._reader.tokens}
        doubts = []
        if times is not None:
            timed = np.isfinite(times)
            strays = stray_warning(times[timed], words["word"][timed].tolist())
            doubts += [f"{settings.reading_time}: {strays}"] if strays else []
            words["reading_time"] = times
            words["subwords"] = subword_counts(read_tokenizer(self.model), sentences)
            tables["fit"], found["time_per_bit"] = reading_time_fit(words, corpus.language)
        if settings.lens:
            places = words[["sentence", "position"]]
            tables["lens_words"] = _by_layer(places.assign(surprisal=own) for own in layers)
        if settings.lens and times is not None:
            tables["lens_fit"] = _by_layer(
                reading_time_fit(words.assign(surprisal=own), corpus.language)[0] for own in layers
            )
        return self._manifest(corpus, doubts, **found), tables

    def _manifest(
        self, corpus: CorpusInfo, doubts: Sequence[str] = (), /, **found: object
    ) -> SurprisalManifest:
        card = MODEL.read(self.model)
        warnings = [*guesses(corpus), *model_doubts(card, self.settings.bos), *doubts]
        fields = {"model": card, "corpus": corpus, "settings": self.settings}
        fields |= {"libraries": library_versions(), "warnings": warnings}
        if self.settings.target is None:
            fields["precision"] = self.precision
        return SurprisalManifest.model_validate(fields | found)

    def _measure(self) -> _Measure:
        if (target := self.settings.target) is not None:
            return self._predicted_measure(target, Frame.of(MODEL.read(self.model), bos=True))
        return partial(self._reader.by_word, variants=self._variants)

    @property
    def _variants(self) -> Sequence[Variant]:
        return lenses(self._reader.model) if self.settings.lens else PLAIN

    @cached_property
    def _reader(self) -> Reader:
        settings, card = self.settings, MODEL.read(self.model)
        if card.tuned_from:
            raise InputError(
                f"'{settings.model}' is tuned and no longer predicts words. Set `target` to "
                "one of its gaze measures."
            )
        checkpoint = Checkpoint.of(card, self.model)
        model = LanguageModel.load(
            checkpoint, self.runtime, card, head=True, precision=self.precision
        )
        options = settings.bos, settings.boundary, settings.context, settings.masking
        return Reader(model, checkpoint.tokenizer, *options)

    def _predicted_measure(self, target: str, frame: Frame) -> _Measure:
        tuned, tokenizer = read_tuned(self.model, self.runtime), read_tokenizer(self.model)
        usable = [head.name for head in tuned.targets if head.unit == "word" and not head.classes]
        if target not in usable:
            raise InputError(
                f"target: '{self.settings.model}' predicts no number a word called '{target}'. "
                f"{suggest(target, usable)}"
            )
        return lambda some: [own[None] for own in predict(tuned, tokenizer, frame, some)[target]]


def measure_words(sentences: list[Sentence], measure: _Measure, title: str) -> list[NDArray]:
    with progress(title, len(sentences), "sentence") as bar:
        parts = batches(sentences, lambda sentence: len(sentence.text), _SENTENCES_AT_ONCE)
        return [own for part in parts for own in _counting(measure, bar)(part)]


def _counting(measure: _Measure, bar: Any) -> _Measure:
    def counted(sentences: Sequence[Sentence]) -> list[NDArray]:
        values = measure(sentences)
        bar.update(len(sentences))
        return values

    return counted


def _by_layer(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(table.assign(layer=layer) for layer, table in enumerate(tables))


def _reading_times(sentences: list[Sentence], column: str) -> NDArray:
    cells = [cell for sentence in sentences for cell in sentence.column(column)]
    if not any(cells):
        raise InputError(
            f"reading_time: no word has '{column}'. {suggest(column, sentences[0].columns)} "
            "See `label_columns`."
        )
    is_regression(column, filter(None, cells), [column], ())
    return np.array([float(cell or "nan") for cell in cells])
