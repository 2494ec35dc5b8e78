"""The report's place in a study, beside the users' own tables and figures."""

import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from pipeline.store.folder import fresh
from pipeline.store.written import publish

REPORTS = Path("reports")
REPORT_OUTPUTS = [
    REPORTS / name for name in ("index.html", "tables", "figures", "curves.csv", "metrics.json")
]


def paper_files(name: str) -> list[Path]:
    return [REPORTS / "paper" / f"{name}.{suffix}" for suffix in ("pdf", "svg", "tex")]


def publish_report(finished: Path) -> None:
    show_to_dvc(finished)
    for output in REPORT_OUTPUTS:
        if (finished / output.name).is_dir():
            publish(finished / output.name, output)
        else:
            shutil.copyfile(finished / output.name, fresh(output))


def show_to_dvc(report: Path) -> None:
    """DVC is kept blind to users' files here, so a new kind of table or figure must be listed."""
    listing = REPORTS / ".dvcignore"
    if not listing.exists():
        return
    rules = listing.read_text(encoding="utf-8").splitlines()
    names = sorted(f"!/{path.relative_to(report).as_posix()}" for path in report.glob("*/*"))
    if hidden := [name for name in names if not any(fnmatchcase(name, rule) for rule in rules)]:
        listing.write_text("\n".join([*rules, *hidden, ""]), encoding="utf-8", newline="\n")
        print(f"Added {len(hidden)} new files of the report to {listing}. Commit it.")
