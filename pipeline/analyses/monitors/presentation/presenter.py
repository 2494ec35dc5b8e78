"""The entry point through which the report shows monitors."""

from collections.abc import Iterable

from pipeline.analyses.monitors.presentation.findings import monitor_findings
from pipeline.analyses.monitors.presentation.section import monitor_sections
from pipeline.analyses.probing.presentation.privacy import with_nameable_classes
from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.report.blocks import Finding, Section
from pipeline.report.glossary import Term
from pipeline.report.presenter import Presenter
from pipeline.stats.thresholds import HELD_OUT, percent
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_TERMS = (
    Term("Recall", "[Rr]ecall", "The share of the positive texts that a monitor flags."),
    Term("False positives", "false positives", "The share of the negative texts that it flags."),
    Term(
        "ROC curve",
        "ROC curve",
        "The recall against the false positives, as the threshold goes from high to low.",
    ),
)


class MonitorPresenter(Presenter):
    """Shows what probes of two classes catch, and where token probes fire."""

    files = {
        "operating_points": "The recall and the false positives of each probe of two classes.",
        "roc": "The ROC curves of those probes.",
    }
    terms = _TERMS

    def for_private_study(self, study: StudyResults, tables: Tables) -> Tables:
        points = tables["operating_points"]
        nameable = with_nameable_classes(study, points.rename(columns={"trained_on": "corpus"}))
        return {"operating_points": points.loc[nameable.index]} | self.without_examples(tables)

    def without_examples(self, tables: Tables) -> Tables:
        return {"transcripts": tables["transcripts"][:0]}

    def findings(self, study: StudyResults, tables: Tables) -> Iterable[Finding]:
        return monitor_findings(study, tables["operating_points"])

    def sections(self, study: StudyResults, tables: Tables) -> Iterable[Section]:
        return monitor_sections(study, tables)

    def methods(self, study: StudyResults, tables: Tables, draws: int) -> Iterable[str]:
        points = tables["operating_points"]
        if points.empty:
            return
        rate = percent(points["fpr"].iloc[0])
        text = (
            f"For each probe of two classes, a threshold was set for {rate} false positives on "
            "held-out negatives: those of dev, or where dev is small, the cross-validated scores "
            "of train and dev."
        )
        probed = study[PROBE_RESULTS].values()
        has_folds = any(task.folds for results in probed for task in results.manifest.tasks)
        if has_folds:
            text += " Each fold had its own."
        ordinary = sorted(set(points["threshold_from"]) - {HELD_OUT})
        if ordinary:
            text += (
                f" Another was set on the ordinary texts of {' or '.join(ordinary)}. The findings "
                "quote that one, and the probe is saved with it."
            )
        if ordinary and has_folds:
            text += " With folds, it was tested on the first fold alone."
        yield (
            f"{text} The intervals of recall and false positives draw the threshold too, by the "
            "Bayesian bootstrap (Rubin 1981) with an exponential tail above the highest negative."
        )


PRESENTER = MonitorPresenter()
