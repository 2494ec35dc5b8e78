"""The logit lens: each measure of surprisal by layer, and the top predictions."""

from collections.abc import Iterator

import pandas as pd

from pipeline.errors import layers_named
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section, Table
from pipeline.scoring.stored import Tables

_TEXT = (
    "The lens gives an earlier layer to the model's own final norm and head. The last layer is the "
    "model itself. A layer may hold what the head cannot read from it, so a poor score is no proof "
    "of absence. A suite's effect is the bits by which one of its predictions holds."
)
_TITLES = {
    "surprisal": "bits a word",
    "r2_gain": "gain in R² of reading times",
    "log_likelihood_gain": "gain in log-likelihood",
    "accuracy": "accuracy",
    "effect": "effect (bits)",
}


def lens_findings(lens: pd.DataFrame) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    keys = ["model", "run", "subject", "criterion", "metric"]
    for (model, run, subject, criterion, metric), rows in lens.groupby(keys, sort=False):
        first, last = rows["value"].iloc[[0, -1]]
        shown = rows.loc[rows["significant"], "layer"]
        where = f"at {layers_named(shown)}" if len(shown) else "at no layer"
        if metric == "surprisal":
            saying = (
                f"Surprisal goes from {first:.1f} bits a word at layer 0 to {last:.1f} at the last."
            )
        elif metric == "log_likelihood_gain":
            saying = f"Surprisal is shown to improve the fit to reading times {where}."
        elif metric == "effect":
            saying = (
                f"{subject}, {criterion.replace('_', ' ')}: the effect is shown {where}. At the "
                f"last it is {last:z.1f} bits."
            )
        elif metric == "accuracy" and (subject, criterion) == ("all", ""):
            saying = f"The pairs are shown to be right more often than chance {where}."
        else:
            continue
        found.setdefault(f"{model} in {run}: the logit lens", []).append(saying)
    return found


def lens_sections(tables: Tables) -> Iterator[Section]:
    section = Section("The logit lens", [_TEXT])
    for (model, run), rows in tables["lens"].groupby(["model", "run"], sort=False):
        rows = rows[(rows["metric"] == "effect") | rows["criterion"].isin(["", "all"])]
        names = rows["criterion"].str.replace("_", " ").where(rows["metric"] == "effect", model)
        rows, series = rows.assign(series=names), list(names.unique())
        specs = [
            charts.line_panel(subject, charts.layer_axis(), _TITLES[metric], own, series)
            for (subject, metric), own in rows.groupby(["subject", "metric"], sort=False)
        ]
        caption = f"{model} in {run}, through the lens, with 95% intervals."
        section.blocks.append(Figure(f"{run}_lens", caption, charts.panels(specs), model=model))
    for (model, run), rows in tables["lens_top"].groupby(["model", "run"], sort=False):
        spec = {"vconcat": [_top(own) for _, own in rows.groupby("sentence")]}
        caption = f"{model}: each layer's likeliest token in the place of each word."
        section.blocks.append(Figure(f"{run}_lens_top", caption, spec, model=model))
    for name, caption in (("lens", "By layer"), ("lens_top", "The likeliest tokens")):
        if len(tables[name]):
            section.blocks.append(Table(name, caption, tables[name], folded=True))
    if section.blocks:
        yield section


def _top(rows: pd.DataFrame) -> charts.Spec:
    cells = rows.groupby(["position", "layer"], as_index=False).agg(
        word=("word", "first"),
        token=("token", "first"),
        probability=("probability", "first"),
        likeliest=("token", lambda tokens: ", ".join(map(repr, tokens))),
    )
    # A token of white space alone would show as nothing.
    tokens = [token.strip() or repr(token) for token in cells["token"]]
    cells = cells.assign(
        token=tokens, word=(cells["position"] + 1).astype(str) + " " + cells["word"]
    )
    ink = {"condition": {"test": "datum.probability > 0.55", "value": "white"}, "value": "black"}
    scale = {"scheme": "blues", "domain": [0, 1]}
    top = {"orient": "top", "labelAngle": 0, "labelLimit": 76}
    return {
        "width": {"step": 80},
        "height": {"step": 17},
        "data": charts.data(cells, ["word", "layer", "token", "probability", "likeliest"]),
        "encoding": {
            "x": {
                "field": "word",
                "title": None,
                "sort": list(cells["word"].unique()),
                "axis": top,
            },
            "y": {"field": "layer", "type": "ordinal", "sort": "descending"},
            "tooltip": charts.tooltips("word", "layer", "probability", "likeliest"),
        },
        "layer": [
            {
                "mark": "rect",
                "encoding": {"fill": charts.number("probability", "probability", scale=scale)},
            },
            {
                "mark": {"type": "text", "limit": 76},
                "encoding": {"text": {"field": "token"}, "color": ink},
            },
        ],
    }
