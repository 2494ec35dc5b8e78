"""The stage that compares every layer of every model on one corpus."""

from pipeline.analyses.similarity.compute.table import write_similarity
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import similarity_folder
from pipeline.runtime.stage import Stage, run
from pipeline.tasks.stored import labels_folder, natural_rows
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import dump_folder


def main(stage: Stage, corpus: str) -> None:
    """Compares the dumps of sentences, and those of words if `similarity.words` asks for it."""
    settings = stage.settings(SimilaritySettings, "similarity")
    comparisons = []
    for unit, models in stage.models_by_unit().items():
        if not models or not settings.measures:
            continue
        if unit == "word" and not settings.words:
            continue
        candidates = natural_rows(labels_folder(corpus, unit))
        if not len(candidates):
            continue
        # Imported here, so that a study that compares nothing needs no torch.
        from pipeline.analyses.similarity.compute.dumps import DumpComparison

        dumps = {name: Dump(dump_folder(name, corpus, unit).resolve()) for name in sorted(models)}
        comparisons.append(DumpComparison(dumps, candidates, settings, stage.cache))

    # Shards go into the cache as single values, so they must be of this runtime.
    digests = [comparison.digests for comparison in comparisons]
    hold = stage.hold(digests, stage.runtime.rounding())
    write_similarity(similarity_folder(corpus), comparisons, settings, stage.runtime, hold)


if __name__ == "__main__":
    run("similarity", main)
