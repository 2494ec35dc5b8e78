"""One entry under `surprisal`: a model over suites, minimal pairs, or a corpus word by word.

The measure is the model's surprisal, at every layer if `lens` is set. With a `target` it is what a
tuned model predicts for each word, such as a gaze duration.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.finetuning.compute.checkpoint import read_tuned
from pipeline.analyses.finetuning.compute.prediction import predict
from pipeline.analyses.surprisal.compute.pairs import (
    human_agreement,
    pair_warnings,
    read_pairs,
    score_pairs,
    token_counts,
    with_pair_scores,
)
from pipeline.analyses.surprisal.compute.reader import Reader, model_warnings, subword_counts
from pipeline.analyses.surprisal.compute.reading_times import read_reading_times, reading_time_fit
from pipeline.analyses.surprisal.compute.suite_files import find_suites
from pipeline.analyses.surprisal.compute.suites import Judgement, judge, suite_sentences
from pipeline.analyses.surprisal.compute.top_tokens import top_tokens
from pipeline.analyses.surprisal.compute.words import as_written, word_table
from pipeline.analyses.surprisal.settings import SurprisalSettings
from pipeline.analyses.surprisal.stored import SurprisalManifest
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.sources import notes_to_warn_of, read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError, suggest
from pipeline.models.card import library_versions
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.stored import MODEL, read_tokenizer
from pipeline.models.tokenizing import Frame
from pipeline.models.variants import PLAIN, Variant, lenses
from pipeline.runtime.batches import batches
from pipeline.runtime.progress import counted, progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.splitting.strays import stray_warning

_SENTENCES_AT_ONCE = 1024
_TOP_TOKENS = 5
# A measure gives each sentence's values as (layers, words). Without the lens it has one layer.
_Measure = Callable[[Sequence[Sentence]], list[NDArray]]


class SurprisalResults(NamedTuple):
    """What the stage stores for one entry."""

    manifest: SurprisalManifest
    tables: dict[str, pd.DataFrame]


@dataclass
class SurprisalRun:
    """Computes the results of one entry. A bad source is refused before the model is loaded."""

    model_folder: Path
    settings: SurprisalSettings
    precision: str
    runtime: RuntimeSettings
    title: str
    """The title of the progress bar."""

    def compute(self, source: Path) -> SurprisalResults:
        """Read the source as the settings say, and run the model over it."""
        if self.settings.suites:
            results = self._run_suites(source)
        elif self.settings.pairs:
            results = self._run_pairs(source)
        else:
            results = self._run_corpus(source)
        if self.settings.show:
            sentences = [Sentence.from_text(text.strip()) for text in self.settings.show]
            results.tables["top"] = top_tokens(self._reader, sentences, _TOP_TOKENS)
        return results

    def _run_suites(self, source: Path) -> SurprisalResults:
        """Judge the items of each suite at each layer that is measured."""
        suites, corpus = find_suites(source, self.settings.suites)
        measure = self._make_measure()
        items = []
        regions = []
        lens_items = []
        formulas = {}
        sentences_by_suite = [suite_sentences(suite) for suite in suites]
        with progress(self.title, sum(map(len, sentences_by_suite)), "sentence") as bar:
            for suite, sentences in zip(suites, sentences_by_suite, strict=True):
                with counted(bar, len(sentences)):
                    values_by_layer = zip(*measure(sentences), strict=True)
                for layer, values in enumerate(values_by_layer):
                    judgement = judge(suite, values)
                    verdicts = _verdict_table(judgement).assign(suite=suite.name)
                    margins = judgement.margins.melt(
                        "item", var_name="criterion", value_name="margin"
                    )
                    lens_items.append(verdicts.merge(margins, "left").assign(layer=layer))
                # The loop ends on the last layer, which is the model's real output.
                items.append(verdicts)
                regions.append(judgement.regions.assign(suite=suite.name))
                formulas[suite.name] = [formula.text for formula in suite.predictions]
        tables = {"items": pd.concat(items), "regions": pd.concat(regions)}
        if self.settings.lens:
            tables["lens_items"] = pd.concat(lens_items)
        return SurprisalResults(self._manifest(corpus, suites=formulas), tables)

    def _run_pairs(self, source: Path) -> SurprisalResults:
        """Score both sentences of each minimal pair at each layer that is measured."""
        pairs, corpus = read_pairs(source, self.settings)
        human = human_agreement(source)
        reader = self._reader
        warnings = pair_warnings(reader, pairs)
        with progress(self.title, 2 * len(pairs), "sentence") as bar:

            def bits_by_token(sentences: Sequence[Sentence]) -> list[NDArray]:
                """Score the sentences, and advance the progress bar."""
                with counted(bar, len(sentences)):
                    return reader.by_token(sentences, self._variants)

            good, bad = score_pairs(pairs, bits_by_token)

        table = pd.DataFrame(pairs)
        scores = with_pair_scores(table, good[-1], bad[-1])
        tables = {"pairs": scores.join(token_counts(reader, pairs))}
        if self.settings.lens:
            names = table[["paradigm", "pair"]]
            tables["lens_pairs"] = _concat_layers(
                with_pair_scores(names, good[layer], bad[layer]) for layer in range(len(good))
            )
        return SurprisalResults(self._manifest(corpus, warnings, human=human), tables)

    def _run_corpus(self, source: Path) -> SurprisalResults:
        """Measure every word of a corpus, and fit its reading times if it has them."""
        settings = self.settings
        stream, corpus = read_source(source, settings)
        sentences = [as_written(sentence) for sentence in islice(stream, settings.max_sentences)]
        times = None
        if settings.reading_time:
            times = read_reading_times(sentences, settings.reading_time)

        values = measure_words(sentences, self._make_measure(), self.title)
        words = word_table(sentences, [layers[-1] for layers in values])
        values_by_layer = np.hstack(values)
        tables = {"words": words}
        summary: dict[str, float | None] = {}
        if settings.target is None:
            summary["perplexity"] = self._reader.perplexity
            summary["tokens"] = self._reader.scored_tokens

        warnings = []
        if times is not None:
            has_time = np.isfinite(times)
            message = stray_warning(times[has_time], words["word"][has_time].tolist())
            if message:
                warnings.append(f"{settings.reading_time}: {message}")
            words["reading_time"] = times
            words["subwords"] = subword_counts(read_tokenizer(self.model_folder), sentences)
            tables["fit"], summary["time_per_bit"] = reading_time_fit(words, corpus.language)
        if settings.lens:
            tables |= _lens_word_tables(words, values_by_layer, corpus.language)
        return SurprisalResults(self._manifest(corpus, warnings, **summary), tables)

    def _manifest(
        self, corpus: CorpusInfo, warnings: Sequence[str] = (), /, **summary: object
    ) -> SurprisalManifest:
        """Describe the run. `summary` has the fields that only this kind of source fills."""
        card = MODEL.read(self.model_folder)
        fields = {
            "model": card,
            "corpus": corpus,
            "settings": self.settings,
            "libraries": library_versions(),
            "warnings": [
                *notes_to_warn_of(corpus),
                *model_warnings(card, self.settings.bos),
                *warnings,
            ],
        }
        if self.settings.target is None:
            fields["precision"] = self.precision
        return SurprisalManifest.model_validate(fields | summary)

    def _make_measure(self) -> _Measure:
        """Load the model, and return the function that gives a value for each word."""
        if self.settings.target is not None:
            return self._make_tuned_measure(self.settings.target)
        return partial(self._reader.by_word, variants=self._variants)

    def _make_tuned_measure(self, target: str) -> _Measure:
        """Return the function that predicts a tuned model's numeric word-level target."""
        frame = Frame.from_card(MODEL.read(self.model_folder), bos=True)
        model = read_tuned(self.model_folder, self.runtime)
        tokenizer = read_tokenizer(self.model_folder)
        usable = [head.name for head in model.targets if head.unit == "word" and not head.classes]
        if target not in usable:
            raise InputError(
                f"target: '{self.settings.model}' predicts no number a word called '{target}'. "
                f"{suggest(target, usable)}"
            )

        def measure(sentences: Sequence[Sentence]) -> list[NDArray]:
            """Return each sentence's predictions, as (1, words)."""
            return [values[None] for values in predict(model, tokenizer, frame, sentences)[target]]

        return measure

    @cached_property
    def _variants(self) -> Sequence[Variant]:
        """The logit lens at every layer, or else only the unchanged model."""
        return lenses(self._reader.model) if self.settings.lens else PLAIN

    @cached_property
    def _reader(self) -> Reader:
        """The language model, which is loaded on first use."""
        settings = self.settings
        card = MODEL.read(self.model_folder)
        if card.tuned_from:
            raise InputError(
                f"'{settings.model}' is tuned and no longer predicts words. Set `target` to "
                "one of its gaze measures."
            )
        checkpoint = Checkpoint.from_card(card, self.model_folder)
        model = LanguageModel.load(
            checkpoint, self.runtime, card, head=True, precision=self.precision
        )
        return Reader.from_options(model, checkpoint.tokenizer, settings, settings.masking)


