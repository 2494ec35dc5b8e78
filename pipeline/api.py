"""Layerscope in a notebook. These names are public, and run the same code as the stages.

`model` is a hub id or a folder. Bad input raises `InputError`, a `ValueError`.

`interventions` maps a layer, or a pair such as ("mlp", 3), to an eraser, to a direction that is
added to the states, or to a function of one sentence's states (1, tokens, width).
"""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.analyses.probing.compute.fitted import Probe
    from pipeline.analyses.usage.compute.eraser import Eraser
    from pipeline.notebook.study import Study

__all__ = [
    "InputError", "cka", "embed", "embed_words", "fit_eraser", "fit_probe", "load_probe",
    "logit_lens", "minimal_pairs", "open_study", "probe", "pwcca", "read_corpus", "rsa",
    "run_suite", "similarity", "surprisal", "svcca",
]  # fmt: skip

_Path = str | os.PathLike[str]
_Interventions = Mapping[Any, Any] | None


def read_corpus(path: _Path, **options: Any) -> pd.DataFrame:
    """A row a sentence: `text`, `words`, and what else the source has, such as `label`.

    `options` are the keys of `corpora.<name>`.
    """
    from pipeline.notebook.corpus import corpus_frame

    return corpus_frame(path, options)


def embed(
    model: _Path,
    sentences: Sequence[str] | Sequence[Sequence[Mapping[str, Any]]],
    pooling: str = "auto",
    *,
    bos: bool = True,
    too_long: str = "refuse",
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    second: Sequence[str] | None = None,
    layers: int | Sequence[int] | None = None,
    site: str = "residual",
    template: str | None = None,
    system: str | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    precision: str = "float32",
    interventions: _Interventions = None,
) -> NDArray[np.float32]:
    """Vectors of shape (layers, sentences, width), in input order.

    By default they are layers 0 to L of the residual stream. `site` may be attention or mlp,
    which have layers 1 to L. `template` is chat, raw, or a string that holds {text}, and a
    sentence may be a list of chat messages. `chat_template_kwargs` go to the chat template, as
    {"enable_thinking": False} does.
    The pooling `auto` is the one that the model declares; else `end` in a chat template; else
    `cls` where the model has it; else `mean`. The result's `origin.pooling` says which.
    `too_long` is refuse or window. `second` gives each sentence a partner, which is joined to it
    as the tokenizer joins a pair.
    """
    from pipeline.analyses.usage.notebook.intervening import intervening
    from pipeline.notebook.vectors import Embedder, embed_settings

    prompt = {"template": template, "system": system, "chat_template_kwargs": chat_template_kwargs}
    settings = embed_settings(layers, site, precision=precision, **prompt)
    embedder = Embedder.load(model, revision, trust_remote_code, device, bos, too_long, settings)
    with intervening(embedder.extract.model, embedder.tokenizer, interventions):
        return embedder.sentences(sentences, pooling, second)


def embed_words(
    model: _Path,
    sentences: Sequence[Sequence[str]] | Sequence[Sequence[Mapping[str, Any]]],
    *,
    subword: str = "mean",
    bos: bool = True,
    too_long: str = "refuse",
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    layers: int | Sequence[int] | None = None,
    site: str = "residual",
    template: str | None = None,
    system: str | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    precision: str = "float32",
    interventions: _Interventions = None,
) -> NDArray[np.float32]:
    """Vectors of shape (layers, words, width).

    Each sentence is a list of words, or a conversation. The words of that are those of its last
    message, whose content is split at spaces unless it is a list of words.
    """
    from pipeline.analyses.usage.notebook.intervening import intervening
    from pipeline.notebook.vectors import Embedder, embed_settings

    prompt = {"template": template, "system": system, "chat_template_kwargs": chat_template_kwargs}
    settings = embed_settings(layers, site, precision=precision, **prompt)
    embedder = Embedder.load(model, revision, trust_remote_code, device, bos, too_long, settings)
    with intervening(embedder.extract.model, embedder.tokenizer, interventions):
        return embedder.words(sentences, subword)


