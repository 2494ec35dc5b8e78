"""The `treebank` study, which has every check. It takes hours."""

from collections.abc import Iterator

from benchmarks.measure import Row
from benchmarks.release import NAME, both_studies, require_same_results
from benchmarks.turns import in_turns


def rows() -> Iterator[Row]:
    with both_studies("treebank") as sides:
        ours, theirs = in_turns(*sides)
        require_same_results(*sides)
    yield Row("The `treebank` study", NAME, ours.sum(), theirs.sum(), 2)
    for work, stage in (("word and structural", "probe_words"), ("sentence", "probe")):
        yield Row(f"Its {work} probes", NAME, ours[stage], theirs[stage], None)
