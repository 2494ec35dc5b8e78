"""Gathers the results that params name, and writes the report."""

from pipeline.report.build import build_report
from pipeline.report.inputs import StudyResults
from pipeline.report.settings import ReportSettings
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run
from pipeline.store.results import Results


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
    layout.prune(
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
    build_report(study, stage.settings(ReportSettings, "report"), layout.REPORTS)
    print(f"The report is {layout.REPORTS / 'index.html'}")


if __name__ == "__main__":
    run("report", main)
