"""Tests other corpora's probes on one corpus, or sets their thresholds on it if it is ordinary."""

from pipeline.analyses.transfer.compute.calibrating import OrdinaryCorpus
from pipeline.analyses.transfer.compute.tested_corpus import TestedCorpus
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.analyses.transfer.stored import transfer_folder
from pipeline.runtime.stage import Stage, run


def main(stage: Stage, corpus: str) -> None:
    """Compute and store the results of the entry `transfer.<corpus>`."""
    settings = stage.settings(TransferSettings, f"transfer.{corpus}")
    models_by_unit = stage.models_by_unit()
    corpora = stage.param("corpora")
    tested: TestedCorpus | OrdinaryCorpus = TestedCorpus(corpus, settings)
    if corpora[corpus].get("ordinary"):
        tested = OrdinaryCorpus(corpus, settings)
    for name, entry in corpora.items():
        if name == corpus or entry.get("test_only") or entry.get("ordinary"):
            continue
        if name in settings.trained_on or "all" in settings.trained_on:
            tested.test_probes_of(name, models_by_unit)
    tested.write(transfer_folder(corpus))


if __name__ == "__main__":
    run("transfer", main)
