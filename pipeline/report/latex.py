"""Writes a table of the report as LaTeX. Users' text is escaped, so it never runs as a command."""

import re
from functools import lru_cache

from pipeline.report.table import Heading, Table
from pipeline.store.conversation import LINE_START, MARK, speaker_of

_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"{\ttfamily\char34}",
        "`": r"\`{}",
        "±": r"$\pm$",
        "−": "$-$",
        "²": "$^2$",
        "ρ": r"$\rho$",
        "†": r"$\dagger$",
        # A passage may be cut within the line that opens a turn.
        MARK: "",
        "⟦": "{[}",
        "⟧": "]",
        "₁": "$_1$",
        "₂": "$_2$",
        # After a row's closing \\, these would be read as its options.
        "[": "{[}",
        "*": "{*}",
    }
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
    | {character: f"\\{character}" for character in "&%$#_{}"}
)
_LONG_TABLE_ROWS = 45


@lru_cache(maxsize=4096)  # Most cells of a long table repeat a few names.
def escape_latex(text: str) -> str:
    """Writes text so that LaTeX prints it as it is, with a slash between a conversation's turns."""

    def speaker(line: re.Match[str]) -> str:
        return f"{' / ' if line.start() else ''}{speaker_of(line)} "

    return LINE_START.sub(speaker, text).translate(_ESCAPES)


def tabular(table: Table) -> str:
    """Writes the table with verdicts in bold. It needs booktabs, and longtable if it is long."""
    environment = "longtable" if len(table.cells) > _LONG_TABLE_ROWS else "tabular"
    alignment = "l" * len(table.cells.columns)
    lines = [rf"\begin{{{environment}}}{{{alignment}}}", r"\toprule"]
    for headings in table.header():
        lines.append(" & ".join(_heading(heading) for heading in headings) + r" \\")
    lines.append(r"\midrule")
    for row in table.rows():
        cells = [bold(text) if verdict else escape_latex(text) for text, verdict in row.cells]
        lines.append(" & ".join(cells) + r" \\")
    lines += [r"\bottomrule", rf"\end{{{environment}}}"]
    return "\n".join(lines) + "\n"


def bold(text: str) -> str:
    """Escapes text, and sets it in bold."""
    return rf"\textbf{{{escape_latex(text)}}}"


def _heading(heading: Heading) -> str:
    title = escape_latex(heading.title)
    return rf"\multicolumn{{{heading.span}}}{{c}}{{{title}}}" if heading.span > 1 else title
