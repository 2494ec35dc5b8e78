"""Tokenizes pairs of prompts, and says which token of one stands for which of the other.

Without regions, tokens are paired by their positions. With them, each region and each stretch
between two is paired from its end, and a token that is left over is never patched. A *column* is a
position or a region, as a map shows it.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from pipeline.analyses.generation.compute.prompting import Prompting
from pipeline.analyses.patching.compute.answers import answer_ids
from pipeline.analyses.patching.compute.pairs import EXAMPLE, MarkedText, PromptPair, region_names
from pipeline.analyses.patching.stored import ENDS_PROMPT, LAST_TOKEN
from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.pack_layout import common_prefix
from pipeline.models.prompts import Prompter
from pipeline.models.tokenizing import unknown_id

UNPAIRED = -1


class Side(NamedTuple):
    """One prompt of a pair. Each field has a value for each of its tokens."""

    ids: tuple[int, ...]
    columns: tuple[int, ...]
    partners: tuple[int, ...]
    """The position in the other prompt, or `UNPAIRED`."""


class AlignedPair(NamedTuple):
    """Two prompts, whose measure is the log-probability of `right` less that of `wrong`.

    These are predicted at the last positions. With one token each, that is the logit difference.
    """

    clean: Side
    corrupt: Side
    right: tuple[int, ...]
    wrong: tuple[int, ...]
    """As many tokens as `right`, or none."""

    def swapped(self) -> "AlignedPair":
        """Return the pair with its roles exchanged."""
        return AlignedPair(self.corrupt, self.clean, self.wrong, self.right)

    @property
    def length(self) -> int:
        return max(len(self.clean.ids), len(self.corrupt.ids))

    @property
    def shared(self) -> int:
        """The number of first tokens that no patch can change, and that predict no answer."""
        sides = (self.clean, self.corrupt)
        same_tokens = common_prefix([side.ids[: -len(self.right)] for side in sides])
        positions = range(len(same_tokens))
        return len(common_prefix([positions, *(side.partners for side in sides)]))


class Alignment(NamedTuple):
    """A table's pairs for one model."""

    pairs: list[AlignedPair]
    columns: list[str]
    """The name of each region, or else the first clean prompt's tokens."""
    has_regions: bool
    prompt_settings: dict[str, Any]
    added_bos: bool
    warnings: list[str]


def align_pairs(
    pairs: Sequence[PromptPair], prompting: Prompting, add_space: bool, by_position: bool
) -> Alignment:
    """Tokenize and align all pairs.

    Args:
        pairs: At least one.
        prompting: How the model reads a prompt.
        add_space: As in `answer_ids`.
        by_position: Whether a map of positions is wanted, so that rows must be comparable too.

    Raises:
        InputError: With the first row that cannot be aligned.
    """
    names = region_names(pairs)
    texts = [prompt.text for pair in pairs for prompt in (pair.clean, pair.corrupt)]
    prompter = prompting.prompter(texts)
    aligned = [_align(pair, prompter, prompting.card, add_space) for pair in pairs]
    first = aligned[0].clean
    if names:
        aligned, columns = _without_empty_columns(aligned, _column_names(names))
        # The answer is read at the last token, so its effects say nothing of the region's words.
        for column in {side.columns[-1] for pair in aligned for side in pair[:2]}:
            columns[column] += ENDS_PROMPT * (columns[column] in names)
    else:
        prompt_ids = first.ids[: first.columns[-1] + 1]
        columns = [prompter.tokenizer.decode([id], skip_special_tokens=False) for id in prompt_ids]
    for pair, tokens in zip(pairs, aligned, strict=True):
        if by_position and not names and tokens.clean.columns[-1] != first.columns[-1]:
            raise pair.error(
                f"its prompts have {tokens.clean.columns[-1] + 1} tokens, and those of the first "
                f"row {len(columns)}, so their positions mean different things. Mark regions in "
                f"every prompt, as in {EXAMPLE}, or patch only the heads."
            )

    warnings = prompting.remarks(prompter)
    same_prompts = sum(pair.clean.ids == pair.corrupt.ids for pair in aligned)
    if same_prompts:
        warnings.append(
            f"In {same_prompts:,} of {len(pairs):,} pairs the two prompts are the same."
        )
    added_bos = len(prompter.frame.prefix) > len(prompting.card.prefix)
    return Alignment(
        aligned, columns, bool(names), prompter.effective_settings, added_bos, warnings
    )


def _column_names(regions: Sequence[str]) -> list[str]:
    """Name the stretches between which `_tokenize` gives the bounds."""
    names = [f"before {regions[0]}"]
    for region in regions:
        names += [region, f"after {region}"]
    return [*names, LAST_TOKEN]


