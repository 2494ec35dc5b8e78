"""Makes the tasks of a corpus that have one label for a whole sentence, or for its targets.

A corpus with labels gives one task for each label. From a corpus without labels, the builders in
`registry.py` make their tasks, and the linguistic profile is added.
"""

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
from pipeline.runtime.forking import can_fork, map_forked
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

# With fewer sentences, starting processes costs more than building tasks side by side saves.
_MIN_SENTENCES_TO_FORK = 2000
# This many sentences are read to tell whether a corpus has spaces between its words.
_SPACING_SAMPLE = 200
# This matches a run of Thai, Lao, Tibetan, Burmese, Khmer, kana or Han that is longer than a word.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff]{16}|[\u3040-\u30ff\u3400-\u9fff]{6}")


def sentence_tasks(
    sentences: Iterable[Sentence], corpus: CorpusInfo, settings: TaskSettings, workers: int = 1
) -> TaskSet:
    """Make the tasks that `tasks.build` asks of a corpus.

    Args:
        sentences: They are read once, and need not fit in memory.
        corpus: What its reader found out about the corpus.
        settings: The params under `tasks`.
        workers: How many processes may build tasks at once. It changes no result.

    Raises:
        InputError: If the corpus cannot give any task.
    """
    if settings.build == ("none",) and "none" not in corpus.labels and not corpus.ordinary:
        return TaskSet(every_word=False)
    if corpus.labels:
        return _tasks_from_labels(sentences, corpus, settings)
    if corpus.target_columns or corpus.second_text_column:
        raise InputError("A target or a second text needs a label. See `label_columns`.")
    sentences = map(_refuse_conversation, sentences)
    sentences = _refuse_unspaced_text(sentences, settings)
    return _tasks_from_builders(Treebank(sentences, settings), corpus.test_only, workers)


def _tasks_from_labels(
    sentences: Iterable[Sentence], corpus: CorpusInfo, settings: TaskSettings
) -> TaskSet:
    """Make one task for each label of the corpus that `tasks.build` names."""
    target_words = TargetWords()
    arrivals = Arrivals()
    examples_by_label = _read_examples(sentences, corpus, target_words, arrivals)
    # `regression` may name a column of a joint label, to have its dates read as numbers.
    joint_columns = set(chain.from_iterable(corpus.joint_labels.values()))
    for name in chain(corpus.regression, corpus.classification):
        if name not in examples_by_label and name not in joint_columns:
            raise InputError(
                f"The corpus has no label '{name}'. {suggest(name, examples_by_label)}"
            )

    task_set = TaskSet(
        sentences=target_words.sentences,
        every_word=False,
        test_only=corpus.test_only,
        arrivals=arrivals,
    )
    names = sorted(corpus.labels, key=_position_in_senteval)
    for name in names if corpus.ordinary else _requested_tasks(settings, names):
        kind = _kind_of_label(name, examples_by_label[name], corpus)
        # Popping frees the examples of each label as soon as its task is made.
        examples = map(target_words.with_word_ranges, examples_by_label.pop(name))
        task = labelled_task(name, examples, kind, settings, corpus)
        columns = corpus.joint_labels.get(name, [])
        task_set.add(replace(task, covariates=corpus.covariates, columns=columns))

    if not task_set.tasks:
        reasons = " ".join(f"'{name}': {reason}." for name, reason in task_set.skipped.items())
        if not reasons:
            reasons = f"`tasks.build` names none of them: {', '.join(corpus.labels)}."
        raise InputError(f"No label of the corpus can be probed. {reasons}")
    return task_set


def _read_examples(
    sentences: Iterable[Sentence], corpus: CorpusInfo, target_words: TargetWords, arrivals: Arrivals
) -> dict[str, Spool[Example]]:
    """Make an example of each label of each sentence, in a single pass over the corpus.

    The same pass adds each sentence to `target_words` and to `arrivals`.

    Returns:
        The examples by the name of their label. Their ranges still count characters.
    """
    examples_by_label: dict[str, Spool[Example]] = defaultdict(lambda: Spool(Example))
    for sentence in sentences:
        text = sentence.whole_text
        target_words.add(sentence)
        arrivals.add(text)
        group = sentence.document or ""
        split = sentence.split or ""
        ranges = tuple((start, end) for start, end in sentence.targets)
        covariates = tuple(sentence.labels.get(name, "") for name in corpus.covariates)
        for name, label in sentence.labels.items():
            altered = ALTERED_LABELS.get(name) == label
            example = Example(text, label, group, split, ranges, altered, covariates)
            examples_by_label[name].append(example)
    return examples_by_label


