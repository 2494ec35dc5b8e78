"""What a change to a model costs: on neutral text, and by repetition in its answers.

On neutral text, the model predicts each token from the true ones before it. Its surprisal there
gives the perplexity, and its whole distribution the KL divergence from the plain model.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from math import log
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pipeline.analyses.generation.compute.prompting import Prompting
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import read_source
from pipeline.errors import InputError
from pipeline.models.generating import Generator
from pipeline.models.hooks import AnswerHook
from pipeline.models.language_model import LanguageModel
from pipeline.models.prefill import Hooks
from pipeline.models.tokenizing import encode
from pipeline.models.variants import Variant, VariantRunner
from pipeline.stats.splitting.splits import seeded_rank

_BUILT_IN_TEXTS = Path(__file__).with_name("neutral.txt")
_LEAST_TEXTS = 10
MOST_TEXTS = 200
MOST_TOKENS = 128
# A batch's logits are held twice, with a row for each token.
_BATCH_TOKENS = 512


class NeutralTexts(NamedTuple):
    """Texts as tokens, with what stands before each."""

    texts: list[list[int]]
    prefix: list[int]
    """The special tokens. Without any, a text's first token is not predicted."""
    instruction: list[int]
    """If there is one, the changed model reads it before each text, and the plain one does not."""


class Damage(NamedTuple):
    """Sums over the predicted tokens of one text."""

    tokens: int
    bits: float
    divergence: float
    """The KL divergence in bits, from the plain model's distribution to the changed one's."""


def read_neutral(path: Path | None, prompting: Prompting) -> dict[str, NeutralTexts]:
    """Read the user's texts or else the built-in ones, and give half to dev and half to test."""
    sentences, _ = read_source(path or _BUILT_IN_TEXTS, ReadOptions(label_columns=()))
    texts = sorted({sentence.text for sentence in sentences}, key=lambda t: seeded_rank(t, 0))
    length = min(MOST_TOKENS, prompting.card.max_tokens // 2)
    encoded = encode(prompting.tokenizer, texts[:MOST_TEXTS])
    tokens = [ids[:length] for ids, _ in encoded if len(ids) > 1]
    if len(tokens) < _LEAST_TEXTS:
        raise InputError(f"neutral: {path} needs at least {_LEAST_TEXTS} different texts.")
    prefix = prompting.card.prefix_tokens(prompting.bos)
    return {
        "dev": NeutralTexts(tokens[::2], prefix, []),
        "test": NeutralTexts(tokens[1::2], prefix, []),
    }


def with_instruction(neutral: NeutralTexts, text: str, prompting: Prompting) -> NeutralTexts:
    """Have the changed model read an instruction first, as much of it as fits."""
    ((ids, _),) = encode(prompting.tokenizer, [f"{text.strip()}\n\n"])
    room = prompting.card.max_tokens - len(neutral.prefix) - max(map(len, neutral.texts))
    return neutral._replace(instruction=ids[:room])


@torch.inference_mode()
def measure_damage(
    generator: Generator, neutral: NeutralTexts, variants: Sequence[Hooks]
) -> list[list[Damage]]:
    """Measure each text under each variant."""
    model = generator.model
    changes = [Variant(_on_all_text(hooks, model)) for hooks in variants]
    measure_batch = partial(_measure_batch, VariantRunner(model), neutral, changes)
    lengths = [len(neutral.instruction) + len(text) for text in neutral.texts]
    damage: list[list[Damage]] = [[] for _ in variants]
    for batch_damage in model.budget.map(measure_batch, lengths, _BATCH_TOKENS):
        for so_far, more in zip(damage, batch_damage, strict=True):
            so_far += more
    return damage


def _on_all_text(hooks: Hooks, model: LanguageModel) -> Hooks:
    """Let a hook for generated tokens treat all of a text as such, apart from its BOS."""
    return {
        site: model.sparing(hook.function) if isinstance(hook, AnswerHook) else hook
        for site, hook in hooks.items()
    }


def _measure_batch(
    runner: VariantRunner, neutral: NeutralTexts, changes: Sequence[Variant], batch: slice
) -> list[list[Damage]]:
    """Measure a slice of the texts under each change."""
    texts = neutral.texts[batch]
    first = 0 if neutral.prefix else 1
    counts = [len(text) - first for text in texts]
    targets = torch.tensor([token for text in texts for token in text[first:]])[:, None]

    predict = partial(_predict, runner, texts, first)
    if neutral.instruction:
        (plain,) = predict(neutral.prefix, [Variant()])
        predictions = predict(neutral.prefix + neutral.instruction, changes)
    else:
        predictions = predict(neutral.prefix, [Variant(), *changes])
        plain = next(predictions)

    plain_probabilities = plain.exp()
    damage = []
    for changed in predictions:
        surprisals = -changed.gather(1, targets.to(changed.device))[:, 0]
        # A token that both models rule out gives 0 × NaN.
        divergences = (plain_probabilities * (plain - changed)).nansum(1).clamp(min=0)
        by_token = torch.stack([surprisals, divergences], 1).cpu().double() / log(2)
        if not by_token.isfinite().all():
            raise InputError("A changed model gave values that are not finite. Lower `strengths`.")
        parts = by_token.split(counts)
        damage.append([Damage(len(part), *part.sum(0).tolist()) for part in parts])
    return damage


def _predict(
    runner: VariantRunner,
    texts: Sequence[list[int]],
    first: int,
    context: list[int],
    variants: Sequence[Variant],
) -> Iterator[Tensor]:
    """Yield for each variant the log-probabilities (tokens, vocabulary) before each text's tokens.

    The tokens of a text are predicted from its index `first` on.
    """
    rows = [torch.tensor(context + text[:-1]) for text in texts]
    # A causal model never looks at the padding that follows a text.
    ids = pad_sequence(rows, batch_first=True).to(runner.model.device)
    columns = torch.arange(ids.shape[1])
    lengths = torch.tensor([len(row) for row in rows])
    is_scored = (columns >= len(context) + first - 1) & (columns < lengths[:, None])
    row_indices, column_indices = is_scored.to(ids.device).nonzero(as_tuple=True)
    for logits in runner.logits(variants, ids, (row_indices, column_indices)):
        yield logits.float().log_softmax(1)


def repetition(ids: Sequence[int]) -> float:
    """Return the share of an answer's trigrams of tokens that repeat an earlier one."""
    trigrams = list(zip(ids, ids[1:], ids[2:], strict=False))
    return 1 - len(set(trigrams)) / len(trigrams) if trigrams else 0
