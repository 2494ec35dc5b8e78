"""Tiny random models of many architectures, with the places where hooks would be put by hand."""

from functools import cache
from typing import NamedTuple

from tests import tiny_models

LAYERS = 3
POSITIONS = 128


class Family(NamedTuple):
    kind: str
    """causal, masked, or the encoder of a seq2seq model."""
    blocks: str
    """The list of blocks, from the network that `AutoModel` gives."""
    attention: str | None
    mlp: str | None
    """In a block, the modules that end its two parts. A part that is a sum has a + in it."""
    final_norm: str | None = None
    options: dict = {}
    model_type: str | None = None


GROUPED = {"num_key_value_heads": 1, "head_dim": 8}
EXPERTS = GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
SEQ2SEQ = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in
           {"layers": LAYERS, "attention_heads": 2, "ffn_dim": 32}.items()}  # fmt: skip
T5 = {"d_ff": 32, "d_kv": 8, "num_decoder_layers": 1}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 16,
          "num_attention_heads": 1, "patch_size": 8}  # fmt: skip
BERT = ("masked", "encoder.layer", "attention.output.dense", "output.dense", None)
LLAMA = ("causal", "layers", "self_attn.o_proj", "mlp", "norm")
NORMED = ("causal", "layers", "post_attention_layernorm", "post_feedforward_layernorm", "norm")
BART = ("seq2seq", "encoder.layers", "self_attn.out_proj", "fc2")
OPT = ("causal", "decoder.layers", "self_attn.out_proj", "fc2")
FALCON = ("causal", "h", "self_attention.dense", "mlp", "ln_f")
OF_T5 = ("seq2seq", "encoder.block", "layer.0.SelfAttention.o", "layer.1.DenseReluDense",
         "encoder.final_layer_norm", T5)  # fmt: skip
TWO_MLPS = ("causal", "layers", "self_attn.o_proj", "block_sparse_moe+shared_mlp", "norm")
SCALED = {"residual_multiplier": 0.3, "embedding_multiplier": 4.0}
DEEPSEEK = {"num_key_value_heads": 2, "q_lora_rank": 8, "kv_lora_rank": 8, "qk_rope_head_dim": 4,
            "qk_nope_head_dim": 4, "v_head_dim": 8, "n_routed_experts": 4, "num_experts_per_tok": 2,
            "n_group": 1, "topk_group": 1, "moe_intermediate_size": 8, "first_k_dense_replace": 1}  # fmt: skip
LLAMA_4 = GROUPED | {
    "num_local_experts": 4,
    "intermediate_size_mlp": 32,
    "no_rope_layer_interval": 2,
}
MAMBA = ("causal", "layers", None, None, "norm_f", {"state_size": 4})

FAMILIES = {
    "bert": Family(*BERT),
    "roberta": Family(*BERT),
    "xlm-roberta": Family(*BERT),
    "camembert": Family(*BERT),
    "electra": Family(*BERT, {"embedding_size": 8}),
    "deberta": Family(*BERT),
    "deberta-v2": Family(*BERT, {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}),
    "big_bird": Family(*BERT, {"block_size": 2, "num_random_blocks": 1}),
    "longformer": Family(*BERT, {"attention_window": 8}),
    "mpnet": Family("masked", "encoder.layer", "attention.attn.o", "output.dense"),
    "distilbert": Family("masked", "transformer.layer", "attention.out_lin", "ffn", None, {"hidden_dim": 32}),
    "modernbert": Family("masked", "layers", "attn.Wo", "mlp", "final_norm", {"local_attention": 8}),
    "t5": Family(*OF_T5),
    "mt5": Family(*OF_T5),
    "bart": Family(*BART, None, SEQ2SEQ),
    "mbart": Family(*BART, "encoder.layer_norm", SEQ2SEQ),
    "pegasus": Family(*BART, "encoder.layer_norm", SEQ2SEQ),
    "m2m_100": Family(*BART, "encoder.layer_norm", SEQ2SEQ),
    "gpt2": Family("causal", "h", "attn.c_proj", "mlp", "ln_f"),
    "openai-gpt": Family("causal", "h", "attn.c_proj", "mlp"),
    "gptj": Family("causal", "h", "attn.out_proj", "mlp", "ln_f", {"rotary_dim": 4}),
    "gpt_neo": Family("causal", "h", "attn.attention.out_proj", "mlp", "ln_f",
                      {"attention_types": [[["global", "local", "global"], 1]], "window_size": 8}),
    "gpt_neox": Family("causal", "layers", "attention.dense", "mlp", "final_layer_norm"),
    "bloom": Family("causal", "h", "self_attention.dense", "mlp.dense_4h_to_h", "ln_f"),
    "opt": Family(*OPT, "decoder.final_layer_norm", {"ffn_dim": 32}),
    "opt-350m": Family(*OPT, None, {"ffn_dim": 32, "word_embed_proj_dim": 8, "do_layer_norm_before": False}, "opt"),
    "xglm": Family("causal", "layers", "self_attn.out_proj", "fc2", "layer_norm", {"ffn_dim": 32}),
    "mpt": Family("causal", "blocks", "attn.out_proj", "ffn.down_proj", "norm_f", {"max_seq_len": POSITIONS}),
    "falcon": Family(*FALCON),
    "falcon-alibi": Family(*FALCON, {"alibi": True, "multi_query": False, "parallel_attn": False}, "falcon"),
    "llama": Family(*LLAMA, GROUPED),
    "mistral": Family(*LLAMA, GROUPED | {"sliding_window": 8}),
    "mixtral": Family(*LLAMA, GROUPED),
    "qwen2": Family(*LLAMA, GROUPED),
    "qwen3": Family(*LLAMA, GROUPED),
    "qwen3_moe": Family(*LLAMA, EXPERTS),
    "smollm3": Family(*LLAMA, GROUPED),
    "phi": Family("causal", "layers", "self_attn.dense", "mlp", "final_layernorm"),
    "phi3": Family(*LLAMA),
    "cohere": Family(*LLAMA),
    "stablelm": Family(*LLAMA, GROUPED),
    "starcoder2": Family(*LLAMA, GROUPED),
    "olmo": Family(*LLAMA),
    "olmo2": Family(*NORMED),
    "granite": Family(*LLAMA, SCALED),
    "granitemoe": Family(*LLAMA[:3], "block_sparse_moe", "norm", SCALED),
    "granitemoeshared": Family(*TWO_MLPS, SCALED | {"shared_intermediate_size": 8}),
    "granitemoehybrid": Family(*TWO_MLPS, SCALED | {"shared_intermediate_size": 8, "layer_types": ["attention"] * LAYERS, "mamba_n_heads": 4}),
    "qwen2_moe": Family(*LLAMA, EXPERTS | {"shared_expert_intermediate_size": 8}),
    "deepseek_v3": Family(*LLAMA, DEEPSEEK),
    "llama4_text": Family(*LLAMA[:3], "feed_forward", "norm", LLAMA_4),
    "llama4": Family("causal", "language_model.model.layers", LLAMA[2], "feed_forward", "language_model.model.norm", LLAMA_4),
    "gpt_oss": Family(*LLAMA, GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 8}),
    "gemma": Family(*LLAMA, GROUPED),
    "gemma2": Family(*NORMED, GROUPED),
    "gemma3_text": Family(*NORMED, GROUPED),
    "gemma3": Family("causal", "language_model.layers", *NORMED[2:4], "language_model.norm", GROUPED),
    "mistral3": Family("causal", "language_model.layers", *LLAMA[2:4], "language_model.norm", GROUPED),
    "mamba": Family(*MAMBA),
    "falcon_mamba": Family(*MAMBA),
    "mamba2": Family(*MAMBA[:-1], {"state_size": 4, "num_heads": 4, "head_dim": 8, "n_groups": 1, "chunk_size": 8}),
    "rwkv": Family("causal", "blocks", "attention", "feed_forward", "ln_out"),
}  # fmt: skip
GEMMA_3N = GROUPED | {"vocab_size_per_layer_input": 1000, "hidden_size_per_layer_input": 4,
                      "num_kv_shared_layers": 0, "laurel_rank": 2}  # fmt: skip
