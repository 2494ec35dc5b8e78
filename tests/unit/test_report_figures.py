"""Charts keep the ticks, scales and labels that a reader needs to compare them."""

import re

import pandas as pd

from pipeline.analyses.probing.presentation.heatmaps import overview_panel
from pipeline.report.export import draw_svg
from pipeline.report.paper.sheet import LineStyle, draw_sheet


def test_the_overview_labels_layer_0_whatever_its_width():
    cells = pd.DataFrame({"task": "Tense", "layer": range(25), "reach": 0.5, "chosen": False})
    panel = overview_panel("a", cells.assign(said="", floor=""))
    # At the even ones of these widths, rounding puts the first cell just left of the axis.
    for width in range(218, 225):
        svg = draw_svg(panel | {"width": width})
        assert 'opacity="1">0</text>' in svg, width


def test_a_legend_of_several_lines_stands_in_columns():
    names = ["whole state", "probe's direction", "difference of means", "DAS", "control", "random"]
    panel = {"title": "", "height": 20, "mark": "point", "data": {"values": []}, "encoding": {}}
    svg = draw_sheet([panel], [LineStyle(name, "black", [1, 0]) for name in names], 218, 80)
    starts = re.findall(r'<text x="([\d.]+)" [^>]*text-anchor="start"', svg)
    assert starts == starts[:2] * 3