def _kind_of_label(name: str, examples: Iterable[Example], corpus: CorpusInfo) -> str:
    """Decide between classification and regression. SentEval's numbers always name classes."""
    if "senteval" in corpus.formats:
        return "classification"
    if name in corpus.joint_labels:
        return "regression"
    labels = (example.label for example in examples)
    if is_regression(name, labels, corpus.regression, corpus.classification):
        return "regression"
    return "classification"


def _position_in_senteval(name: str) -> int:
    """Rank SentEval's tasks in the order of their paper, and any other label after them."""
    return SENTEVAL_TASKS.index(name) if name in SENTEVAL_TASKS else len(SENTEVAL_TASKS)


def _requested_tasks(settings: TaskSettings, available: list[str]) -> list[str]:
    """Select the available tasks that `tasks.build` names, and keep their order."""
    if "all" in settings.build:
        return available
    requested = [name for name in available if name in settings.build]
    if requested:
        # Any other name may be a label of another corpus. The check of the params sees all the
        # corpora, so it is left to that.
        return requested
    for name in settings.build:
        if name not in BUILDERS:
            raise InputError(f"tasks.build: no task '{name}'. {suggest(name, available)}")
    return []


def _refuse_conversation(sentence: Sentence) -> Sentence:
    """Pass a sentence on, unless it is a conversation."""
    if is_conversation(sentence.text):
        raise InputError(
            "Tasks are not built from conversations, so these need a label. If they are to set a "
            "monitor's threshold, set `ordinary: true`."
        )
    return sentence


def _refuse_unspaced_text(
    sentences: Iterable[Sentence], settings: TaskSettings
) -> Iterator[Sentence]:
    """Pass the sentences on, unless most of the first ones have no spaces between their words."""
    stream = iter(sentences)
    sample = list(islice(stream, _SPACING_SAMPLE))
    unspaced = []
    for sentence in sample:
        if len(sentence.words) < settings.min_words and _UNSPACED.search(sentence.text):
            unspaced.append(sentence)
    if len(unspaced) > len(sample) / 2:
        raise InputError(
            f"The text has no spaces between its words, as in {unspaced[0].text[:30]!r}, and the "
            "built tasks need words. Segment it first, or give it labels of your own."
        )
    return chain(sample, stream)


def _tasks_from_builders(treebank: Treebank, test_only: bool, workers: int) -> TaskSet:
    """Build the tasks that `tasks.build` names, and the linguistic profile."""
    settings = treebank.settings
    if not treebank:
        raise InputError(
            f"The corpus has no sentence of {settings.min_words} to {settings.max_words} words. "
            "See `tasks.min_words` and `tasks.max_words`."
        )
    # These are always embedded, so that switching the profile on reuses the dump.
    profile_texts = [entry.text for entry in islice(treebank, settings.cap)]
    task_set = TaskSet(unlabelled=profile_texts, every_word=False, test_only=test_only)

    names = _requested_tasks(settings, list(BUILDERS))
    for name, outcome in zip(names, _run_builders(names, treebank, workers), strict=True):
        if isinstance(outcome, Task):
            task_set.add(outcome)
        else:
            task_set.skipped[name] = outcome

    profile_entries = islice(treebank, len(profile_texts))
    for task in profile_tasks(profile_entries, profile_texts, settings.seed):
        task_set.add(task)
        task_set.profile.append(task.name)

    texts_in_use = (text for text, _ in task_set.uses())
    task_set.arrivals = Arrivals(chain(profile_texts, texts_in_use))
    return task_set


def _run_builders(names: list[str], treebank: Treebank, workers: int) -> Iterable[Task | str]:
    """Run the named builders, side by side if that pays.

    Returns:
        For each name, its task, or the reason why the corpus cannot give it.
    """

    def build(name: str) -> Task | str:
        """Run one builder."""
        try:
            return _mark_altered_examples(BUILDERS[name](treebank), treebank)
        except Unsupported as reason:
            return str(reason)

    workers = min(workers, len(names))
    if workers > 1 and len(treebank) >= _MIN_SENTENCES_TO_FORK and can_fork():
        return map_forked(build, names, workers, len(names))
    return map(build, names)


def _mark_altered_examples(task: Task, treebank: Treebank) -> Task:
    """Mark every text that the corpus lacks as altered, so that no builder has to say so."""
    examples = Spool(Example)
    for example in task.examples:
        if treebank.has_text(example.text):
            examples.append(example)
        else:
            examples.append(example._replace(altered=True))
    return replace(task, examples=examples)
