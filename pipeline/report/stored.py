"""Where the report's files lie in a study."""

from pathlib import Path

from pipeline.store.layout import GENERATED, TABLES

PAGE = Path("reports/index.html")
CURVES = Path("reports/curves.csv")
METRICS = Path("reports/metrics.json")
REPORT_FILES = (PAGE, CURVES, METRICS)

SHOWN_TABLES = TABLES / "shown"
"""Each table as the page shows it. The whole tables lie in the folder above."""
FIGURES = GENERATED / "figures"
PAPER = GENERATED / "paper"


def paper_files(name: str) -> list[Path]:
    """Names the three files of one entry under `report.paper`."""
    return [PAPER / f"{name}.{suffix}" for suffix in ("pdf", "svg", "tex")]
