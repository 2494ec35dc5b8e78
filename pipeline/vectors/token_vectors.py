"""Unpooled vectors as the API gives and takes them, beside a table of their tokens."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.vectors.arrays import finite_array, float_array
from pipeline.vectors.embedded import Embedded, origin_and_layers
from pipeline.vectors.source import TokenSource

if TYPE_CHECKING:
    import pandas as pd

NEEDS_TOKENS = (
    "reads each token's vector, and these features are pooled. Give it what "
    "`layerscope.embed_tokens` returns."
)


class TokenVectors(NamedTuple):
    """What `embed_tokens` returns, and what a token probe is fitted to."""

    vectors: NDArray
    """As (layers, tokens, width). It may be memory-mapped."""
    tokens: "pd.DataFrame"
    """A row for each token. Probes read only `sentence`, whose tokens must stand together."""


class PooledFeatures(NamedTuple):
    """A caller's features, checked."""

    stack: NDArray
    """As (layers, examples, width). It knows its origin if the features did."""
    tokens: TokenSource | None
    """If the features were tokens, those. `stack` then holds their means."""


def has_tokens(features: Any) -> bool:
    """Tells token vectors from pooled ones."""
    return hasattr(features, "vectors") and hasattr(features, "tokens")


def pooled_features(features: Any) -> PooledFeatures:
    """Checks features of either kind, and gives them an axis of layers.

    Raises:
        InputError: If they are ragged, empty or not finite.
    """
    tokens = None
    if has_tokens(features):
        tokens = _token_source(features)
        means = np.stack([tokens.means(layer) for layer in tokens.layers])
        # A token that is not finite spoils its mean, so the tokens need not be searched.
        stack = finite_array(means, "features", (3,))
        features = features.vectors
    else:
        stack = finite_array(features, "features", (2, 3))
        stack = stack if stack.ndim == 3 else stack[None]
    origin, layers = origin_and_layers(features)
    if origin and layers:
        stack = Embedded.of(stack, origin, layers, features.numbered)
    return PooledFeatures(stack, tokens)


def _token_source(features: TokenVectors) -> TokenSource:
    """Wraps the vectors without copying them. Their layers are numbered by their place."""
    array = float_array(features.vectors, "features.vectors", (2, 3))
    stack = array if array.ndim == 3 else array[None]
    try:
        sentences = np.asarray(features.tokens["sentence"])
    except (KeyError, TypeError, IndexError):
        raise InputError("features.tokens must be a table with the column `sentence`.") from None
    if len(sentences) != stack.shape[1]:
        raise InputError(f"There are {stack.shape[1]} vectors and {len(sentences)} tokens.")
    starts = np.flatnonzero(np.concatenate([[True], sentences[1:] != sentences[:-1]]))
    if len(starts) != len(np.unique(sentences[starts])):
        raise InputError("The tokens of each sentence must stand together, one after another.")

    def read(layer: int, tokens: NDArray) -> NDArray:
        return np.asarray(stack[layer][tokens])

    lengths = np.diff(starts, append=len(sentences))
    return TokenSource(read, range(len(stack)), stack.shape[2], starts, lengths)
