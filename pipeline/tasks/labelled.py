"""Tasks whose labels come with the corpus."""

from collections import defaultdict
from collections.abc import Iterable

from pipeline.evaluation.splits import complete_splits, seeded_rank, splitting_groups
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Example, Task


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
        row._replace(group=group, split=split)
        for row, group, split in zip(rows, groups, splits, strict=True)
    )
    return Task(name, Spool(Example, examples), kind, [*notes, note] if note else notes)
