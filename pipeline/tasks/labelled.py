"""Tasks whose labels come with the corpus."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pipeline.corpora.splits import complete_splits, join_groups, seeded_rank
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Example, Task

_MIN_DOCUMENTS = 10


def splitting_groups(texts: Sequence[str], documents: Sequence[str | None]) -> list[str]:
    """Duplicates always stay together, and documents where enough of them remain apart."""
    keys = [" ".join(text.casefold().split()) for text in texts]
    joined = join_groups(keys, documents)
    return joined if len(set(joined)) >= _MIN_DOCUMENTS else keys


def labelled_task(
    name: str, given: Iterable[Example], kind: str, settings: TaskSettings, keep_class_shares: bool
) -> Task:
    """`given` holds the document, if any, as the group, and the split that the file gave, if any.

    The cap ignores labels unless `keep_class_shares`, so that relabelling selects the same
    sentences and nothing is embedded again.
    """
    notes = []
    cap = settings.max_examples
    rows = sorted(given, key=lambda row: (seeded_rank(row.text, settings.seed), row))
    if cap and len(rows) > cap:
        notes.append(f"{cap:,} of {len(rows):,} examples are used (`tasks.max_examples`).")
        cells: dict[tuple[str, str], list[Example]] = defaultdict(list)
        for row in rows:
            cells[row.split, row.label if keep_class_shares else ""].append(row)
        progress = [
            ((index + 0.5) / len(cell), seeded_rank(key, settings.seed), row)
            for key, cell in cells.items()
            for index, row in enumerate(cell)
        ]
        rows = [row for *_, row in sorted(progress)[:cap]]
    groups = splitting_groups([row.text for row in rows], [row.group or None for row in rows])
    strata = [row.label if kind == "classification" else "" for row in rows]
    splits, note = complete_splits(
        [row.split or None for row in rows], groups, strata, settings.seed
    )
    examples = (
        Example(row.text, row.label, group, split)
        for row, group, split in zip(rows, groups, splits, strict=True)
    )
    return Task(name, Spool(Example, examples), kind, [*notes, note] if note else notes)
