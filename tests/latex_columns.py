"""Reads a table's LaTeX back as plain text, however it is wrapped and divided into parts."""

import re

_LAYOUT = re.compile(r"\\raggedright |\\allowbreak\{\}|\\textbf|(?<!\\)[{}$]")
_SYMBOLS = {
    "$-$": "−",
    r"$\pm$": "±",
    "$^2$": "²",
    r"$\rho$": "ρ",
    r"\textless{}": "<",
    r"\textgreater{}": ">",
    r"{\ttfamily\char34}": '"',
    r"\textvisiblespace{}": "▁",
    "~": " ",
}


def latex_columns(latex):
    """Gives the set of columns. Each is a tuple of its lowest title and its cells."""
    columns = set()
    for header, body in re.findall(r"\\toprule\n(.*?)\\midrule\n(.*?)\\bottomrule", latex, re.S):
        lines = [header.splitlines()[-1], *body.removeprefix("\\endhead\n").splitlines()]
        columns.update(zip(*map(_cells, lines), strict=True))
    # Rows are numbered where their names are too wide to repeat in each part.
    return {column for column in columns if column[0] != "Row"}


def _cells(line):
    line = re.sub(r" (\\\\|\\tabularnewline)$", "", line)
    for command, symbol in _SYMBOLS.items():
        line = line.replace(command, symbol)
    cells = _LAYOUT.sub("", line).split(" & ")
    return [re.sub(r"\\([&%$#_{}])", r"\1", cell) for cell in cells]
