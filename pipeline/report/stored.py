"""The report's place in a study."""

from pathlib import Path

from pipeline.store.layout import GENERATED

PAGE = Path("reports/index.html")
CURVES = Path("reports/curves.csv")
METRICS = Path("reports/metrics.json")
REPORT_FILES = (PAGE, CURVES, METRICS)

FIGURES = GENERATED / "figures"
PAPER = GENERATED / "paper"


def paper_files(name: str) -> list[Path]:
    return [PAPER / f"{name}.{suffix}" for suffix in ("pdf", "svg", "tex")]
