"""Compares every layer of every model on one corpus."""

from pipeline.analyses.similarity.compute.table import write_similarity
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import similarity_folder
from pipeline.runtime.stage import Stage, run
from pipeline.tasks.stored import labels_folder, natural_rows
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import dump_folder


def main(stage: Stage, corpus: str) -> None:
    settings, models = stage.settings(SimilaritySettings, "similarity"), stage.models_by_unit()
    comparisons = []
    for unit, names in models.items():
        asked = names and settings.measures and (unit == "sentence" or settings.words)
        if asked and len(natural := natural_rows(labels_folder(corpus, unit))):
            from pipeline.analyses.similarity.compute.dumps import DumpComparison

            dumps = {
                name: Dump(dump_folder(name, corpus, unit).resolve()) for name in sorted(names)
            }
            comparisons.append(DumpComparison(dumps, natural, settings, stage.cache))
    scratch = stage.scratch()
    write_similarity(similarity_folder(corpus), comparisons, settings, stage.runtime, scratch)


if __name__ == "__main__":
    run("similarity", main)
