"""Tasks whose labels come with the corpus."""

from collections import defaultdict
from collections.abc import Iterable

from pipeline.corpora.stored import CorpusInfo
from pipeline.evaluation.partition import Partition, partition
from pipeline.evaluation.splits import seeded_rank
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Example, Task


def labelled_task(
    name: str, given: Iterable[Example], kind: str, settings: TaskSettings, corpus: CorpusInfo
) -> Task:
    """`given` holds the document, if any, as the group, and the split that the file gave, if any.

    The cap ignores labels, so that relabelling selects the same sentences and nothing is embedded
    again. SentEval's files keep their class shares.
    """
    rows = sorted(given, key=lambda row: (seeded_rank(row.text, settings.seed), row))
    senteval = "senteval" in corpus.formats
    cap, total = settings.cap if senteval else settings.own_cap, len(rows)
    if settings.splits == "stable":
        # Before the cap, which then moves no row: fine-tuning may have another.
        rows, made = _placed(rows, kind, settings)
        rows = _capped(rows, cap, settings.seed, senteval)
    else:
        rows, made = _placed(_capped(rows, cap, settings.seed, senteval), kind, settings)
    task = Task(name, Spool(Example, rows), kind, given_test=made.given_test)
    if len(rows) < total:
        task.notes.append(f"{len(rows):,} of {total:,} examples are used (`tasks.max_examples`).")
    if not corpus.test_only:
        task.split_notes += made.notes
        task.warnings += made.warnings
    return task


def _capped(rows: list[Example], cap: int | None, seed: int, by_class: bool) -> list[Example]:
    if not cap or len(rows) <= cap:
        return rows
    cells: dict[tuple[str, str], list[Example]] = defaultdict(list)
    for row in rows:
        cells[row.split, row.label if by_class else ""].append(row)
    progress = [
        ((index + 0.5) / len(cell), seeded_rank(key, seed), row)
        for key, cell in cells.items()
        for index, row in enumerate(cell)
    ]
    return [row for *_, row in sorted(progress)[:cap]]


def _placed(
    rows: list[Example], kind: str, settings: TaskSettings
) -> tuple[list[Example], Partition]:
    made = partition(
        [row.text for row in rows],
        [row.group or None for row in rows],
        [row.split or None for row in rows],
        [row.label if kind == "classification" else "" for row in rows],
        settings.seed,
        settings.splits == "stable",
    )
    places = zip(rows, made.groups, made.splits, strict=True)
    return [row._replace(group=group, split=split) for row, group, split in places], made
