"""SyntaxGym suites: reading them, and judging their items by any word-level measure."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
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

_Item = dict[str, dict[int, list[str]]]


@dataclass
class Suite:
    name: str
    region_names: dict[int, str]
    predictions: list[Formula]
    items: dict[int, _Item]
    """By number: each condition's words by region."""


def read_suite(path: Path) -> Suite:
    source = SourceFile(path)
    if not path.is_file():
        raise source.error(None, "no such file.")
    content = load_document(source)
    try:
        metric = content.get("meta", {}).get("metric", "sum")
        if metric not in ("sum", "all", ["sum"]):
            raise InputError(f"regions are summed here, and the suite asks for '{metric}'")
        formulas = [
            entry if isinstance(entry, str) else entry["formula"]
            for entry in content["predictions"]
        ]
        suite = Suite(
            path.stem,
            {int(number): str(name) for number, name in content.get("region_meta", {}).items()},
            [parse_formula(formula) for formula in formulas],
            _distinct(
                "item", [(int(item["item_number"]), _item(item)) for item in content["items"]]
            ),
        )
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


def _distinct(kind: str, entries: list[tuple[Any, Any]]) -> dict[Any, Any]:
    found = {}
    for key, value in entries:
        if key in found:
            raise InputError(f"the {kind} {key!r} occurs twice")
        found[key] = value
    return found


def _item(item: dict[str, Any]) -> _Item:
    conditions = []
    for condition in item["conditions"]:
        regions = [
            (int(region["region_number"]), region["content"].split())
            for region in condition["regions"]
        ]
        if not any(words for _, words in regions):
            raise InputError(
                f"item {item['item_number']} has no words in '{condition['condition_name']}'"
            )
        conditions.append((condition["condition_name"], _distinct("region", sorted(regions))))
    return _distinct("condition", conditions)


def _check_references(suite: Suite) -> None:
    if not suite.items or not suite.predictions:
        raise InputError("the suite has no items, or no predictions")
    references = [reference for formula in suite.predictions for reference in formula.references]
    for number, item in suite.items.items():
        for condition, region in references:
            if condition not in item:
                raise InputError(
                    f"item {number} has no condition '{condition}'. {suggest(condition, item)[:-1]}"
                )
            if region is not None and region not in item[condition]:
                raise InputError(f"item {number} has no region {region} in '{condition}'")


def suite_sentences(suite: Suite) -> list[Sentence]:
    """One for each condition of each item."""
    return [
        Sentence.from_words([word for words in regions.values() for word in words])
        for item in suite.items.values()
        for regions in item.values()
    ]


class Judged(NamedTuple):
    items: pd.DataFrame
    """A row an item, with `correct` and each prediction alone."""
    regions: pd.DataFrame
    """A row a region, with its sum."""
    margins: pd.DataFrame
    """A row an item, with the bits by which each prediction holds."""


def judge(suite: Suite, measured: Sequence[NDArray]) -> Judged:
    """`measured` has a value a word, for each of `suite_sentences`."""
    places = [(number, condition) for number, item in suite.items.items() for condition in item]
    sums: dict[int, dict[Reference, float]] = {number: {} for number in suite.items}
    regions = []
    for (number, condition), values in zip(places, measured, strict=True):
        sums[number][condition, None] = values.sum()
        for region, words in suite.items[number][condition].items():
            total, values = values[: len(words)].sum(), values[len(words) :]
            sums[number][condition, region] = total
            name = suite.region_names.get(region, "")
            regions.append((number, condition, region, name, " ".join(words), total))
    formulas = {f"prediction_{n}": own for n, own in enumerate(suite.predictions, start=1)}
    items, margins = [], []
    for number, totals in sums.items():
        for condition, used in (r for formula in suite.predictions for r in formula.references):
            if np.isnan(totals[condition, used]):
                raise InputError(
                    f"{suite.name}, item {number}: region {used or '*'} of '{condition}' holds a "
                    "word with no surprisal. Without a BOS token the first word has none: set "
                    "`bos: true`."
                )
        verdicts = {name: formula.holds(totals) for name, formula in formulas.items()}
        items.append({"item": number, "correct": all(verdicts.values()), **verdicts})
        margins.append({"item": number} | {n: own.margin(totals) for n, own in formulas.items()})
    columns = "item condition region name content value".split()
    return Judged(
        pd.DataFrame(items), pd.DataFrame(regions, columns=columns), pd.DataFrame(margins)
    )
