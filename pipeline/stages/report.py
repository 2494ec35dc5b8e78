"""Gathers the results that params name, and writes the report."""

import shutil
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.report.build import build_report
from pipeline.report.inputs import StudyResults
from pipeline.report.settings import ReportSettings
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run
from pipeline.store.folder import fresh
from pipeline.store.results import Results
from pipeline.store.written import prune, publish


def main(stage: Stage) -> None:
    models = {"sentence": stage.model_names(), "word": stage.param("words.models")}
    corpora = stage.param("corpora")
    probes = {
        (model, corpus, unit): layout.probes(model, corpus, unit)
        for corpus in corpora
        for unit, names in models.items()
        for model in names
    }
    groups = {
        "similarity": corpora,
        "finetune": stage.param("finetune"),
        "surprisal": stage.param("surprisal"),
    }
    others = {
        kind: {name: layout.results(kind, name) for name in names} for kind, names in groups.items()
    }
    prune(
        layout.RESULTS,
        [*probes.values(), *(path for kind in others.values() for path in kind.values())],
    )

    similarity, finetune, surprisal = (
        {name: Results(path) for name, path in kind.items()} for kind in others.values()
    )
    study = StudyResults(
        {key: Results(path) for key, path in probes.items()},
        similarity,
        finetune,
        surprisal,
        {
            name: (entry["series"], entry["step"])
            for name, entry in stage.param("models").items()
            if entry.get("series")
        },
    )
    with TemporaryDirectory() as finished:
        build_report(study, stage.settings(ReportSettings, "report"), Path(finished))
        _show_to_dvc(Path(finished))
        for path in sorted(Path(finished).iterdir()):
            if path.is_dir():
                publish(path, layout.REPORTS / path.name)
            else:
                shutil.copyfile(path, fresh(layout.REPORTS / path.name))
    print(f"The report is {layout.REPORTS / 'index.html'}")


def _show_to_dvc(report: Path) -> None:
    """DVC is kept blind to users' files here, so a new kind of table or figure must be listed."""
    listing = layout.REPORTS / ".dvcignore"
    if not listing.exists():
        return
    rules = listing.read_text(encoding="utf-8").splitlines()
    names = sorted(f"!/{path.relative_to(report).as_posix()}" for path in report.glob("*/*"))
    if hidden := [name for name in names if not any(fnmatchcase(name, rule) for rule in rules)]:
        listing.write_text("\n".join([*rules, *hidden, ""]), encoding="utf-8", newline="\n")
        print(f"Added {len(hidden)} new files of the report to {listing}. Commit it.")


if __name__ == "__main__":
    run("report", main)