def probe(
    features: ArrayLike,
    labels: ArrayLike,
    split: ArrayLike | None = None,
    *,
    mlp: bool = False,
    seeds: int | Sequence[int] = 3,
    protocol: str = "default",
    controls: bool = False,
    regression: bool | None = None,
    training: dict[str, Any] | None = None,
    device: str = "auto",
    metrics: str | Sequence[str] | None = None,
    groups: ArrayLike | None = None,
) -> pd.DataFrame:
    """Test scores by layer, with 95% intervals. The column `chosen` marks the chosen layer.

    `features` is (layers, examples, width), or (examples, width) for one layer. `split` names
    each example's split. Without it, few examples are tested in 5 folds, and many are split
    70/10/20. Labels with fractions are regressed, unless `regression` says otherwise.
    Unbalanced classes get columns for AUROC. `metrics` adds rows for it or macro_f1.
    Examples that share a value of `groups` stay together in splits, folds and the bootstrap.
    """
    from pipeline.analyses.probing.notebook.probing import probe_frame
    from pipeline.notebook.examples import Given

    options: dict[str, object] = {
        "mlp": mlp,
        "seeds": seeds,
        "protocol": protocol,
        "controls": controls,
        "training": training or {},
    }
    return probe_frame(features, Given(labels, split, groups, regression), options, metrics, device)


def fit_probe(
    features: ArrayLike,
    labels: ArrayLike,
    split: ArrayLike | None = None,
    kind: str = "linear",
    *,
    seeds: int | Sequence[int] = 3,
    protocol: str = "default",
    regression: bool | None = None,
    training: dict[str, Any] | None = None,
    device: str = "auto",
    groups: ArrayLike | None = None,
) -> "Probe":
    """A probe for each layer, fitted and tuned on train and dev. Test rows are not used.

    `kind` is linear, mlp or mass_mean, and the other arguments are those of `probe`.
    """
    from pipeline.analyses.probing.notebook.fitting import fitted_probe
    from pipeline.notebook.examples import Given

    options: dict[str, object] = {"seeds": seeds, "protocol": protocol, "training": training or {}}
    return fitted_probe(features, Given(labels, split, groups, regression), kind, options, device)


def load_probe(path: _Path) -> "Probe":
    """From a file that a probe's `save`, or a study, wrote."""
    from pipeline.analyses.probing.compute.fitted import Probe
    from pipeline.notebook.arguments import path_of

    return Probe.load(path_of(path))


def fit_eraser(
    features: ArrayLike,
    labels: ArrayLike,
    *,
    regression: bool | None = None,
    shrinkage: bool = False,
) -> "Eraser":
    """LEACE, from (examples, width): a callable on arrays or tensors (..., width).

    After it, no linear probe of `labels` beats a constant on these rows, so give it train alone.
    `labels` has a class or a number for each example, or is one-hot.
    `shrinkage` steadies the covariance where examples are few beside the width.
    """
    from pipeline.analyses.usage.notebook.erasing import fitted_eraser

    return fitted_eraser(features, labels, regression, shrinkage)


def open_study(folder: _Path = ".") -> "Study":
    """A finished study's tables, examples, vectors, predictions and probes, by name."""
    from pipeline.notebook.study import Study

    return Study(folder)


