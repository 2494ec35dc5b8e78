"""Says in sentences which heads and neurons a task can be read from."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.components.stored import TASK_KEYS
from pipeline.report.blocks import Finding
from pipeline.report.correction import above_chance_note, stricter_test_note
from pipeline.report.estimate import Estimate
from pipeline.report.wording import condition_name
from pipeline.stats.conventions import ALPHA
from pipeline.store.scores import Tables

# A second neuron is named only if this share of the resamples choose it too.
_STABLE = 0.8


def component_findings(tables: Tables) -> Iterator[Finding]:
    """Gives a finding for each task's heads, and one for its neurons."""
    for _, ranks in tables["best_heads"].groupby(TASK_KEYS, sort=False):
        yield _finding("Single heads", ranks, _describe_heads(next(ranks.itertuples())))
    neurons = tables["neurons"].groupby(TASK_KEYS)
    for key, sizes in tables["sparse_probes"].groupby(TASK_KEYS, sort=False):
        yield _finding("Few neurons", sizes, _describe_neurons(sizes, neurons.get_group(key)))


def _finding(title: str, rows: pd.DataFrame, sentences: Iterator[str]) -> Finding:
    first = rows.iloc[0]
    heading = f"{title} of {first['model']} ({first['pooling']}) on {first['corpus']}"
    return Finding(heading, f"{first['task']}: {' '.join(sentences)}", (first["model"],))


def _count_neurons(k: int) -> str:
    return "1 neuron" if k == 1 else f"{k:,} neurons"


def _describe_heads(best: Any) -> Iterator[str]:
    score = Estimate.from_row(best).with_metric()
    if not best.above_chance:
        chosen = "Each fold's best head" if best.folds > 1 else "The one that was chosen"
        correction = above_chance_note(Estimate.from_row(best), best.chance)
        yield f"no single head is shown to be above chance. {chosen} has {score}.{correction}"
        return
    head = f"layer {best.layer} head {best.head}"
    if best.folds_agree == best.folds:
        yield f"{head}, chosen without the test rows, has {score}."
    else:
        yield (
            f"each fold's best head has {score}. The folds disagree on which it is: "
            f"{best.folds_agree} of {best.folds} chose {head}."
        )
    yield from _describe_baseline(best)
    yield _describe_whole_layer(best, "heads")


def _describe_neurons(sizes: pd.DataFrame, neurons: pd.DataFrame) -> Iterator[str]:
    """Quotes the smallest and the largest k. No k is chosen, so neither score is flattered."""
    smallest, largest = sizes.iloc[0], sizes.iloc[-1]
    total = f"{smallest['neurons']:,}"
    if not sizes["above_chance"].any():
        yield f"no probe of up to {largest['k']:,} of {total} neurons is shown to be above chance."
        return
    score = Estimate.from_row(smallest)
    text = f"a probe of {_count_neurons(smallest['k'])} out of {total} has {score.with_metric()}"
    if smallest["above_chance"]:
        yield f"{text}."
    else:
        correction = above_chance_note(score, smallest["chance"])
        yield f"{text}, which is not shown to be above chance.{correction}"
    if len(sizes) > 1:
        yield from _describe_baseline(smallest)
        yield f"With {_count_neurons(largest['k'])} it has {Estimate.from_row(largest)}."
    yield from _describe_baseline(largest)
    yield _describe_whole_layer(largest, "neurons")

    if smallest["above_chance"]:
        for ordinal, neuron in zip(("first", "second"), neurons.itertuples(), strict=False):
            if ordinal == "first" or neuron.stability >= _STABLE:
                yield _describe_neuron(ordinal, neuron)
    if largest["k"] > 1:
        yield f"A resample chooses {largest['overlap']:.0%} of the same {largest['k']:,} neurons."


def _describe_neuron(ordinal: str, neuron: Any) -> str:
    name = f"layer {neuron.layer} neuron {neuron.neuron}"
    if neuron.marks and neuron.difference > 0:
        name += f", which is higher for {neuron.marks!r}"
    return f"The {ordinal} is {name}. It comes {describe_stability(neuron)} of resamples."


def describe_stability(neuron: Any) -> str:
    """Says how often a neuron is chosen again, as in "among the first 4 in 54%"."""
    place = "first" if neuron.among == 1 else f"among the first {neuron.among}"
    return f"{place} in {neuron.stability:.0%}"


def _describe_baseline(row: Any) -> Iterator[str]:
    if pd.isna(row.margin):
        return
    relation = "not shown to differ from"
    if row.margin_q < ALPHA:
        relation = "above" if row.margin > 0 else "below"
    margin = Estimate.from_row(row, "margin", is_difference=True)
    text = f"That is {relation} the best baseline, {condition_name(row.baseline)}: {margin}."
    yield text + stricter_test_note(margin, row.margin_q < ALPHA)


def _describe_whole_layer(row: Any, parts: str) -> str:
    whole = Estimate.from_row(row, "whole_layer")
    difference = Estimate.from_row(row, "over_layer", is_difference=True)
    return f"Against all the {parts} of the best layer, which have {whole}, it is {difference}."
