"""Any further kind of probe, against the one that it is compared with."""

from collections.abc import Iterator

from pipeline.analyses.probing.study import added_probes
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.lines import difference_panel
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


def kinds_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    tests = tables["comparisons"].query("scope == 'layer'")
    for probe in added_probes(study).values():
        own = tests[tests["comparison"] == probe.kind]
        # The MLP has a section of its own, after the paper.
        if probe.kind == "mlp" or own.empty:
            continue
        section = Section(f"The {probe.title}", [probe.description])
        for (corpus, unit, model, pooling), part in own.groupby(
            ["corpus", "unit", "model_a", "pooling_a"], sort=False
        ):
            specs = [
                difference_panel(task, rows, "difference in")
                for task, rows in part.groupby("task", sort=False)
            ]
            caption = (
                f"{model} ({pooling}) on {corpus}: the {probe.title}'s score less the "
                f"{probe.compared_with} probe's, with paired 95% intervals."
            )
            name = f"{corpus}_{unit}_{model}_{pooling}_{probe.kind}_paired"
            section.blocks.append(Figure(name, caption, charts.panels(specs), (model,)))
        yield section
