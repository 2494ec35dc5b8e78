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
    """Gives one vector for each sentence at each layer of a model.

    Args:
        model: A hub id, or the folder of a checkpoint or an adapter.
        sentences: Texts, or conversations as lists of chat messages.
        pooling: mean, max, last, end, before or cls. auto is the pooling that the model declares;
            else end in a chat template; else cls where the model has it; else mean.
        bos: Whether a causal model gets its BOS token, if the tokenizer adds none.
        too_long: What to do with a text beyond the model's context: refuse or window.
        revision: A branch, tag or commit on the hub.
        trust_remote_code: Whether to run code that comes with the model.
        device: A device such as cpu or cuda:1. auto takes CUDA, then MPS, then the CPU.
        second: A partner for each sentence, which is joined to it as the tokenizer joins a pair.
        layers: The layers to give. By default they are all that the site has.
        site: residual has layers 0 to L. attention, mlp, heads and neurons have layers 1 to L.
            The heads lie one after another in a vector.
        template: chat, raw, or a string that holds {text}.
        system: A system prompt. It implies the chat template.
        chat_template_kwargs: The chat template's own arguments, as {"enable_thinking": False}.
        turns: last pools a conversation's last message. assistant and user pool all the messages
            of that role, and the pooling auto is then mean.
        precision: float32 or bfloat16, in which the model runs.
        tf32: On CUDA, False asks for exact float32.
        interventions: A direction's `add` or `ablate`, or a list of those. Or a dict from a layer,
            or a (site, layer), to an eraser, a vector to add, or a function of the states.

    Returns:
        An array (layers, sentences, width), in input order. Its `origin.pooling` names the pooling.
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
    """Gives one vector for each word, as an array (layers, words, width).

    Each sentence is a list of words, or a conversation. The words of that are those of its last
    message, whose content is split at spaces unless it is a list of words. `subword` says how a
    word's subwords are pooled: mean, first or last. The other arguments are those of `embed`.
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
