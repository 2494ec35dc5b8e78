"""The logit lens: each measure of surprisal by layer, and the top predictions."""

from collections.abc import Iterator
from math import nan

import pandas as pd

from pipeline.analyses.surprisal.presentation.pairs_section import NO_TOKEN_COUNTS
from pipeline.analyses.surprisal.presentation.surprisal_section import NO_SUBWORD_COUNTS
from pipeline.errors import layers_named
from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.heatmaps import BLUES, ink, ramp
from pipeline.report.lines import line_panel
from pipeline.report.table import Table
from pipeline.report.wording import level
from pipeline.store.scores import Tables

_TEXT = (
    "The lens gives an earlier layer to the model's own final norm and head. The last layer is the "
    "model itself. A layer may hold what the head cannot read from it, so a poor score is no proof "
    "of absence. A suite's effect is the bits by which one of its predictions holds."
)
LENS_TITLES = {
    "surprisal": "bits a word",
    "r2_gain": "gain in R² of reading times",
    "log_likelihood_gain": "gain in log-likelihood",
    "accuracy": "accuracy (%)",
    "effect": "effect (bits)",
}
_WORDS_A_PANEL = 5


def lens_findings(lens: pd.DataFrame) -> Iterator[Finding]:
    keys = ["model", "run", "subject", "criterion", "metric"]
    for (model, run, subject, criterion, metric), rows in lens.groupby(keys, sort=False):
        first, last = (
            level(row.value, metric, row.ci_low, row.ci_high)
            for row in rows.iloc[[0, -1]].itertuples()
        )
        shown = rows.loc[rows["significant"], "layer"]
        where = f"at {layers_named(shown)}" if len(shown) else "at no layer"
        if metric == "surprisal":
            saying = f"Surprisal goes from {first} bits a word at layer 0 to {last} at the last."
        elif metric == "log_likelihood_gain" and rows["p"].isna().all():
            saying = NO_SUBWORD_COUNTS
        elif metric == "log_likelihood_gain":
            saying = f"Surprisal is shown to improve the fit to reading times {where}."
        elif metric == "effect":
            saying = (
                f"{subject}, {criterion.replace('_', ' ')}: the effect is shown {where}. At the "
                f"last it is {last} bits."
            )
        elif metric == "accuracy" and (subject, criterion) == ("all", ""):
            saying = f"Accuracy on the pairs is shown to beat chance and the token count {where}."
            if rows["p"].isna().all():
                saying = NO_TOKEN_COUNTS
        else:
            continue
        yield Finding(f"{model} in {run}: the logit lens", saying, (model,))


def lens_curves(lens: pd.DataFrame) -> pd.DataFrame:
    """A suite's accuracy is drawn for all its predictions together, and its effect for each."""
    return lens[(lens["metric"] == "effect") | lens["criterion"].isin(["", "all"])]


def lens_sections(tables: Tables) -> Iterator[Section]:
    section = Section("The logit lens", [_TEXT])
    for (model, run), rows in lens_curves(tables["lens"]).groupby(["model", "run"], sort=False):
        names = rows["criterion"].str.replace("_", " ").where(rows["metric"] == "effect", model)
        rows = _with_token_count(rows.assign(series=names))
        series = list(rows["series"].unique())
        specs = [
            line_panel(subject, own, series, metric, y_title=LENS_TITLES[metric])
            for (subject, metric), own in rows.groupby(["subject", "metric"], sort=False)
        ]
        caption = f"{model} in {run}, through the lens, with 95% intervals."
        section.blocks.append(Figure(f"{run}_lens", caption, charts.panels(specs), (model,)))
    for (model, run), rows in tables["lens_top"].groupby(["model", "run"], sort=False):
        parts = rows.groupby(["sentence", rows["position"] // _WORDS_A_PANEL])
        spec = charts.panels([_top(own) for _, own in parts], columns=2)
        caption = f"{model}: each layer's likeliest token in the place of each word."
        section.blocks.append(Figure(f"{run}_lens_top", caption, spec, (model,)))
    for name, caption in (("lens", "By layer"), ("lens_top", "The likeliest tokens")):
        if len(tables[name]):
            section.blocks.append(Table.of_scores(name, caption, tables[name], folded=True))
    if section.blocks:
        yield section


def _with_token_count(rows: pd.DataFrame) -> pd.DataFrame:
    """Minimal pairs get their baseline as one more series."""
    if rows["by_token_count"].isna().all():
        return rows
    baseline = rows.assign(value=rows["by_token_count"], ci_low=nan, ci_high=nan)
    return pd.concat([rows, baseline.assign(series="token count")], ignore_index=True)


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
    fill = ramp("probability", 0, 1, BLUES, ("probability 0", "1"))
    top = {"orient": "top", "labelAngle": 0, "labelLimit": 76}
    return {
        "width": 80 * cells["word"].nunique(),
        "height": 17 * cells["layer"].nunique(),
        "data": charts.data(cells, ["word", "layer", "token", "probability", "likeliest"]),
        "encoding": {
            "x": {
                "field": "word",
                "title": None,
                "sort": list(cells["word"].unique()),
                "axis": top,
            },
            "y": {"field": "layer", "type": "ordinal", "sort": "descending"},
            "tooltip": charts.tooltips(
                word="Word", layer="Layer", likeliest="Likeliest", probability="Probability"
            ),
        },
        "layer": [
            {"mark": "rect", "encoding": {"fill": fill}},
            {
                "mark": {"type": "text", "limit": 76},
                "encoding": {"text": {"field": "token"}, "color": ink("datum.probability > 0.55")},
            },
        ],
        "usermeta": {"least": 80 * cells["word"].nunique() + 40},
    }
