"""Splits and caps a task whose labels come with the corpus."""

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
    name: str, examples: Iterable[Example], kind: str, settings: TaskSettings, corpus: CorpusInfo
) -> Task:
    """Make the task of one label: give every example a group and a split, then apply the cap.

    The cap ignores the labels and the splits that are made here. So relabelling selects the same
    sentences, and nothing is embedded again. Only SentEval's files keep their class shares.

    Args:
        name: The name of the label.
        examples: Each has its document as the group, and the split that its file gives, if any.
        kind: "classification" or "regression".
        settings: They give the cap and the seed.
        corpus: Where the examples are from.
    """
    rows = sorted(examples, key=lambda row: (seeded_rank(row.text, settings.seed), row))
    # The splits are made before the cap. Fine-tuning may have another cap, and must hold out the
    # same rows.
    division = _partition(rows, kind, settings.seed, paired=bool(corpus.second_text_column))

    is_senteval = "senteval" in corpus.formats
    cap = settings.cap if is_senteval else settings.cap_on_user_labels
    selection = _indices_within_cap(rows, cap, settings.seed, by_class=is_senteval)
    selected_examples = (
        rows[index]._replace(group=division.groups[index], split=division.splits[index])
        for index in selection
    )

    task = Task(name, Spool(Example, selected_examples), kind, made_splits=division.made)
    if len(selection) < len(rows):
        task.notes.append(
            f"{len(selection):,} of {len(rows):,} examples are used (`tasks.max_examples`)."
        )
    if not corpus.test_only:
        task.notes += division.notes
        task.split_notes += division.split_notes
        task.warnings += division.warnings
    return task


def _indices_within_cap(
    rows: list[Example], cap: int | None, seed: int, by_class: bool
) -> Sequence[int]:
    """Select up to `cap` rows, so that each split that the corpus gives keeps its share.

    With `by_class`, each class within a split keeps its share too.
    """
    if not cap or len(rows) <= cap:
        return range(len(rows))
    cells: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        label = row.label if by_class else ""
        cells[row.split, label].append(index)

    # Sorting by the share of its cell that lies before a row takes from all cells in proportion.
    ranking = []
    for key, cell in cells.items():
        tie_break = seeded_rank(key, seed)
        for position, index in enumerate(cell):
            share_before = (position + 0.5) / len(cell)
            ranking.append((share_before, tie_break, index))
    ranking.sort()
    return [index for _, _, index in ranking[:cap]]


def _partition(rows: list[Example], kind: str, seed: int, paired: bool) -> Partition:
    """Group the rows that belong together, and make the splits that the corpus lacks."""
    texts = [row.text for row in rows]
    documents = [row.group or None for row in rows]
    if paired:
        pairs = [text.split(PAIR_SEPARATOR) for text in texts]
        # With its halves sorted, a pair is a near-duplicate of its mirror image.
        texts = [PAIR_SEPARATOR.join(sorted(pair, key=letters_of)) for pair in pairs]
        # A premise has several hypotheses. It serves as their document, so that a premise from
        # train is not met again in test.
        representative_of = representatives(premise for premise, _ in pairs)
        for index, (premise, _) in enumerate(pairs):
            if not documents[index]:
                documents[index] = representative_of.get(premise, premise)
    given_splits = [row.split or None for row in rows]
    strata = [row.label if kind == "classification" else "" for row in rows]
    return partition(texts, documents, given_splits, strata, seed)
