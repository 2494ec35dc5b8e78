"""`layerscope answers`: writes a model's answers as CSV, with an id for each."""

import sys
from pathlib import Path

from pipeline.analyses.steering.notebook.study import SteeringStudy
from pipeline.commands.own_outputs import write_output
from pipeline.report.export import csv_text, svg_text


def export_answers(name: str | None, output: Path | None) -> None:
    """Writes the answers of an entry under `generate` or `steer`, to a file or the screen."""
    table = SteeringStudy(Path()).answers(name)
    # A model may write control characters, which other programs would trip over.
    table["answer"] = table["answer"].str.replace(r"\r\n?", "\n", regex=True).map(svg_text)
    content = csv_text(table).encode()
    if output is None:
        sys.stdout.buffer.write(content)
        return
    write_output(output, content)
    advice = " Keep the column `id` beside your labels." if "id" in table else ""
    print(f"Wrote {len(table):,} answers to {output}.{advice}")
