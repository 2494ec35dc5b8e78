"""The examples of interchange: a base prompt, a source of the other class, and where to swap."""

from collections.abc import Sequence
from typing import NamedTuple

from tokenizers import Tokenizer

from pipeline.analyses.patching.compute.alignment import AlignedPair, Alignment, Side
from pipeline.analyses.patching.compute.answers import answer_ids
from pipeline.analyses.patching.compute.pairs import PromptPair
from pipeline.analyses.patching.settings import LAST, InterchangeSettings
from pipeline.analyses.patching.stored import ENDS_PROMPT
from pipeline.errors import InputError, suggest
from pipeline.models.tokenizing import unknown_id
from pipeline.stats.splitting.vetting import normalise_label


class Swap(NamedTuple):
    """The base is the pair's corrupt prompt. The source is the clean one, with the right answer."""

    pair: AlignedPair
    label: int
    """The class of the source, 0 or 1."""
    source_positions: tuple[int, ...]
    base_positions: tuple[int, ...]
    """Both have the token of each place that `at` names."""
    control_answers: tuple[int, int]
    """The unrelated tokens that stand for the source's answer and for the base's."""

    def reversed(self) -> "Swap":
        """Return the swap in the other direction."""
        positions = (self.base_positions, self.source_positions)
        return Swap(self.pair.swapped(), 1 - self.label, *positions, self.control_answers[::-1])

    def control(self) -> "Swap":
        """Return the swap with the unrelated answers."""
        right, wrong = self.control_answers
        return self._replace(pair=self.pair._replace(right=(right,), wrong=(wrong,)))


def make_swaps(
    pairs: Sequence[PromptPair],
    alignment: Alignment,
    settings: InterchangeSettings,
    tokenizer: Tokenizer,
) -> list[Swap]:
    """Make the swap from each pair's clean prompt into its corrupt one."""
    columns = [_find_column(place, pairs[0], alignment) for place in settings.at]
    labels = _classes(pairs)
    swaps = []
    for pair, tokens, label in zip(pairs, alignment.pairs, labels, strict=True):
        if tokens.clean.columns[-1] < max(column or 0 for column in columns):
            raise pair.error(f"it is too short for `interchange.at`, which is {list(settings.at)}.")
        controls = [
            answer_ids(tokenizer, tokens.clean.ids, word)[0] for word in settings.control_words
        ]
        taken = {*tokens.right, *tokens.wrong, unknown_id(tokenizer)}
        if len(set(controls) - taken) < 2:
            raise pair.error(
                f"the control of DAS needs two words that the model knows, and that begin unlike "
                f"each other and the answers. {list(settings.control_words)} do not, so name other "
                "`interchange.control_words`."
            )
        positions = [_last_tokens(side, columns) for side in (tokens.clean, tokens.corrupt)]
        answers = (controls[label], controls[1 - label])
        swaps.append(Swap(tokens, label, positions[0], positions[1], answers))
    return swaps


def _find_column(place: str, pair: PromptPair, alignment: Alignment) -> int | None:
    """Return the column that an item of `at` names, or None for the last token."""
    if place in pair.clean.names:
        return [name.removesuffix(ENDS_PROMPT) for name in alignment.columns].index(place)
    if place.isdecimal() and not alignment.has_regions:
        return int(place)
    if place != LAST:
        advice = suggest(place, [*pair.clean.names, LAST])
        raise InputError(f"interchange.at: the prompts mark no region '{place}'. {advice}")
    return None


def _last_tokens(side: Side, columns: Sequence[int | None]) -> tuple[int, ...]:
    last_of_column: dict[int | None, int] = {None: len(side.ids) - 1}
    last_of_column |= {column: position for position, column in enumerate(side.columns)}
    return tuple(last_of_column[column] for column in columns)


def _classes(pairs: Sequence[PromptPair]) -> list[int]:
    """Number the class of each clean prompt: its label, or else its answer."""
    if pairs[0].label is not None:
        names = [normalise_label(str(pair.label)) for pair in pairs]
        classes = sorted(set(names))
        if len(classes) > 2:
            raise InputError(
                f"class_column: a direction has two classes, and there are {len(classes):,}, "
                f"such as {classes[:3]}."
            )
    else:
        names = [pair.right.strip() for pair in pairs]
        classes = sorted({*names, *(str(pair.wrong).strip() for pair in pairs)})
        if len(classes) > 2:
            raise InputError(
                f"`interchange` needs two classes of prompts, and there are {len(classes):,} "
                "different answers. Name a `class_column` that has the class of each clean prompt, "
                "such as singular or plural."
            )
    return [classes.index(name) for name in names]
