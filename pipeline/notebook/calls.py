"""The public calls that belong to no analysis: reading a corpus, and embedding it.

Each imports its work when it is called, so that `import layerscope` loads no torch.
"""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pipeline.vectors.token_vectors import TokenVectors

# The types of the arguments that many public calls share.
PathArgument = str | os.PathLike[str]
Interventions = Any
"""A mapping from layers, a direction's `add` or `ablate`, a list of those, or None."""


def read_corpus(path: PathArgument, **options: Any) -> pd.DataFrame:
    """A row a sentence: `text`, `words`, and what else the source has, such as `label`.

    `options` are the keys of `corpora.<name>`.
    """
    from pipeline.notebook.corpus import corpus_frame

    return corpus_frame(path, options)


def embed(
    model: PathArgument,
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
    turns: str = "last",
    precision: str = "float32",
    tf32: bool = True,
    interventions: Interventions = None,
) -> NDArray[np.float32]:
    """Vectors of shape (layers, sentences, width), in input order.

    By default they are layers 0 to L of the residual stream. `site` may be attention, mlp, heads
    or neurons, which have layers 1 to L. The heads lie one after another in a vector.

    `template` is chat, raw, or a string that holds {text}, and a sentence may be a list of chat
    messages. `chat_template_kwargs` go to the chat template, as {"enable_thinking": False} does.
    `turns` may be assistant or user, to pool all the messages of that role and not the last one
    alone. The pooling `auto` is then `mean`. Otherwise it is the one that the model declares; else
    `end` in a chat template; else `cls` where the model has it; else `mean`. The result's
    `origin.pooling` says which.

    `too_long` is refuse or window. `second` gives each sentence a partner, which is joined to it
    as the tokenizer joins a pair. On CUDA, `tf32=False` asks for exact float32.
    """
    from pipeline.notebook.intervening import intervening
    from pipeline.notebook.vectors import Embedder, embed_settings

    prompt = {"template": template, "system": system, "chat_template_kwargs": chat_template_kwargs}
    settings = embed_settings(layers, site, precision=precision, tf32=tf32, turns=turns, **prompt)
    embedder = Embedder.load(model, revision, trust_remote_code, device, bos, too_long, settings)
    with intervening(embedder.extractor.model, embedder.tokenizer, interventions):
        return embedder.sentences(sentences, pooling, second)


def embed_words(
    model: PathArgument,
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
    tf32: bool = True,
    interventions: Interventions = None,
) -> NDArray[np.float32]:
    """Vectors of shape (layers, words, width).

    Each sentence is a list of words, or a conversation. The words of that are those of its last
    message, whose content is split at spaces unless it is a list of words.
    """
    from pipeline.notebook.intervening import intervening
    from pipeline.notebook.vectors import Embedder, embed_settings

    prompt = {"template": template, "system": system, "chat_template_kwargs": chat_template_kwargs}
    settings = embed_settings(layers, site, precision=precision, tf32=tf32, **prompt)
    embedder = Embedder.load(model, revision, trust_remote_code, device, bos, too_long, settings)
    with intervening(embedder.extractor.model, embedder.tokenizer, interventions):
        return embedder.words(sentences, subword)


def embed_tokens(
    model: PathArgument,
    sentences: Sequence[str] | Sequence[Sequence[Mapping[str, Any]]],
    layers: int | Sequence[int] | None = None,
    site: str = "residual",
    *,
    bos: bool = True,
    too_long: str = "refuse",
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    second: Sequence[str] | None = None,
    template: str | None = None,
    system: str | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    turns: str = "last",
    precision: str = "float32",
    tf32: bool = True,
    interventions: Interventions = None,
) -> "TokenVectors":
    """The vectors of the tokens that the pooling `mean` would pool, for token probes.

    The result's `vectors` have the shape (layers, tokens, width). Its `tokens` are a table of each
    token's `sentence`, its `position` in the whole prompt, the `token` as the tokenizer spells it,
    and its characters from `start` to `end`. Conversations add its `message` and `role`. The other
    arguments are those of `embed`.
    """
    from pipeline.notebook.arguments import as_list
    from pipeline.notebook.intervening import intervening
    from pipeline.notebook.token_table import public_token_table
    from pipeline.notebook.vectors import Embedder, embed_settings
    from pipeline.vectors.token_vectors import TokenVectors

    given = as_list(sentences, "sentences")
    prompt = {"template": template, "system": system, "chat_template_kwargs": chat_template_kwargs}
    settings = embed_settings(layers, site, precision=precision, tf32=tf32, turns=turns, **prompt)
    embedder = Embedder.load(model, revision, trust_remote_code, device, bos, too_long, settings)
    with intervening(embedder.extractor.model, embedder.tokenizer, interventions):
        vectors, table = embedder.tokens(given, second)
    return TokenVectors(vectors, public_token_table(table, given))
