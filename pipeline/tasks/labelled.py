"""Tasks whose labels come with the corpus."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pipeline.corpora.sentence import PAIR_SEPARATOR
from pipeline.corpora.stored import CorpusInfo
from pipeline.stats.splitting.near_duplicates import letters_of, representatives
from pipeline.stats.splitting.partition import Partition, partition
from pipeline.stats.splitting.splits import seeded_rank
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Example, Task


def labelled_task(
    name: str, given: Iterable[Example], kind: str, settings: TaskSettings, corpus: CorpusInfo
) -> Task:
    """Splits the examples of one label, and caps them.

    The cap ignores labels and made splits, so that relabelling selects the same sentences and
    nothing is embedded again. SentEval's files keep their class shares.

    Args:
        name: The label's.
        given: The examples, with the document as the group and the file's split, if any.
        kind: classification or regression.
        settings: They hold the cap and the seed.
        corpus: Where the examples are from.
    """
    rows = sorted(given, key=lambda row: (seeded_rank(row.text, settings.seed), row))
    senteval = "senteval" in corpus.formats
    # All rows are split, so that the cap moves none: fine-tuning may have another.
    made = _partition(rows, kind, settings.seed, bool(corpus.second_text_column))
    kept = _capped(rows, settings.cap if senteval else settings.own_cap, settings.seed, senteval)
    examples = (
        rows[number]._replace(group=made.groups[number], split=made.splits[number])
        for number in kept
    )
    task = Task(name, Spool(Example, examples), kind, made_splits=made.made)
    if len(kept) < len(rows):
        task.notes.append(
            f"{len(kept):,} of {len(rows):,} examples are used (`tasks.max_examples`)."
        )
    if not corpus.test_only:
        task.notes += made.notes
        task.split_notes += made.split_notes
        task.warnings += made.warnings
    return task


def _capped(rows: list[Example], cap: int | None, seed: int, by_class: bool) -> Sequence[int]:
    """The numbers of the rows that are kept. Each given split keeps its share."""
    if not cap or len(rows) <= cap:
        return range(len(rows))
    cells: dict[tuple[str, str], list[int]] = defaultdict(list)
    for number, row in enumerate(rows):
        cells[row.split, row.label if by_class else ""].append(number)
    progress = [
        ((index + 0.5) / len(cell), seeded_rank(key, seed), number)
        for key, cell in cells.items()
        for index, number in enumerate(cell)
    ]
    return [number for *_, number in sorted(progress)[:cap]]


def _partition(rows: list[Example], kind: str, seed: int, paired: bool) -> Partition:
    texts = [row.text for row in rows]
    documents = [row.group or None for row in rows]
    if paired:
        halves = [text.split(PAIR_SEPARATOR) for text in texts]
        # A pair and its mirror image are near-duplicates.
        texts = [PAIR_SEPARATOR.join(sorted(pair, key=letters_of)) for pair in halves]
        # A premise has several hypotheses, and must not be met again in test.
        premises = representatives(first for first, _ in halves)
        documents = [
            document or premises.get(first, first)
            for document, (first, _) in zip(documents, halves, strict=True)
        ]
    given = [row.split or None for row in rows]
    strata = [row.label if kind == "classification" else "" for row in rows]
    return partition(texts, documents, given, strata, seed)
