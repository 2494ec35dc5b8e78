"""Models and token ids that are made on the spot."""

from dataclasses import replace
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
# Llama 3's.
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
    """On the default device."""
    config = transformers.AutoConfig.for_model(**shape, vocab_size=VOCABULARY, use_cache=False)
    causal = config.model_type != "bert"
    loader = transformers.AutoModel
    if head:
        loader = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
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
    )
    return network, replace(card, parameters=network.num_parameters(exclude_embeddings=True))


def random_tokenizer() -> Any:
    """Only to make a checkpoint whole."""
    backend = Tokenizer(WordLevel({str(at): at for at in range(VOCABULARY)}))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, mask_token="4")


def random_sentences(count: int, opening: int = 0) -> list[Tokens]:
    """Of 5 to 40 tokens; with `opening`, inside a template that starts with so many."""
    random = np.random.default_rng(0)
    around = [random.integers(5, VOCABULARY, opening).tolist(), [], [4, 4]] if opening else None
    lengths = random.integers(5, 41, count)
    return [Tokens(random.integers(5, VOCABULARY, n).tolist(), around=around) for n in lengths]
