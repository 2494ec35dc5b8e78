"""SyntaxGym's prediction formulas, parsed and never evaluated as code.

From the tightest binding: `(3;%condition%)`, `(*;%condition%)` and numbers; `+` and `-`;
`<`, `>` and `=`; `&` and `|`, from left to right. Square or round brackets group. `=` has
SyntaxGym's tolerance.
"""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import nan
from typing import Any

from pipeline.errors import InputError

MAX_NESTING = 50
MAX_CHARACTERS = 10_000
_TOKEN = re.compile(
    r"\s*(?:\(\s*(?P<region>[0-9]{1,6}|\*)\s*;\s*%(?P<condition>[^%]+)%\s*\)"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<sign>[-+<>=&|\[\]()]))"
)
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "<": operator.lt,
    ">": operator.gt,
    "=": lambda a, b: abs(a - b) <= 1e-3 + 1e-5 * abs(b),
    "&": operator.and_,
    "|": operator.or_,
}
# As above, with each truth value as the amount by which it holds.
_MARGINS = _OPERATORS | {
    "<": lambda a, b: b - a,
    ">": operator.sub,
    "&": min,
    "|": max,
}
# Each level's signs, whether they join truth values, and whether they give one. Loosest first.
_LEVELS = (("&|", True, True), ("<>=", False, True), ("+-", False, False))
_CLOSING = {"[": "]", "(": ")"}

Reference = tuple[str, int | None]
"""A condition and one of its regions, or None for all of them."""


@dataclass(frozen=True)
class Formula:
    text: str
    steps: tuple[str | float | Reference, ...]
    """In postfix order."""

    @property
    def references(self) -> list[Reference]:
        return [step for step in self.steps if isinstance(step, tuple)]

    def holds(self, values: Mapping[Reference, float]) -> bool:
        return bool(self._value(values, _OPERATORS))

    def margin(self, values: Mapping[Reference, float]) -> float:
        """By how many bits it holds: for `a > b`, a − b. An equality has no such effect."""
        return nan if "=" in self.steps else float(self._value(values, _MARGINS))

    def _value(self, values: Mapping[Reference, float], operators: Mapping[str, Any]) -> Any:
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, str):
                right = stack.pop()
                stack.append(operators[step](stack.pop(), right))
            else:
                stack.append(values[step] if isinstance(step, tuple) else step)
        return stack[0]


def parse_formula(text: str) -> Formula:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the formula is over {MAX_CHARACTERS:,} characters long")
    parser = _Parser(text.rstrip())
    is_truth = parser.expression(level=0, depth=0)
    if parser.at < len(parser.text):
        raise parser.error("expected an operator")
    if not is_truth:
        raise parser.error("expected a comparison")
    return Formula(text.strip(), tuple(parser.steps))


class _Parser:
    """Each method consumes one part, and returns whether that is a truth value or a number."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.steps: list[str | float | Reference] = []

    def error(self, cause: str) -> InputError:
        return InputError(f"{cause} at character {self.at + 1} of the formula {self.text[:200]!r}")

    def take_sign(self, signs: str) -> str | None:
        token = _TOKEN.match(self.text, self.at)
        if not token or not token["sign"] or token["sign"] not in signs:
            return None
        self.at = token.end()
        return token["sign"]

    def expression(self, level: int, depth: int) -> bool:
        if level == len(_LEVELS):
            return self.operand(depth)
        signs, joins_truths, gives_truth = _LEVELS[level]
        is_truth = self.expression(level + 1, depth)
        while sign := self.take_sign(signs):
            if (is_truth, self.expression(level + 1, depth)) != (joins_truths, joins_truths):
                raise self.error(
                    f"'{sign}' needs {'a comparison' if joins_truths else 'a number'} on each side"
                )
            self.steps.append(sign)
            is_truth = gives_truth
        return is_truth

    def operand(self, depth: int) -> bool:
        if depth > MAX_NESTING:
            raise self.error(f"nested over {MAX_NESTING} deep")
        if opening := self.take_sign("[("):
            is_truth = self.expression(0, depth + 1)
            if not self.take_sign(_CLOSING[opening]):
                raise self.error(f"expected '{_CLOSING[opening]}'")
            return is_truth
        if sign := self.take_sign("+-"):
            self.steps.append(0.0)
            if self.operand(depth + 1):
                raise self.error(f"'{sign}' needs a number")
            self.steps.append(sign)
            return False
        token = _TOKEN.match(self.text, self.at)
        if not token or token["sign"]:
            raise self.error("expected a number or a region such as (1;%condition%)")
        self.at = token.end()
        if token["number"]:
            self.steps.append(float(token["number"]))
        else:
            self.steps.append(
                (token["condition"], None if token["region"] == "*" else int(token["region"]))
            )
        return False
