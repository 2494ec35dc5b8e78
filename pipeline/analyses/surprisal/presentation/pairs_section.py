"""The findings and the section on minimal pairs.

The model's accuracy is set beside that of the token count, of people, and of the probes of its own
layers.
"""

from collections.abc import Iterator
from math import nan

import pandas as pd

from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.correction import CORRECTION_NOTE, stricter_test_note
from pipeline.report.estimate import Estimate
from pipeline.report.lines import line_panel, tooltip_texts
from pipeline.report.table import Table
from pipeline.report.wording import view_name
from pipeline.store.scores import Tables

_INTRODUCTION = (
    "A pair is right when the model gives its good sentence the higher probability. Even a model "
    "that knows nothing prefers the sentence with fewer tokens, so the token count is the "
    "baseline, with equal counts scored as half. A probe is right when it ranks the good sentence "
    "higher; unlike the model, it was trained on such pairs."
)
_MASKINGS = {"token": "masking each token", "word_l2r": "masking the rest of each word"}
_PAIR_COLUMNS = "level run model name correct pairs value ci_low ci_high human by_token_count q"
_PROBE_COLUMNS = (
    "run model corpus pooling paradigm pairs fold_layers value ci_low ci_high baseline behaviour "
    "difference difference_low difference_high q"
)


def pair_findings(tables: Tables) -> Iterator[Finding]:
    """Gives each run's accuracy, its weak paradigms, and how its probes compare with the model."""
    pairs = tables["pairs"]
    chosen_probes = tables["pair_probes"].query("scope == 'chosen' and paradigm == 'all'")
    for _, overall in pairs.query("level == 'all'").iterrows():
        sentences = [_describe_accuracy(overall)]
        paradigms = pairs[(pairs["run"] == overall["run"]) & (pairs["level"] == "paradigm")]
        weak_paradigms = paradigms.query("not significant or value < 0.5")
        if len(paradigms) > 1 and len(weak_paradigms):
            names = ", ".join(weak_paradigms["name"])
            sentences.append(f"It is not shown to beat both chance and the token count on {names}.")
        for _, probe in chosen_probes[chosen_probes["run"] == overall["run"]].iterrows():
            sentences.append(_describe_probe(probe))
        for sentence in sentences:
            yield Finding(_run_heading(overall), sentence, (overall["model"],))


def _run_heading(row: pd.Series) -> str:
    """Names a row's model and run, with the settings that change what its numbers mean."""
    heading = f"{row['model']} in {row['run']}: minimal pairs"
    if row["masking"]:
        return f"{heading}, {_MASKINGS[row['masking']]}"
    return heading if row["bos"] else f"{heading}, without BOS"


def _accuracy(row: pd.Series, column: str = "value") -> Estimate:
    """Reads a score from the tables on pairs, which have no column `metric`."""
    return Estimate.from_row(row, column, metric="accuracy")


def _describe_accuracy(row: pd.Series) -> str:
    """Gives the accuracy on all the pairs of a run, and the verdict of its test."""
    accuracy = _accuracy(row)
    sentences = [f"It is right on {accuracy} of {accuracy.size:,} pairs."]
    if pd.notna(row["human"]):
        sentences.append(f"People agreed with {_accuracy(row, 'human')} of the labels.")
    verdict = "is not shown to beat"
    if row["significant"]:
        verdict = "beats" if accuracy.value > 0.5 else "is below"
    sentences.append(
        f"The token count alone is right on {_accuracy(row, 'by_token_count')}, and the model "
        f"{verdict} both that and chance."
    )
    if accuracy.low > max(0.5, row["by_token_count"]):
        sentences[-1] += stricter_test_note(accuracy, row["significant"], null=0.5)
    return " ".join(sentences)


def _describe_probe(row: pd.Series) -> str:
    """Compares the probe of the chosen layer with the model's own behaviour."""
    view = view_name(row["site"], row["pooling"])
    fold_layers = row["fold_layers"]
    if len(set(fold_layers.split(", "))) > 1:
        probe = f"the probe of each fold's chosen layer ({view}; layers {fold_layers})"
    else:
        probe = f"the probe of layer {row['layer']} ({view}, chosen without them)"
    verdict = "not clearly different from"
    if row["significant"]:
        verdict = "above" if row["difference"] > 0 else "below"
    accuracy = _accuracy(row)
    return (
        f"On {accuracy.size:,} held-out pairs of {row['corpus']}, {probe} is right on {accuracy}, "
        f"which is {verdict} the model's own {_accuracy(row, 'behaviour')}. The best baseline has "
        f"{_accuracy(row, 'baseline')}."
    )


