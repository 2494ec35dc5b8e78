"""The findings and the section on the logit lens: each measure by layer, and the top tokens."""

from collections.abc import Iterator
from math import nan

import pandas as pd

from pipeline.errors import describe_layers
from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.correction import CORRECTION_NOTE, stricter_test_note
from pipeline.report.estimate import Estimate
from pipeline.report.heatmaps import BLUES, contrasting_colour, ramp
from pipeline.report.lines import line_panel
from pipeline.report.table import Table
from pipeline.store.scores import Tables

_INTRODUCTION = (
    "The lens gives an earlier layer to the model's own final norm and head. The last layer is the "
    "model itself. A layer may hold what the head cannot read from it, so a poor score is no proof "
    "of absence. A suite's effect is the bits by which one of its predictions holds."
)
LENS_AXIS_TITLES = {
    "surprisal": "bits a word",
    "r2_gain": "gain in R² of reading times",
    "log_likelihood_gain": "gain in log-likelihood",
    "accuracy": "accuracy (%)",
    "effect": "effect (bits)",
}
_WORDS_PER_PANEL = 5


def lens_findings(lens: pd.DataFrame) -> Iterator[Finding]:
    """Gives a finding for each of the main curves in lens.csv."""
    keys = ["model", "run", "subject", "criterion", "metric"]
    for (model, run, *_), curve in lens.groupby(keys, sort=False):
        text = _describe_curve(curve)
        if text:
            yield Finding(f"{model} in {run}: the logit lens", text, (model,))


def _describe_curve(curve: pd.DataFrame) -> str | None:
    """Sums up one metric, which has a row a layer, or gives None if it is only drawn."""
    first = curve.iloc[0]
    metric = first["metric"]
    last_score = Estimate.from_row(curve.iloc[-1])
    significant_layers = curve.loc[curve["significant"], "layer"]
    where = (
        f"at {describe_layers(significant_layers)}" if len(significant_layers) else "at no layer"
    )
    if metric == "surprisal":
        first_score = Estimate.from_row(first)
        return (
            f"Surprisal goes from {first_score} bits a word at layer 0 to {last_score} at the last."
        )
    if metric == "log_likelihood_gain":
        return f"Surprisal is shown to improve the fit to reading times {where}."
    if metric == "effect":
        return (
            f"{first['subject']}, {first['criterion'].replace('_', ' ')}: the effect is shown "
            f"{where}. At the last it is {last_score} bits."
            f"{stricter_test_note(last_score, curve['significant'].iloc[-1])}"
        )
    is_all_pairs = first["subject"] == "all" and first["criterion"] == ""
    if metric == "accuracy" and is_all_pairs:
        return f"Accuracy on the pairs is shown to beat chance and the token count {where}."
    return None


def lens_curves(lens: pd.DataFrame) -> pd.DataFrame:
    """Selects the rows that are drawn.

    A suite's accuracy is drawn for all its predictions together, and its effect for each of them.
    """
    return lens[(lens["metric"] == "effect") | lens["criterion"].isin(["", "all"])]


def lens_sections(tables: Tables) -> Iterator[Section]:
    """Gives the section, if any run has the lens or shows its top tokens."""
    lens = tables["lens"]
    top_tokens = tables["lens_top"]
    section = Section("The logit lens", [_INTRODUCTION])
    for (model, run), rows in lens_curves(lens).groupby(["model", "run"], sort=False):
        section.blocks.append(_curves_figure(model, run, rows))
    for (model, run), rows in top_tokens.groupby(["model", "run"], sort=False):
        section.blocks.append(_top_tokens_figure(model, run, rows))
    if len(lens):
        columns = list(lens.columns.drop("items"))
        caption = f"By layer. {CORRECTION_NOTE}"
        section.blocks.append(Table.of_scores("lens", caption, lens, columns, folded=True))
    if len(top_tokens):
        caption = "The likeliest tokens"
        section.blocks.append(Table.of_scores("lens_top", caption, top_tokens, folded=True))
    if section.blocks:
        yield section


def _curves_figure(model: str, run: str, rows: pd.DataFrame) -> Figure:
    """Draws a panel for each subject and metric of one run."""
    # An effect has a line for each prediction. Every other metric has one line, the model's.
    criteria = rows["criterion"].str.replace("_", " ")
    rows = rows.assign(series=criteria.where(rows["metric"] == "effect", model))
    if rows["by_token_count"].notna().any():
        baseline = rows.assign(
            series="token count", value=rows["by_token_count"], ci_low=nan, ci_high=nan
        )
        rows = pd.concat([rows, baseline], ignore_index=True)

    legend = list(rows["series"].unique())
    panels = []
    for (subject, metric), curves in rows.groupby(["subject", "metric"], sort=False):
        panels.append(line_panel(subject, curves, legend, metric, y_title=LENS_AXIS_TITLES[metric]))
    caption = f"{model} in {run}, through the lens, with 95% intervals."
    return Figure(f"{run}_lens", caption, charts.panels(panels), (model,))


def _top_tokens_figure(model: str, run: str, rows: pd.DataFrame) -> Figure:
    """Draws the sentences of one run, a few words to a panel."""
    by_panel = rows.groupby(["sentence", rows["position"] // _WORDS_PER_PANEL])
    panels = [_top_tokens_panel(panel_rows) for _, panel_rows in by_panel]
    caption = f"{model}: each layer's likeliest token in the place of each word."
    return Figure(f"{run}_lens_top", caption, charts.panels(panels, columns=2), (model,))


def _top_tokens_panel(rows: pd.DataFrame) -> charts.Spec:
    """Draws a grid of layers by words. A cell shows the top token, and its tooltip all of them."""
    cells = rows.groupby(["position", "layer"], as_index=False).agg(
        word=("word", "first"),
        token=("token", "first"),
        probability=("probability", "first"),
        likeliest=("token", lambda tokens: ", ".join(repr(token) for token in tokens)),
    )
    # A token of white space alone would show as nothing.
    tokens = [token.strip() or repr(token) for token in cells["token"]]
    numbered_words = (cells["position"] + 1).astype(str) + " " + cells["word"]
    cells = cells.assign(token=tokens, word=numbered_words)

    width = 80 * cells["word"].nunique()
    fill = ramp("probability", 0, 1, BLUES, ("probability 0", "1"))
    return {
        "width": width,
        "height": 17 * cells["layer"].nunique(),
        "data": charts.data(cells, ["word", "layer", "token", "probability", "likeliest"]),
        "encoding": {
            "x": {
                "field": "word",
                "title": None,
                "sort": list(cells["word"].unique()),
                "axis": {"orient": "top", "labelAngle": 0, "labelLimit": 76},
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
                "encoding": {
                    "text": {"field": "token"},
                    "color": contrasting_colour("datum.probability > 0.55"),
                },
            },
        ],
        "usermeta": {"least": width + 40},
    }