def _align(pair: PromptPair, prompter: Prompter, card: ModelCard, add_space: bool) -> AlignedPair:
    try:
        clean_ids, clean_bounds = _tokenize(pair.clean, prompter)
        corrupt_ids, corrupt_bounds = _tokenize(pair.corrupt, prompter)
        forced, right, wrong = _answer_tokens(pair, prompter, clean_ids, add_space)
    except InputError as error:
        raise pair.error(str(error)) from None
    if not pair.clean.regions and len(clean_ids) != len(corrupt_ids):
        raise pair.error(
            f"the clean prompt has {len(clean_ids)} tokens, and the corrupt one "
            f"{len(corrupt_ids)}. To align them, mark regions in all prompts, as in {EXAMPLE}."
        )
    length = max(len(clean_ids), len(corrupt_ids)) + len(forced)
    if length > card.max_tokens:
        raise pair.error(f"it has {length:,} tokens, and the model takes {card.max_tokens:,}.")

    # What both prompts open with, such as a BOS token, is never paired with anything else.
    opening = len(common_prefix([clean_ids[: clean_bounds[1]], corrupt_ids[: corrupt_bounds[1]]]))
    clean = _side(clean_ids, clean_bounds, corrupt_bounds, opening)
    corrupt = _side(corrupt_ids, corrupt_bounds, clean_bounds, opening)
    # The words that are scored follow the last region. The start of an answer joins the last token.
    column = len(clean_bounds) - 3 if pair.wrong is None else clean.columns[-1]
    return AlignedPair(
        _extended(clean, forced, column, len(corrupt_ids)),
        _extended(corrupt, forced, column, len(clean_ids)),
        tuple(right),
        tuple(wrong),
    )


def _tokenize(prompt: MarkedText, prompter: Prompter) -> tuple[list[int], list[int]]:
    """Return all the tokens that the model reads, and the bounds between their columns."""
    spans = [(region.start, region.end) for region in prompt.regions]
    ids, ranges = prompter.whole_prompt_with_ranges(prompt.text, spans)
    if not ids:
        raise InputError("a prompt has no tokens in this model.")
    if not prompt.regions:
        return ids, list(range(len(ids) + 1))
    bounds = [0]
    for region, (start, end) in zip(prompt.regions, ranges, strict=True):
        if start == end or start < bounds[-1]:
            raise InputError(f"the region '{region.name}' has no tokens of its own.")
        bounds += [start, end]
    return ids, [*bounds, max(bounds[-1], len(ids) - 1), len(ids)]


def _answer_tokens(
    pair: PromptPair, prompter: Prompter, prompt: list[int], add_space: bool
) -> tuple[list[int], list[int], list[int]]:
    """Return the tokens that both prompts go on with, and the right and wrong ones to measure."""
    tokenizer = prompter.tokenizer
    right = answer_ids(tokenizer, prompt, pair.right, add_space and pair.wrong is not None)
    if pair.wrong is None:
        return right[:-1], right, []
    wrong = answer_ids(tokenizer, prompt, pair.wrong, add_space)
    forced = common_prefix([right, wrong])
    if len(forced) in (len(right), len(wrong)):
        raise InputError(
            f"no token tells the answers {pair.right!r} and {pair.wrong!r} apart, since one begins "
            "with all of the other. Add what follows them, such as the next word."
        )
    deciding = [right[len(forced)], wrong[len(forced)]]
    if unknown_id(tokenizer) in deciding:
        raise InputError(f"the model has no token for {pair.right!r} or {pair.wrong!r}.")
    return forced, deciding[:1], deciding[1:]


def _side(ids: list[int], bounds: list[int], other_bounds: list[int], opening: int) -> Side:
    """Give each token its column, and its partner as counted from that column's end."""
    columns = []
    partners = []
    for column, (start, end) in enumerate(pairwise(bounds)):
        other_start = max(other_bounds[column], opening)
        for position in range(start, end):
            partner = other_bounds[column + 1] - (end - position)
            if position < opening:
                partner = position
            elif partner < other_start:
                partner = UNPAIRED
            columns.append(column)
            partners.append(partner)
    return Side(tuple(ids), tuple(columns), tuple(partners))


def _extended(side: Side, ids: list[int], column: int, other_length: int) -> Side:
    """Append tokens that the other prompt gets too."""
    partners = range(other_length, other_length + len(ids))
    return Side((*side.ids, *ids), side.columns + (column,) * len(ids), (*side.partners, *partners))


def _without_empty_columns(
    pairs: list[AlignedPair], names: list[str]
) -> tuple[list[AlignedPair], list[str]]:
    """Drop the stretches in which no prompt has a token, and number the others anew."""
    used = sorted(
        {column for pair in pairs for column in pair.clean.columns + pair.corrupt.columns}
    )

    def renumbered(side: Side) -> Side:
        return side._replace(columns=tuple(map(used.index, side.columns)))

    pairs = [
        pair._replace(clean=renumbered(pair.clean), corrupt=renumbered(pair.corrupt))
        for pair in pairs
    ]
    return pairs, [names[column] for column in used]
