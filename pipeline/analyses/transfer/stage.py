"""Tests other corpora's probes on one corpus."""

from pipeline.analyses.transfer.compute.applying import TestedCorpus
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.analyses.transfer.stored import transfer_folder
from pipeline.runtime.stage import Stage, run


def main(stage: Stage, corpus: str) -> None:
    settings = stage.settings(TransferSettings, f"transfer.{corpus}")
    models, corpora = stage.models_by_unit(), stage.param("corpora")
    tested = TestedCorpus(corpus, settings)
    for name, entry in corpora.items():
        trains = name != corpus and not entry.get("test_only")
        if trains and {name, "all"} & {*settings.trained_on}:
            tested.test(name, models)
    tested.write(transfer_folder(corpus))


if __name__ == "__main__":
    run("transfer", main)