def pair_sections(tables: Tables) -> Iterator[Section]:
    """Gives the section, if any run has read minimal pairs."""
    pairs = tables["pairs"]
    probes = tables["pair_probes"]
    if pairs.empty:
        return
    section = Section("Minimal pairs", [_INTRODUCTION])
    for run, rows in pairs.groupby("run", sort=False):
        section.blocks.append(_accuracy_figure(run, rows))
        layer_probes = probes[(probes["run"] == run) & (probes["scope"] == "layer")]
        if len(layer_probes):
            section.blocks.append(_probes_figure(run, layer_probes))

    caption = (
        "Accuracy, with 95% intervals, and its test against both chance and token count. "
        f"{CORRECTION_NOTE}"
    )
    section.blocks.append(
        Table.of_scores("pairs", caption, pairs, _PAIR_COLUMNS.split(), "accuracy", folded=True)
    )
    chosen = probes.query("scope == 'chosen'")
    if len(chosen):
        caption = f"Probes at the chosen layer, beside the model's behaviour. {CORRECTION_NOTE}"
        columns = _PROBE_COLUMNS.split()
        section.blocks.append(
            Table.of_scores("pair_probes", caption, chosen, columns, "accuracy", folded=True)
        )
    yield section


def _accuracy_figure(run: str, rows: pd.DataFrame) -> Figure:
    """Draws one run's accuracy by phenomenon, if it has any, and by paradigm."""
    panels = []
    for level, level_rows in rows.query("level != 'all'").groupby("level", sort=False):
        panels.append(_accuracy_panel(f"By {level}", level_rows))
    first = rows.iloc[0]
    caption = f"{_run_heading(first)}. Whiskers are 95% Wilson intervals."
    return Figure(f"{run}_pairs", caption, {"vconcat": panels}, (first["model"],))


def _accuracy_panel(title: str, rows: pd.DataFrame) -> charts.Spec:
    """Draws a line of points for each row: the model, the token count and, if known, people."""
    rows = rows.sort_values(["phenomenon", "name"])
    parts = [rows.assign(who="the model")]
    for who, column in (("token count", "by_token_count"), ("people", "human")):
        if rows[column].notna().any():
            part = rows.assign(who=who, value=rows[column], ci_low=nan, ci_high=nan)
            parts.append(part.dropna(subset="value"))
    points = pd.concat(parts)
    points = points.assign(said=tooltip_texts(points, "accuracy"))

    legend = list(points["who"].unique())
    x_axis = charts.score_axis("accuracy") | {"scale": {"domain": [0, 1]}}
    shape = charts.category_encoding("who", legend, [charts.RING, *charts.SHAPES[1:3]]) | {
        "legend": None
    }
    longest_name = int(rows["name"].str.len().max())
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
            "color": charts.colours("who", legend),
            "tooltip": charts.tooltips(name="Pairs", who="Answered by", said="Accuracy"),
        },
        "layer": [
            {"mark": "rule", "encoding": charts.interval_encoding(x_axis, "x")},
            {
                "mark": {"type": "point", "filled": True, "size": 45},
                "encoding": {"x": x_axis, "shape": shape},
            },
        ],
        # The shape has no legend. If the two were merged, an exported figure would have none.
        "resolve": {"legend": {"color": "independent", "shape": "independent"}},
        "usermeta": {"least": 200 + min(320, 5 * longest_name)},
    }


def _probes_figure(run: str, probes: pd.DataFrame) -> Figure:
    """Draws each layer's probe, with the model and the best baseline as level lines."""
    views = [view_name(row.site, row.pooling) for row in probes.itertuples()]
    probes = probes.assign(series=[f"probe, {view}" for view in views])
    one_per_layer = probes.drop_duplicates(["corpus", "paradigm", "layer"])
    levels = []
    for series, column in (("the model", "behaviour"), ("best baseline", "baseline")):
        values = one_per_layer[column]
        levels.append(one_per_layer.assign(series=series, value=values, ci_low=nan, ci_high=nan))
    lines = pd.concat([*levels, probes]).dropna(subset="value")

    legend = list(lines["series"].unique())
    has_several_corpora = probes["corpus"].nunique() > 1
    panels = []
    for (corpus, paradigm), rows in lines.groupby(["corpus", "paradigm"], sort=False):
        title = f"{paradigm} ({corpus})" if has_several_corpora else paradigm
        panels.append(line_panel(title, rows, legend, "accuracy"))
    model = probes["model"].iloc[0]
    caption = f"{model}: each layer's probe, and the model, on the same test pairs."
    return Figure(f"{run}_pair_probes", caption, charts.panels(panels, columns=3), (model,))
