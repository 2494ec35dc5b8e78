"""Tiny random models with real tokenizers, made without a download."""

from collections import Counter

FAMILIES = ("bert", "albert", "distilbert", "roberta", "gpt2", "gpt_neox", "llama", "t5")
CAUSAL = ("gpt2", "gpt_neox", "llama")
POSITIONS = 128
ALPHABET = [chr(code) for code in range(33, 127)]


def _common_words():
    from pipeline.corpora.sample.grammar import generate

    counts = Counter(word.lower() for sentence in generate(300, 0) for word in sentence.words)
    return [word for word, _ in counts.most_common(300) if len(word) > 1]


def tokenizer_like(family):
    import tokenizers
    from tokenizers import models, normalizers, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    words = _common_words()
    specials = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
    roles = dict(zip(("unk", "pad", "cls", "sep", "mask"), specials, strict=True))
    template = "[CLS] $A [SEP]"
    if family in ("bert", "distilbert"):
        pieces = [*specials, *ALPHABET, *(f"##{letter}" for letter in ALPHABET), *words]
        backend = tokenizers.Tokenizer(models.WordPiece({p: n for n, p in enumerate(pieces)}))
        backend.normalizer = normalizers.BertNormalizer()
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    elif family in ("albert", "t5", "llama"):
        pieces = [*specials, "▁", *ALPHABET, *(f"▁{word}" for word in words)]
        backend = tokenizers.Tokenizer(
            models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0)
        )
        backend.pre_tokenizer = pre_tokenizers.Metaspace()
    else:
        backend = tokenizers.Tokenizer(models.BPE())
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = tokenizers.decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=900, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
        )
        backend.train_from_iterator([" ".join(words)], trainer)
    if family in CAUSAL:
        roles = {"bos": "[CLS]", "eos": "[CLS]"}
        template = "[CLS] $A" if family == "llama" else "$A"
    elif family == "t5":
        roles, template = {"eos": "[SEP]", "pad": "[PAD]"}, "$A [SEP]"
    pairs = {"roberta": " [SEP] $B [SEP]", "llama": " [CLS] $B", "t5": " $B [SEP]"}
    pair = template + pairs.get(family, " $B" if family in CAUSAL else " $B:1 [SEP]:1")
    backend.post_processor = processors.TemplateProcessing(
        template, pair, special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    named = {f"{role}_token": token for role, token in roles.items()}
    return PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=POSITIONS, **named)


def save_model(family, folder, seed=0, layers=2):
    import torch
    import transformers

    tokenizer = tokenizer_like(family)
    options = {
        "vocab_size": len(tokenizer),
        "pad_token_id": 1,
        "bos_token_id": 2,
        "eos_token_id": 2,
    }
    options |= {"hidden_size": 16, "num_hidden_layers": layers, "num_attention_heads": 2}
    if family == "t5":
        options |= {"d_ff": 32, "d_kv": 8, "num_decoder_layers": 1}
        loader = transformers.AutoModelForSeq2SeqLM
    else:
        options["max_position_embeddings"] = POSITIONS + 2 * (family == "roberta")
        options[
            {"distilbert": "hidden_dim", "gpt2": "n_inner"}.get(family, "intermediate_size")
        ] = 32
        options["initializer_range"] = 0.2
        loader = (
            transformers.AutoModelForCausalLM
            if family in CAUSAL
            else transformers.AutoModelForMaskedLM
        )
    torch.manual_seed(seed)
    loader.from_config(transformers.AutoConfig.for_model(family, **options)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_all(folder):
    for family in FAMILIES:
        save_model(family, folder / family)