REFUSED = {"gemma3n_text": Family(*NORMED, GEMMA_3N)}
_TEXT_OF = {"gemma3": "gemma3_text", "mistral3": "mistral", "llama4": "llama4_text"}


@cache
def _tokenizer(kind):
    like = {"causal": "gpt2", "masked": "bert", "seq2seq": "t5"}[kind]
    return tiny_models.tokenizer_like(like)


def save(name, folder, dtype="float32", **changes):
    import torch
    import transformers

    family = (FAMILIES | REFUSED)[name]
    tokenizer = _tokenizer(family.kind)
    options = {"vocab_size": len(tokenizer), "pad_token_id": 1, "bos_token_id": 2}
    options |= {"eos_token_id": 3, "hidden_size": 16, "intermediate_size": 32}
    options |= {"num_hidden_layers": LAYERS, "num_attention_heads": 2, "initializer_range": 0.2}
    options |= {"max_position_embeddings": POSITIONS} | family.options | changes
    loader = {
        "causal": transformers.AutoModelForCausalLM,
        "masked": transformers.AutoModelForMaskedLM,
        "seq2seq": transformers.AutoModelForSeq2SeqLM,
    }[family.kind]
    if name in _TEXT_OF:
        options = {"text_config": options | {"model_type": _TEXT_OF[name]}, "vision_config": VISION}
        loader = transformers.AutoModelForImageTextToText
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family.model_type or name, **options)
    loader.from_config(config).to(getattr(torch, dtype)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


# A module that ends a part is often its last projection too. Otherwise that has one of these names.
_OUTPUT_PROJECTIONS = ["self_attn.o_proj"]
_DOWN_PROJECTIONS = ["mlp.down_proj", "mlp.c_proj", "mlp.dense_4h_to_h", "mlp.fc_out", "mlp.fc2",
                     "mlp.Wo", "ffn.lin2", "layer.1.DenseReluDense.wo"]  # fmt: skip
_WITHOUT_HEADS = "mamba falcon_mamba mamba2 rwkv".split()
_WITH_EXPERTS = ("mixtral qwen3_moe granitemoe granitemoeshared granitemoehybrid qwen2_moe "
                 "deepseek_v3 llama4_text llama4 gpt_oss").split()  # fmt: skip


def last_projections(name, block):
    """Return by site the linear layer whose input it is, for the sites that every block has."""
    family = FAMILIES[name]
    modules = dict(block.named_modules())
    candidates = {}
    if name not in _WITHOUT_HEADS:
        candidates["heads"] = [*_OUTPUT_PROJECTIONS, family.attention]
    if name not in _WITHOUT_HEADS + _WITH_EXPERTS:
        candidates["neurons"] = [*_DOWN_PROJECTIONS, family.mlp]
    return {
        site: next(modules[path] for path in paths if path in modules)
        for site, paths in candidates.items()
    }
