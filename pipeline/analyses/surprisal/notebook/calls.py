"""The public calls that read a model's own predictions of words.

Each imports its work when it is called, so that `import layerscope` loads no torch.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from pipeline.notebook.calls import Interventions, PathArgument


def surprisal(
    model: PathArgument,
    sentences: Sequence[str] | Sequence[Sequence[str]],
    bos: bool = True,
    boundary: bool = False,
    *,
    masking: str = "token",
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    precision: str = "float32",
    interventions: Interventions = None,
) -> pd.DataFrame:
    """A row a word: `sentence` (its index), `position`, `word`, and `surprisal` in bits.

    A sentence is a string, split at spaces, or a list of words. Without `bos`, a causal model
    has no surprisal for the first word: it is NaN. `boundary` charges a space to the word before
    it (Pimentel and Meister 2024). For a masked model, `masking` is token, or word_l2r to mask the
    later tokens of the word too. The other arguments are those of `embed`.

    `attrs["perplexity"]` has the perplexity of all the sentences.
    """
    from pipeline.analyses.surprisal.notebook.surprisals import ModelArguments, surprisal_frame

    arguments = ModelArguments(model, revision, trust_remote_code, device, precision, interventions)
    with arguments.reader(bos, boundary, masking) as reader:
        return surprisal_frame(reader, sentences)


def run_suite(
    model: PathArgument,
    path: PathArgument,
    bos: bool = True,
    boundary: bool = False,
    *,
    masking: str = "token",
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    precision: str = "float32",
    interventions: Interventions = None,
) -> pd.DataFrame:
    """A row an item of a SyntaxGym suite: `item`, `correct`, and each `prediction_<n>` alone.

    `path` is the suite's JSON file. The other arguments are those of `surprisal`.
    """
    from pipeline.analyses.surprisal.notebook.surprisals import (
        ModelArguments,
        load_suite,
        suite_frame,
    )

    suite = load_suite(path)
    arguments = ModelArguments(model, revision, trust_remote_code, device, precision, interventions)
    with arguments.reader(bos, boundary, masking) as reader:
        return suite_frame(reader, suite)


def logit_lens(
    model: PathArgument,
    sentences: Sequence[str] | Sequence[Sequence[str]],
    bos: bool = True,
    boundary: bool = False,
    *,
    masking: str = "token",
    top: int = 0,
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    precision: str = "float32",
    interventions: Interventions = None,
) -> pd.DataFrame:
    """As `surprisal`, from the model's own final norm and head on each `layer`.

    `top` adds a column with that many of the likeliest tokens at the start of each word.
    """
    from pipeline.analyses.surprisal.notebook.surprisals import (
        ModelArguments,
        check_top,
        lens_frame,
    )

    check_top(top)
    arguments = ModelArguments(model, revision, trust_remote_code, device, precision, interventions)
    with arguments.reader(bos, boundary, masking) as reader:
        return lens_frame(reader, sentences, top)


def minimal_pairs(
    model: PathArgument,
    path: PathArgument | pd.DataFrame,
    masking: str = "token",
    *,
    bos: bool = True,
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    precision: str = "float32",
    interventions: Interventions = None,
    **options: Any,
) -> pd.DataFrame:
    """A row a pair: `paradigm`, `pair`, `good`, `bad`, `correct`, and the token counts.

    `good` and `bad` are the sentences' log-probabilities in bits, and a tie is wrong. The mean of
    `by_token_count` is the baseline for that of `correct`: it is 1 where `good_tokens` is less
    than `bad_tokens`, and a half where they are equal.

    `masking` may be word_l2r. `options` are the keys of a corpus, such as `paradigms` and
    `max_pairs`. A DataFrame may stand for the file. The other arguments are those of `surprisal`.
    """
    from pipeline.analyses.surprisal.notebook.surprisals import (
        ModelArguments,
        load_pairs,
        pairs_frame,
    )

    pairs = load_pairs(path, options)
    arguments = ModelArguments(model, revision, trust_remote_code, device, precision, interventions)
    with arguments.reader(bos, boundary=False, masking=masking) as reader:
        return pairs_frame(reader, pairs)
