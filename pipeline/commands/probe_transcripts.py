"""The page of `layerscope predict --transcripts`, which shows where a token probe fires."""

import heapq

import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.settings import TOKEN_KINDS
from pipeline.errors import InputError
from pipeline.report.page import render_transcripts
from pipeline.report.transcript import ScoredText, colour_key, signed_score, transcripts_of
from pipeline.report.wording import probe_name

# More than these would make a page that a browser is slow to open.
_MOST_TEXTS = 200
_MOST_TOKENS = 5000


class TranscriptPage:
    """Gathers the texts with the highest scores, a batch at a time.

    Raises:
        InputError: Unless the probe is a token probe of two classes.
    """

    def __init__(self, probe: Probe | None) -> None:
        if not (probe and probe.reads_tokens and probe.positive is not None):
            raise InputError(
                "--transcripts needs a token probe of two classes. Choose one with --kind: "
                f"{', '.join(TOKEN_KINDS)}."
            )
        self._probe = probe
        self._text_count = 0
        self._highest: list[tuple[float, ScoredText]] = []

    def add(
        self, texts: pd.DataFrame, scores: NDArray, tokens: pd.DataFrame, token_scores: NDArray
    ) -> None:
        """Considers a batch.

        Args:
            texts: A row for each text, with `sentence` and `text`.
            scores: As (texts,).
            tokens: As `Embedder.tokens` gives them.
            token_scores: As (tokens,).
        """
        threshold = self._probe.threshold
        candidates = list(self._highest)
        for index, text_tokens in tokens.assign(score=token_scores).groupby("sentence"):
            score = float(scores[index])
            title = f"Sentence {texts['sentence'].iloc[index]}: score {signed_score(score)}"
            if threshold is not None and score > threshold[0]:
                title += ", flagged"
            columns = (text_tokens[name].tolist() for name in ("piece", "message", "score"))
            text = ScoredText(title, texts["text"].iloc[index], *columns)
            candidates.append((score, text))
        self._highest = heapq.nlargest(_MOST_TEXTS, candidates, key=lambda candidate: candidate[0])
        self._text_count += len(texts)

    def html(self, threshold_sentence: str) -> str:
        """Renders the page, with the highest score first."""
        probe = self._probe
        texts = [text for _, text in self._highest]
        order = "The texts go from the highest score down."
        if len(texts) < self._text_count:
            order = f"These are the {len(texts)} of {self._text_count:,} texts that score highest."
        title = f"Where the {probe_name(probe.header.kind)} of layer {probe.layers[0]} fires"
        paragraphs = [f"{order} {threshold_sentence}", colour_key(texts, str(probe.positive))]
        return render_transcripts(title, paragraphs, transcripts_of(texts, _MOST_TOKENS))
