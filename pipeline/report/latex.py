"""Tables as LaTeX. Users' text stays text."""

from pipeline.report.table import Table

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


def escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def tabular(table: Table) -> str:
    """Needs the booktabs package, and longtable when it is long."""
    header = [
        " & ".join(
            rf"\multicolumn{{{span}}}{{c}}{{{escaped(title)}}}" if span > 1 else escaped(title)
            for title, span in level
        )
        for level in table.header()
    ]
    body = [
        " & ".join(
            rf"\textbf{{{escaped(text)}}}" if sign else escaped(text) for text, sign in cells
        )
        for _, cells in table.rows()
    ]
    environment = "longtable" if len(body) > _LONG_TABLE_ROWS else "tabular"
    lines = [
        rf"\begin{{{environment}}}{{{'l' * table.cells.shape[1]}}}",
        r"\toprule",
        *(rf"{row} \\" for row in header),
        r"\midrule",
        *(rf"{row} \\" for row in body),
        r"\bottomrule",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