def rsa(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """The mean correlation between matching rows of X Xᵀ and Y Yᵀ. Rows are examples."""
    return _similarity("rsa", x, y, standardise)


def svcca(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """The mean canonical correlation of the directions that hold 99% of the variance."""
    return _similarity("svcca", x, y, standardise)


def pwcca(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """Canonical correlations, weighted by how much of `x` each accounts for. Not symmetric."""
    return _similarity("pwcca", x, y, standardise)


def cka(x: ArrayLike, y: ArrayLike, *, standardise: bool = False) -> float:
    """Linear CKA with the unbiased estimator."""
    return _similarity("cka", x, y, standardise)


def _similarity(measure: str, x: ArrayLike, y: ArrayLike, standardise: bool) -> float:
    from pipeline.analyses.similarity.notebook import comparing

    return comparing.similarity(measure, x, y, standardise)


def similarity(
    a: ArrayLike,
    b: ArrayLike | None = None,
    measures: str | Sequence[str] = ("rsa", "svcca", "pwcca", "cka"),
    standardise: bool = False,
    *,
    noise_floor: bool = True,
) -> pd.DataFrame:
    """Every layer of `a` against every layer of `b`, or of `a`. Each is (layers, examples, width).

    Rows of `measure, layer_a, layer_b, value`, with these columns beside them:
    `noise_floor` is the value when one side's rows are shuffled, and `near_floor` marks a value
    under a fifth of the way from there to 1. `standardised` is the value after each neuron is
    z-scored, and `standardised_noise_floor` its floor.
    `standardise` puts the standardised form under `value` too. `noise_floor=False` leaves out the
    floors and their time.
    """
    from pipeline.analyses.similarity.notebook.comparing import similarity_frame

    return similarity_frame(a, b, measures, standardise, noise_floor)


def surprisal(
    model: _Path,
    sentences: Sequence[str] | Sequence[Sequence[str]],
    bos: bool = True,
    boundary: bool = False,
    *,
    masking: str = "token",
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    precision: str = "float32",
    interventions: _Interventions = None,
) -> pd.DataFrame:
    """A row a word: `sentence` (its index), `position`, `word`, and `surprisal` in bits.

    A sentence is a string, split at spaces, or a list of words. Without `bos`, a causal model
    has no surprisal for the first word: it is NaN.
    """
    from pipeline.analyses.surprisal.notebook.surprisals import Reading, surprisal_frame

    reading = Reading(model, revision, trust_remote_code, device, precision, interventions)
    with reading.reader(bos, boundary, masking) as reader:
        return surprisal_frame(reader, sentences)


def run_suite(
    model: _Path,
    path: _Path,
    bos: bool = True,
    boundary: bool = False,
    *,
    masking: str = "token",
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    precision: str = "float32",
    interventions: _Interventions = None,
) -> pd.DataFrame:
    """A row an item of a SyntaxGym suite: `item`, `correct`, and each `prediction_<n>` alone."""
    from pipeline.analyses.surprisal.notebook.surprisals import Reading, load_suite, suite_frame

    suite = load_suite(path)
    reading = Reading(model, revision, trust_remote_code, device, precision, interventions)
    with reading.reader(bos, boundary, masking) as reader:
        return suite_frame(reader, suite)


def logit_lens(
    model: _Path,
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
    interventions: _Interventions = None,
) -> pd.DataFrame:
    """As `surprisal`, from the model's own final norm and head on each `layer`.

    `top` adds a column with that many of the likeliest tokens at the start of each word.
    """
    from pipeline.analyses.surprisal.notebook.surprisals import Reading, check_top, lens_frame

    check_top(top)
    reading = Reading(model, revision, trust_remote_code, device, precision, interventions)
    with reading.reader(bos, boundary, masking) as reader:
        return lens_frame(reader, sentences, top)


def minimal_pairs(
    model: _Path,
    path: _Path | pd.DataFrame,
    masking: str = "token",
    *,
    bos: bool = True,
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    precision: str = "float32",
    interventions: _Interventions = None,
    **options: Any,
) -> pd.DataFrame:
    """A row a pair: `paradigm`, `pair`, `good`, `bad`, `correct`, and the token counts.

    `good` and `bad` are the sentences' log-probabilities in bits, and a tie is wrong. The mean of
    `by_token_count` is the baseline for that of `correct`: it is 1 where `good_tokens` is less
    than `bad_tokens`, and a half where they are equal.

    `masking` may be word_l2r. `options` are the keys of a corpus, such as `paradigms` and
    `max_pairs`. A DataFrame may stand for the file.
    """
    from pipeline.analyses.surprisal.notebook.surprisals import Reading, load_pairs, pairs_frame

    pairs = load_pairs(path, options)
    reading = Reading(model, revision, trust_remote_code, device, precision, interventions)
    with reading.reader(bos, False, masking) as reader:
        return pairs_frame(reader, pairs)
