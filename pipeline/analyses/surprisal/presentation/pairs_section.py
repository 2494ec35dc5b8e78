"""Minimal pairs: the model beside people, and beside the probes of its own layers."""

from collections.abc import Iterator
from math import nan
from typing import Any

import pandas as pd

from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.lines import line_panel, said
from pipeline.report.table import Table
from pipeline.report.wording import level
from pipeline.store.scores import Tables

_TEXT = (
    "A pair is right when the model gives its good sentence the higher probability. Even a model "
    "that knows nothing prefers the sentence with fewer tokens, so the token count is the "
    "baseline, with equal counts scored as half. A probe is right when it ranks the good sentence "
    "higher; unlike the model, it was trained on such pairs."
)
NO_TOKEN_COUNTS = (
    "These results have no token counts, which may explain the score. Run `dvc repro` to test it."
)
_MASKINGS = {"token": ", masking each token", "word_l2r": ", masking the rest of each word"}
_SHOWN = "run model name correct pairs value ci_low ci_high human by_token_count q".split()
_BESIDE = (
    "run model corpus pooling paradigm pairs fold_layers value ci_low ci_high baseline behaviour "
    "difference difference_low difference_high q"
).split()


def _setting(row: Any) -> str:
    bos = "" if row.bos or row.masking else ", without BOS"
    return f"{row.model} in {row.run}: minimal pairs{_MASKINGS.get(row.masking, bos)}"


def _score(row: Any) -> str:
    return level(row.value, "accuracy", row.ci_low, row.ci_high)


def pair_findings(tables: Tables) -> Iterator[Finding]:
    pairs, probes = tables["pairs"], tables["pair_probes"]
    for row in pairs.query("level == 'all'").itertuples():
        people = "" if pd.isna(row.human) else f" People agreed with {row.human:.1%} of the labels."
        sentences = [
            f"It is right on {_score(row)} of {row.pairs:,} pairs.{people} {_verdict(row)}"
        ]
        paradigms = pairs[(pairs["run"] == row.run) & (pairs["level"] == "paradigm")]
        weak = paradigms.dropna(subset="q").query("not significant or value < 0.5")
        if len(paradigms) > 1 and len(weak):
            names = ", ".join(weak["name"])
            sentences.append(f"It is not shown to beat both chance and the token count on {names}.")
        chosen = probes[(probes["run"] == row.run) & (probes["scope"] == "chosen")]
        sentences += map(_beside, chosen.query("paradigm == 'all'").itertuples())
        yield from (Finding(_setting(row), sentence, (row.model,)) for sentence in sentences)


def _verdict(row: Any) -> str:
    if pd.isna(row.by_token_count):
        return NO_TOKEN_COUNTS
    verdict = "is not shown to beat"
    if row.significant:
        verdict = "beats" if row.value > 0.5 else "is below"
    return (
        f"The token count alone is right on {row.by_token_count:.1%}, and the model {verdict} "
        "both that and chance."
    )


def _beside(row: Any) -> str:
    verdict = "not clearly different from"
    if row.significant:
        verdict = "above" if row.difference > 0 else "below"
    baseline = "" if pd.isna(row.baseline) else f" The best baseline has {row.baseline:.1%}."
    probe = f"the probe of layer {row.layer} ({row.pooling}, chosen without them)"
    if len(set(row.fold_layers.split(", "))) > 1:
        probe = f"the probe of each fold's chosen layer ({row.pooling}; layers {row.fold_layers})"
    return (
        f"On {row.pairs:,} held-out pairs of {row.corpus}, {probe} is right on {_score(row)}, "
        f"which is {verdict} the model's own {row.behaviour:.1%}.{baseline}"
    )


def pair_sections(tables: Tables) -> Iterator[Section]:
    if (pairs := tables["pairs"]).empty:
        return
    section, probes = Section("Minimal pairs", [_TEXT]), tables["pair_probes"]
    for run, own in pairs.groupby("run", sort=False):
        first = own.iloc[0]
        caption = f"{_setting(first)}. Whiskers are 95% Wilson intervals."
        levels = own.query("level != 'all'").groupby("level", sort=False)
        spec = {"vconcat": [_accuracies(f"By {name}", rows) for name, rows in levels]}
        section.blocks.append(Figure(f"{run}_pairs", caption, spec, (first["model"],)))
        if len(layers := probes[(probes["run"] == run) & (probes["scope"] == "layer")]):
            caption = (
                f"{first['model']}: each layer's probe, and the model, on the same test pairs."
            )
            figure = Figure(f"{run}_pair_probes", caption, _by_layer(layers), (first["model"],))
            section.blocks.append(figure)
    shown = pairs[["level", *_SHOWN]]
    caption = "Accuracy, with 95% intervals, and its test against both chance and token count"
    section.blocks.append(Table.of_scores("pairs", caption, shown, metric="accuracy", folded=True))
    if len(chosen := probes.query("scope == 'chosen'")):
        caption = "Probes at the chosen layer, beside the model's behaviour"
        section.blocks.append(
            Table.of_scores("pair_probes", caption, chosen, _BESIDE, "accuracy", folded=True)
        )
    yield section


def _accuracies(title: str, rows: pd.DataFrame) -> charts.Spec:
    rows = rows.sort_values(["phenomenon", "name"])
    parts = [rows.assign(who="the model")]
    for name, column in (("token count", "by_token_count"), ("people", "human")):
        if rows[column].notna().any():
            others = rows.assign(who=name, value=rows[column], ci_low=nan, ci_high=nan)
            parts.append(others.dropna(subset="value"))
    points = pd.concat(parts)
    points, who = points.assign(said=said(points, "accuracy")), list(points["who"].unique())
    x = charts.score_axis("accuracy") | {"scale": {"domain": [0, 1]}}
    shape = charts.keyed("who", who, [charts.RING, *charts.SHAPES[1:3]]) | {"legend": None}
    return {
        "title": title,
        "width": 420,
        "height": 16 * len(rows),
        "data": charts.data(points, ["who", "name", "value", "ci_low", "ci_high", "said"]),
        "encoding": {
            "y": {
                "field": "name",
                "title": None,
                "sort": list(rows["name"]),
                "axis": {"labelLimit": 320, "grid": True},
            },
            "color": charts.colours("who", who),
            "tooltip": charts.tooltips(name="Pairs", who="Answered by", said="Accuracy"),
        },
        "layer": [
            {"mark": "rule", "encoding": charts.between(x, "x")},
            {
                "mark": {"type": "point", "filled": True, "size": 45},
                "encoding": {"x": x, "shape": shape},
            },
        ],
        # Or the shape, which has no legend, would take the colour's away in an exported figure.
        "resolve": {"legend": {"color": "independent", "shape": "independent"}},
        "usermeta": {"least": 200 + min(320, 5 * int(rows["name"].str.len().max()))},
    }


def _by_layer(rows: pd.DataFrame) -> charts.Spec:
    rows = rows.assign(series="probe, " + rows["pooling"])
    levels = [
        rows.drop_duplicates(["corpus", "paradigm", "layer"]).assign(
            series=name, value=rows[column], ci_low=None, ci_high=None
        )
        for name, column in (("the model", "behaviour"), ("best baseline", "baseline"))
    ]
    lines = pd.concat([*levels, rows]).dropna(subset="value")
    series, several = list(lines["series"].unique()), rows["corpus"].nunique() > 1
    return charts.panels(
        [
            line_panel(f"{paradigm} ({corpus})" if several else paradigm, own, series, "accuracy")
            for (corpus, paradigm), own in lines.groupby(["corpus", "paradigm"], sort=False)
        ],
        columns=3,
    )
