"""Models with random weights, and random token ids, so that the doctor downloads nothing.

A shape is the arguments of a transformers config.
"""

from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from pipeline.models.card import ModelCard
from pipeline.models.loading import drop_pooler
from pipeline.models.tokenizing import Tokens

VOCABULARY = 1000
_SMALL = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
SMALL_ENCODER = {"model_type": "bert", "num_hidden_layers": 3, **_SMALL}
SMALL_DECODER = SMALL_ENCODER | {"model_type": "llama", "num_key_value_heads": 2}
BERT_BASE = {"model_type": "bert"}
# The shape of Llama 3 8B.
DECODER_8B = {
    "model_type": "llama",
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}


def random_model(
    shape: dict[str, Any], dtype: torch.dtype = torch.float32, head: bool = False
) -> tuple[Any, ModelCard]:
    """Build a network on torch's default device, with the same weights each time, and its card."""
    config = transformers.AutoConfig.for_model(**shape, vocab_size=VOCABULARY, use_cache=False)
    causal = config.model_type != "bert"
    loader = transformers.AutoModel
    if head and causal:
        loader = transformers.AutoModelForCausalLM
    elif head:
        loader = transformers.AutoModelForMaskedLM
    torch.manual_seed(0)
    network = loader.from_config(config, dtype=dtype).eval()
    drop_pooler(network)
    card = ModelCard(
        architecture=config.model_type,
        layers=config.num_hidden_layers,
        width=config.hidden_size,
        max_tokens=config.max_position_embeddings,
        causal=causal,
        final_norm=causal,
        prefix=[2],
        suffix=[] if causal else [3],
        bos=None,
        has_cls=not causal,
        weights_sha256="",
        parameters=network.num_parameters(exclude_embeddings=True),
    )
    return network, card


def random_tokenizer() -> Any:
    """Build a tokenizer that no check uses, but without which a checkpoint would not load."""
    vocabulary = {str(token_id): token_id for token_id in range(VOCABULARY)}
    backend = Tokenizer(WordLevel(vocabulary))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, mask_token="4")


def random_sentences(count: int, template_length: int = 0) -> list[Tokens]:
    """Draw sentences of 5 to 40 tokens, perhaps after a template of `template_length` tokens."""
    random = np.random.default_rng(0)
    around = None
    if template_length:
        prefix = random.integers(5, VOCABULARY, template_length).tolist()
        around = [prefix, [], [4, 4]]
    sentences = []
    for length in random.integers(5, 41, count):
        ids = random.integers(5, VOCABULARY, length).tolist()
        sentences.append(Tokens(ids, around=around))
    return sentences
