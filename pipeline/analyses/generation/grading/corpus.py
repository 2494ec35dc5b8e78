"""Writes graded answers as a corpus of conversations, so that every probe works on them."""

import json
from math import exp
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from pipeline.analyses.generation.stored import AnswersManifest
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import (
    CONFIDENCE_PREFIX,
    AnswerIds,
    CorpusInfo,
    Generated,
    write_corpus,
    write_generated,
)
from pipeline.store.conversation import MARK, Message, join_messages, messages_of

# A message cannot be empty. The model that wrote it reads the token at which it ended instead.
_EMPTY_ANSWER = "(no answer)"


def write_answer_corpus(
    folder: Path, manifest: AnswersManifest, answers: pd.DataFrame, grades: pd.DataFrame
) -> None:
    """Writes the corpus, and the tokens that each of its texts stands for.

    Args:
        folder: Where they go.
        manifest: That of the answers.
        answers: Rows of `StoredAnswer`.
        grades: For each of those rows, its label under each grader, as text or missing.
    """
    sentences = []
    ids: dict[str, AnswerIds] = {}
    confidences: dict[str, dict[str, str]] = {}
    for answer, (_, row) in zip(answers.itertuples(), grades.iterrows(), strict=True):
        content = answer.text.replace(MARK, "\ufffd") if answer.text.strip() else _EMPTY_ANSWER
        text = join_messages([*messages_of(answer.prompt), Message("assistant", content)])
        if text not in ids:
            # Samples that spell one text with different tokens share those of the first.
            written = answer.ids.tolist() or [int(answer.end_id)]
            ids[text] = AnswerIds(answer.prompt_ids.tolist(), written)
            confidences[text] = _confidence(answer)
        labels = json.loads(answer.labels) | row.dropna().to_dict() | confidences[text]
        split = answer.split if pd.notna(answer.split) else None
        sentences.append(
            Sentence.from_text(text, labels=labels, document=answer.group, split=split)
        )

    prompts = manifest.corpus
    confidence_names = list(next(iter(confidences.values())))
    info = CorpusInfo(
        title=f"The answers of {manifest.settings.model} to {prompts.title}",
        licence=prompts.licence,
        citation=prompts.citation,
        sentences=len(sentences),
        notes=["All answers to one prompt are one group, which splits and folds keep whole."],
        labels=[*prompts.labels, *grades.columns],
        covariates=[*prompts.covariates, *confidence_names],
        regression=[*prompts.regression, *confidence_names],
        classification=prompts.classification,
        joint_labels=prompts.joint_labels,
    )
    write_corpus(folder, sentences, info)
    write_generated(folder, Generated(manifest.generated, ids))


def _confidence(answer: Any) -> dict[str, str]:
    """Measures in several ways how sure the model was of an answer, as covariates.

    A probe of them is linear, so the two that are used most come as probabilities too. An answer
    that was cut off is often wrong for that reason alone, which is no knowledge of a layer's.
    """
    logprobs = [float(value) for value in answer.logprobs] or [float(answer.end_logprob)]
    measures = {
        "summed log-probability": sum(logprobs),
        "mean log-probability": fmean(logprobs),
        "least log-probability": min(logprobs),
        "first log-probability": logprobs[0],
        "probability": exp(sum(logprobs)),
        "least probability": exp(min(logprobs)),
        "cut off": float(answer.cut_off),
    }
    return {CONFIDENCE_PREFIX + name: repr(value) for name, value in measures.items()}
