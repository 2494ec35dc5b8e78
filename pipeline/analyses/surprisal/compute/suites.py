"""SyntaxGym suites: reading them, and judging their items by any word-level measure.

An item is one sentence in several conditions, each divided into numbered regions. The suite's
predictions are formulas over the summed values of regions. An item is correct if all of them hold.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.surprisal.compute.formula import Formula, Reference, parse_formula
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.json_rows import load_document
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError, suggest

# The words of an item, by condition and then by region.
_Item = dict[str, dict[int, list[str]]]
_REGION_COLUMNS = ["item", "condition", "region", "name", "content", "value"]


@dataclass
class Suite:
    """Items, and the predictions that a model should meet on each."""

    name: str
    region_names: dict[int, str]
    predictions: list[Formula]
    items: dict[int, _Item]
    """By item number, the words of each condition by region."""

    @property
    def references(self) -> list[Reference]:
        """The regions that the predictions name."""
        return list(chain.from_iterable(formula.references for formula in self.predictions))


class Judgement(NamedTuple):
    """How a measure fares on a suite."""

    items: pd.DataFrame
    """A row for each item, with `correct` and whether each prediction holds."""
    regions: pd.DataFrame
    """A row for each region, with the sum of its values."""
    margins: pd.DataFrame
    """A row for each item, with the amount by which each prediction holds."""


def read_suite(path: Path) -> Suite:
    """Read a suite in SyntaxGym's JSON format.

    Raises:
        InputError: If the file is no such suite, or a prediction names a region that an item lacks.
    """
    source = SourceFile(path)
    if not path.is_file():
        raise source.error(None, "no such file.")
    content = load_document(source)
    try:
        suite = _parse_suite(path.stem, content)
        _check_references(suite)
    except InputError as error:
        raise source.error(None, f"{error}.") from None
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise source.error(
            None, f"not a SyntaxGym suite ({type(error).__name__}: {error})."
        ) from None
    texts = [suite.region_names, suite.items]
    source.require_characters(None, json.dumps(texts, ensure_ascii=False))
    return suite


def _parse_suite(name: str, content: Any) -> Suite:
    """Build a suite from its JSON document."""
    metric = content.get("meta", {}).get("metric", "sum")
    if metric not in ("sum", "all", ["sum"]):
        raise InputError(f"regions are summed here, and the suite asks for '{metric}'")
    formulas = []
    for entry in content["predictions"]:
        formulas.append(entry if isinstance(entry, str) else entry["formula"])
    region_meta = content.get("region_meta", {})
    region_names = {int(number): str(title) for number, title in region_meta.items()}
    predictions = [parse_formula(formula) for formula in formulas]
    items = [(int(item["item_number"]), _parse_item(item)) for item in content["items"]]
    return Suite(name, region_names, predictions, _dict_without_repeats("item", items))


def _parse_item(item: dict[str, Any]) -> _Item:
    """Split the regions of each condition into words, and sort them by their numbers."""
    conditions = []
    for condition in item["conditions"]:
        regions = []
        for region in condition["regions"]:
            regions.append((int(region["region_number"]), region["content"].split()))
        if not any(words for _, words in regions):
            raise InputError(
                f"item {item['item_number']} has no words in '{condition['condition_name']}'"
            )
        name = condition["condition_name"]
        conditions.append((name, _dict_without_repeats("region", sorted(regions))))
    return _dict_without_repeats("condition", conditions)


def _dict_without_repeats(kind: str, entries: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Make a dict of the entries, and refuse a repeated key. The message calls a key a `kind`."""
    values = {}
    for key, value in entries:
        if key in values:
            raise InputError(f"the {kind} {key!r} occurs twice")
        values[key] = value
    return values


def _check_references(suite: Suite) -> None:
    """Refuse an empty suite, or one in which an item lacks a region that a prediction names."""
    if not suite.items or not suite.predictions:
        raise InputError("the suite has no items, or no predictions")
    references = suite.references
    for number, item in suite.items.items():
        for condition, region in references:
            if condition not in item:
                # The caller adds the full stop.
                suggestion = suggest(condition, item)[:-1]
                raise InputError(f"item {number} has no condition '{condition}'. {suggestion}")
            if region is not None and region not in item[condition]:
                raise InputError(f"item {number} has no region {region} in '{condition}'")


def suite_sentences(suite: Suite) -> list[Sentence]:
    """Make a sentence of each condition of each item."""
    sentences = []
    for item in suite.items.values():
        for regions in item.values():
            words = list(chain.from_iterable(regions.values()))
            sentences.append(Sentence.from_words(words))
    return sentences


def judge(suite: Suite, word_values: Sequence[NDArray]) -> Judgement:
    """Test the suite's predictions on every item.

    Args:
        suite: The items and predictions.
        word_values: For each of `suite_sentences`, a measure such as surprisal, as (words,).

    Raises:
        InputError: If a prediction needs a word that has no value.
    """
    sums_by_item, regions = _sum_regions(suite, word_values)
    references = suite.references
    formulas = {}
    for index, formula in enumerate(suite.predictions, start=1):
        formulas[f"prediction_{index}"] = formula

    item_rows = []
    margin_rows = []
    for number, sums in sums_by_item.items():
        _require_values(sums, references, f"{suite.name}, item {number}")
        verdicts = {name: formula.holds(sums) for name, formula in formulas.items()}
        margins = {name: formula.margin(sums) for name, formula in formulas.items()}
        item_rows.append({"item": number, "correct": all(verdicts.values()), **verdicts})
        margin_rows.append({"item": number, **margins})
    return Judgement(pd.DataFrame(item_rows), regions, pd.DataFrame(margin_rows))


def _sum_regions(
    suite: Suite, word_values: Sequence[NDArray]
) -> tuple[dict[int, dict[Reference, float]], pd.DataFrame]:
    """Sum the values of each region, and return the sums both by item number and as a table."""
    conditions = []
    for number, item in suite.items.items():
        conditions += [(number, condition) for condition in item]

    sums_by_item: dict[int, dict[Reference, float]] = {number: {} for number in suite.items}
    rows = []
    for (number, condition), values in zip(conditions, word_values, strict=True):
        sums = sums_by_item[number]
        sums[condition, None] = values.sum()
        start = 0
        for region, words in suite.items[number][condition].items():
            total = values[start : start + len(words)].sum()
            start += len(words)
            sums[condition, region] = total
            name = suite.region_names.get(region, "")
            rows.append((number, condition, region, name, " ".join(words), total))
    return sums_by_item, pd.DataFrame(rows, columns=_REGION_COLUMNS)


def _require_values(
    sums: Mapping[Reference, float], references: Sequence[Reference], item_name: str
) -> None:
    """Refuse a NaN in a region that a prediction names, since the item would just seem wrong."""
    for condition, region in references:
        if np.isnan(sums[condition, region]):
            raise InputError(
                f"{item_name}: region {region or '*'} of '{condition}' holds a word with no "
                "surprisal. Without a BOS token the first word has none: set `bos: true`."
            )
