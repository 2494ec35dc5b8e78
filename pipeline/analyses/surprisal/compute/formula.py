"""SyntaxGym's prediction formulas, which are parsed and never evaluated as code.

A formula compares the surprisal of regions, as in `(3;%mismatch%) > (3;%match%)`. Its parts are,
from the tightest binding to the loosest:

1. numbers, `(3;%condition%)` for one region, and `(*;%condition%)` for all regions;
2. `+` and `-`;
3. `<`, `>` and `=`, where `=` has SyntaxGym's tolerance;
4. `&` and `|`, from left to right.

Square or round brackets group. A recursive-descent parser turns the text into postfix steps, which
are evaluated on a stack.
"""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple

from pipeline.errors import InputError

MAX_NESTING = 50
MAX_CHARACTERS = 10_000
_TOKEN = re.compile(
    r"\s*(?:\(\s*(?P<region>[0-9]{1,6}|\*)\s*;\s*%(?P<condition>[^%]+)%\s*\)"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<sign>[-+<>=&|\[\]()]))"
)
_CLOSING_BRACKETS = {"[": "]", "(": ")"}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "<": operator.lt,
    ">": operator.gt,
    "=": lambda left, right: abs(left - right) <= 1e-3 + 1e-5 * abs(right),
    "&": operator.and_,
    "|": operator.or_,
}
# With these operators, a comparison gives the amount by which it holds, and not a truth value.
_MARGIN_OPERATORS = _OPERATORS | {
    "<": lambda left, right: right - left,
    ">": operator.sub,
    "&": min,
    "|": max,
}

Reference = tuple[str, int | None]
"""A condition and one of its regions, or None for all of them."""


class _Level(NamedTuple):
    """Binary operators that bind equally tightly, with the types of their operands and result."""

    signs: str
    takes_booleans: bool
    gives_boolean: bool


# The loosest level comes first.
_LEVELS = (
    _Level("&|", takes_booleans=True, gives_boolean=True),
    _Level("<>=", takes_booleans=False, gives_boolean=True),
    _Level("+-", takes_booleans=False, gives_boolean=False),
)


@dataclass(frozen=True)
class Formula:
    """A parsed prediction about the regions of one item."""

    text: str
    steps: tuple[str | float | Reference, ...]
    """Operators, numbers and references, in postfix order."""

    @property
    def references(self) -> list[Reference]:
        """The regions whose values the formula needs."""
        return [step for step in self.steps if isinstance(step, tuple)]

    def holds(self, values: Mapping[Reference, float]) -> bool:
        """Tell whether the prediction is true of these values of the regions."""
        return bool(self._evaluate(values, _OPERATORS))

    def margin(self, values: Mapping[Reference, float]) -> float:
        """Return by how much the prediction holds: a − b for `a > b`. With `=` it is NaN."""
        if "=" in self.steps:
            return nan
        return float(self._evaluate(values, _MARGIN_OPERATORS))

    def _evaluate(self, values: Mapping[Reference, float], operators: Mapping[str, Any]) -> Any:
        """Run the steps on a stack, with this meaning of each operator."""
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, str):
                right = stack.pop()
                left = stack.pop()
                stack.append(operators[step](left, right))
            elif isinstance(step, tuple):
                stack.append(values[step])
            else:
                stack.append(step)
        return stack[0]


def parse_formula(text: str) -> Formula:
    """Parse a formula.

    Raises:
        InputError: If the text is malformed, too long, too deeply nested or compares nothing.
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the formula is over {MAX_CHARACTERS:,} characters long")
    parser = _Parser(text.rstrip())
    is_boolean = parser.parse_expression(level_index=0, depth=0)
    if parser.position < len(parser.text):
        raise parser.error("expected an operator")
    if not is_boolean:
        raise parser.error("expected a comparison")
    return Formula(text.strip(), tuple(parser.steps))


class _Parser:
    """Turns a formula's text into postfix steps.

    Each `parse_` method consumes one part of the text and appends its steps. It returns True if
    that part is a truth value, and False if it is a number.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        self.steps: list[str | float | Reference] = []

    def error(self, cause: str) -> InputError:
        """Make an error that points to the current position."""
        return InputError(
            f"{cause} at character {self.position + 1} of the formula {self.text[:200]!r}"
        )

    def take_sign(self, signs: str) -> str | None:
        """Consume and return the next token if it is one of `signs`."""
        token = _TOKEN.match(self.text, self.position)
        if not token or not token["sign"] or token["sign"] not in signs:
            return None
        self.position = token.end()
        return token["sign"]

    def parse_expression(self, level_index: int, depth: int) -> bool:
        """Parse operands that are joined by the operators of this level, or of tighter ones."""
        if level_index == len(_LEVELS):
            return self.parse_operand(depth)
        level = _LEVELS[level_index]
        is_boolean = self.parse_expression(level_index + 1, depth)
        while True:
            sign = self.take_sign(level.signs)
            if not sign:
                return is_boolean
            right_is_boolean = self.parse_expression(level_index + 1, depth)
            if is_boolean != level.takes_booleans or right_is_boolean != level.takes_booleans:
                operand = "a comparison" if level.takes_booleans else "a number"
                raise self.error(f"'{sign}' needs {operand} on each side")
            self.steps.append(sign)
            is_boolean = level.gives_boolean

    def parse_operand(self, depth: int) -> bool:
        """Parse an expression in brackets, a signed operand, a number or a region."""
        if depth > MAX_NESTING:
            raise self.error(f"nested over {MAX_NESTING} deep")

        bracket = self.take_sign("[(")
        if bracket:
            is_boolean = self.parse_expression(0, depth + 1)
            if not self.take_sign(_CLOSING_BRACKETS[bracket]):
                raise self.error(f"expected '{_CLOSING_BRACKETS[bracket]}'")
            return is_boolean

        sign = self.take_sign("+-")
        if sign:
            # The operand -x is computed as 0 - x.
            self.steps.append(0.0)
            is_boolean = self.parse_operand(depth + 1)
            if is_boolean:
                raise self.error(f"'{sign}' needs a number")
            self.steps.append(sign)
            return False

        token = _TOKEN.match(self.text, self.position)
        if not token or token["sign"]:
            raise self.error("expected a number or a region such as (1;%condition%)")
        self.position = token.end()
        if token["number"]:
            self.steps.append(float(token["number"]))
        else:
            region = None if token["region"] == "*" else int(token["region"])
            self.steps.append((token["condition"], region))
        return False