def measure_words(sentences: list[Sentence], measure: _Measure, title: str) -> list[NDArray]:
    """Apply a measure in batches of bounded size, under a progress bar."""
    values = []
    with progress(title, len(sentences), "sentence") as bar:
        for batch in batches(sentences, lambda sentence: len(sentence.text), _SENTENCES_AT_ONCE):
            with counted(bar, len(batch)):
                values += measure(batch)
    return values


def _verdict_table(judgement: Judgement) -> pd.DataFrame:
    """Make a row for each item and criterion. A criterion is one prediction, or "all" of them."""
    items = judgement.items.rename(columns={"correct": "all"})
    return items.melt("item", var_name="criterion", value_name="correct")


def _lens_word_tables(
    words: pd.DataFrame, values_by_layer: NDArray, language: str | None
) -> dict[str, pd.DataFrame]:
    """Tabulate the surprisals (layers, words), and each layer's fit to any reading times."""
    places = words[["sentence", "position"]]
    surprisals = (places.assign(surprisal=values) for values in values_by_layer)
    tables = {"lens_words": _concat_layers(surprisals)}
    if "reading_time" in words:
        fits = []
        for values in values_by_layer:
            fit, _ = reading_time_fit(words.assign(surprisal=values), language)
            fits.append(fit)
        tables["lens_fit"] = _concat_layers(fits)
    return tables


def _concat_layers(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Stack one table for each layer, and number them in the column `layer`."""
    return pd.concat(table.assign(layer=layer) for layer, table in enumerate(tables))
