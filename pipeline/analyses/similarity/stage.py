"""The stage that compares every layer of every model on one corpus."""

from pipeline.analyses.similarity.compute.table import Comparison, write_similarity
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import similarity_folder
from pipeline.runtime.stage import Stage, run
from pipeline.runtime.user_code import watch_user_code
from pipeline.tasks.stored import labels_folder, natural_rows
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import dump_folder


def main(stage: Stage, corpus: str) -> None:
    """Compares the dumps of sentences, and those of words if `similarity.words` asks for it."""
    settings = stage.settings(SimilaritySettings, "similarity")
    watch_user_code(stage, "similarity", settings.measures)
    comparisons: list[Comparison] = []
    digests = []
    for unit, models in stage.models_by_unit().items():
        if not models or not settings.measures:
            continue
        if unit == "word" and not settings.words:
            continue
        candidates = natural_rows(labels_folder(corpus, unit))
        if not len(candidates):
            continue
        # It is imported here so that a study which compares nothing needs no torch.
        from pipeline.analyses.similarity.compute.dumps import DumpComparison

        dumps = {name: Dump(dump_folder(name, corpus, unit).resolve()) for name in sorted(models)}
        comparison = DumpComparison(dumps, candidates, settings, stage.cache)
        comparisons.append(comparison)
        digests.append(comparison.digests)

    # The values in the shards go into the cache, whose keys name the runtime. So a run may resume
    # only from shards that were rounded in the same way.
    hold = stage.hold(digests, stage.runtime.rounding())
    write_similarity(similarity_folder(corpus), comparisons, settings, stage.runtime, hold)


if __name__ == "__main__":
    run("similarity", main)
