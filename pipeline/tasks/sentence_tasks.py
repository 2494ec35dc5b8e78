"""All sentence-level tasks of a corpus."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

from pipeline.corpora.formats.senteval import ALTERED_LABELS
from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError, suggest
from pipeline.runtime.forking import can_fork, forked
from pipeline.stats.splitting.vetting import Unsupported
from pipeline.store.conversation import is_conversation
from pipeline.tasks.arrivals import Arrivals
from pipeline.tasks.labelled import labelled_task
from pipeline.tasks.names import SENTEVAL_TASKS
from pipeline.tasks.profile import profile_tasks
from pipeline.tasks.registry import BUILDERS
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.targets import TargetWords
from pipeline.tasks.task import Example, Task, TaskSet
from pipeline.tasks.treebank import Treebank

_SAMPLED = 200
# Sentences enough to build the tasks side by side.
_WORTH_A_FORK = 2000
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han, in a run longer than a word.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff]{16}|[\u3040-\u30ff\u3400-\u9fff]{6}")


def sentence_tasks(
    sentences: Iterable[Sentence], corpus: CorpusInfo, settings: TaskSettings, workers: int = 1
) -> TaskSet:
    """A labelled corpus gives a task a label; any other gives the built ones and the profile."""
    if settings.build == ("none",) and "none" not in corpus.labels:
        return TaskSet()
    if not corpus.labels:
        if corpus.target_columns or corpus.second_text_column:
            raise InputError("A target or a second text needs a label. See `label_columns`.")
        sentences = map(_no_conversation, sentences)
        return _built(
            Treebank(_segmented(sentences, settings), settings), corpus.test_only, workers
        )
    words, arrivals = TargetWords(), Arrivals()
    rows: dict[str, Spool[Example]] = defaultdict(lambda: Spool(Example))
    for sentence in sentences:
        words.add(sentence)
        arrivals.add(sentence.whole_text)
        group = sentence.document or ""
        place = (group, sentence.split or "", tuple((a, b) for a, b in sentence.targets))
        known = tuple(sentence.labels.get(name, "") for name in corpus.covariates)
        for name, label in sentence.labels.items():
            altered = ALTERED_LABELS.get(name) == label
            rows[name].append(Example(sentence.whole_text, label, *place, altered, known))
    senteval = "senteval" in corpus.formats
    regression, classification = corpus.regression, corpus.classification
    for name in chain(regression, classification):
        if name not in rows:
            raise InputError(f"The corpus has no label '{name}'. {suggest(name, rows)}")
    found = TaskSet(
        sentences=words.sentences, every_word=False, test_only=corpus.test_only, arrivals=arrivals
    )
    for name in _chosen(settings, sorted(corpus.labels, key=_paper_order)):
        values = (row.label for row in rows[name])
        numeric = not senteval and is_regression(name, values, regression, classification)
        kind = "regression" if numeric else "classification"
        task = labelled_task(name, map(words.in_words, rows.pop(name)), kind, settings, corpus)
        found.add(replace(task, covariates=corpus.covariates))
    if not found.tasks:
        reasons = " ".join(f"'{name}': {reason}." for name, reason in found.skipped.items())
        reasons = reasons or f"`tasks.build` names none of them: {', '.join(corpus.labels)}."
        raise InputError(f"No label of the corpus can be probed. {reasons}")
    return found


def _no_conversation(sentence: Sentence) -> Sentence:
    if is_conversation(sentence.text):
        raise InputError("Tasks are not built from conversations, so these need a label.")
    return sentence


def _segmented(sentences: Iterable[Sentence], settings: TaskSettings) -> Iterator[Sentence]:
    """Built tasks count words, so text that has no spaces between them is refused."""
    stream = iter(sentences)
    head = list(islice(stream, _SAMPLED))
    unspaced = [s for s in head if len(s.words) < settings.min_words and _UNSPACED.search(s.text)]
    if len(unspaced) > len(head) / 2:
        raise InputError(
            f"The text has no spaces between its words, as in {unspaced[0].text[:30]!r}, and the "
            "built tasks need words. Segment it first, or give it labels of your own."
        )
    return chain(head, stream)


def _paper_order(name: str) -> int:
    return SENTEVAL_TASKS.index(name) if name in SENTEVAL_TASKS else len(SENTEVAL_TASKS)


def _chosen(settings: TaskSettings, available: list[str]) -> list[str]:
    if "all" in settings.build:
        return available
    chosen = [name for name in available if name in settings.build]
    # Otherwise it may be another corpus's label, and the check of the params has seen them all.
    for name in () if chosen else settings.build:
        if name not in BUILDERS:
            raise InputError(f"tasks.build: no task '{name}'. {suggest(name, available)}")
    return chosen


def _built(treebank: Treebank, test_only: bool, workers: int) -> TaskSet:
    settings = treebank.settings
    if not treebank:
        raise InputError(
            f"The corpus has no sentence of {settings.min_words} to {settings.max_words} words. "
            "See `tasks.min_words` and `tasks.max_words`."
        )
    # Always embedded, so that switching the profile on reuses the dump.
    base = [entry.text for entry in islice(treebank, settings.cap)]
    found = TaskSet(unlabelled=base, test_only=test_only)
    names = _chosen(settings, list(BUILDERS))

    def build(name: str) -> Task | str:
        try:
            return _with_alterations_marked(BUILDERS[name](treebank), treebank)
        except Unsupported as reason:
            return str(reason)

    apart = (
        (workers := min(workers, len(names))) > 1 and len(treebank) >= _WORTH_A_FORK and can_fork()
    )
    built = forked(build, names, workers, len(names)) if apart else map(build, names)
    for name, outcome in zip(names, built, strict=True):
        if isinstance(outcome, Task):
            found.add(outcome)
        else:
            found.skipped[name] = outcome
    for task in profile_tasks(islice(treebank, len(base)), base, settings.seed):
        found.add(task)
        found.profile.append(task.name)
    found.arrivals = Arrivals(chain(base, (text for text, _ in found.uses())))
    return found


def _with_alterations_marked(task: Task, treebank: Treebank) -> Task:
    """Any text that the corpus lacks was altered, so no builder has to say so."""
    marked = (
        example if treebank.holds(example.text) else example._replace(altered=True)
        for example in task.examples
    )
    return replace(task, examples=Spool(Example, marked))
