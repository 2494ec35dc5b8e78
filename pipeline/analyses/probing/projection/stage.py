"""Projects every model's test vectors of one corpus, for the report."""

from pipeline.analyses.probing.projection.writing import write_projections
from pipeline.runtime.stage import Stage, run


def main(stage: Stage, corpus: str) -> None:
    write_projections(corpus, stage.models_by_unit())


if __name__ == "__main__":
    run("project", main)
