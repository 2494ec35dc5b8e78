"""Makes the tasks of a corpus that are about words, spans and pairs of words.

A name under `words.tasks` can be:

- A column with one value for each word, such as `upos` or one of the user's own.
- One key of `feats` or `misc`, such as `feats.Number`. It covers the words that have the key.
- A column of BIO tags followed by `.spans`. The examples are its spans, labelled with their types.
- A builder in `word_registry.py`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pipeline.corpora.bio import bio_spans, is_bio
from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import TREEBANK_COLUMNS, Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import suggest
from pipeline.stats.splitting.partition import shared_documents
from pipeline.stats.splitting.vetting import Unsupported
from pipeline.tasks.dependencies import base_relations
from pipeline.tasks.settings import WordSettings
from pipeline.tasks.stored import SPANS
from pipeline.tasks.task import Example, Task, TaskSet, pointing_at
from pipeline.tasks.word_registry import WORD_BUILDERS
from pipeline.tasks.word_sample import WordSample

_STRUCTURAL_TASKS = ("tree_distance", "word_depth")
# Of a treebank's columns, "all" takes only these.
_USUAL_COLUMNS = ("upos", "deprel")
# The cells of these columns have the form `Key=Value|Key=Value`.
_KEYED_COLUMNS = ("feats", "misc")


def word_tasks(sample: WordSample, settings: WordSettings, corpus: CorpusInfo) -> TaskSet:
    """Make the tasks that the params under `words` ask for, and record why any is skipped."""
    sentences = sample.sentences
    columns = [name for name in _column_names(sentences) if name not in corpus.covariates]
    names = _requested_tasks(settings, sentences, columns)
    sentence_by_text = {sentence.text: sentence for sentence in sentences}
    task_set = TaskSet(
        unlabelled=list(sentence_by_text),
        sentences=sentence_by_text,
        every_word=True,
        test_only=corpus.test_only,
        arrivals=sample.arrivals,
    )
    documents = [sentence.document for sentence in sentences]
    splits = [sentence.split for sentence in sentences]
    document_warnings = shared_documents(documents, splits)

    for name in names:
        try:
            if name in WORD_BUILDERS and name not in columns:
                task = WORD_BUILDERS[name](list(sentence_by_text.values()))
            else:
                task = _column_task(sentences, name, corpus)
        except Unsupported as reason:
            task_set.skipped[name] = str(reason)
            continue
        task.examples = [
            example._replace(group=sample.groups[example.text]) for example in task.examples
        ]
        task = replace(
            task,
            made_splits=sample.made_splits,
            notes=task.notes + sample.notes,
            warnings=task.warnings + document_warnings,
        )
        task_set.add(task)
    return task_set


def _column_names(sentences: list[Sentence]) -> list[str]:
    """List the columns that any sentence has, in the order in which they first occur."""
    names: dict[str, object] = {}
    for sentence in sentences:
        names.update(sentence.columns)
    return list(names)


def _requested_tasks(
    settings: WordSettings, sentences: list[Sentence], columns: list[str]
) -> list[str]:
    """List the names of the tasks to make, each once.

    "all" stands for `upos` and `deprel`, the user's own columns, and the spans that those mark. If
    the corpus has neither `upos` nor `deprel`, its first column takes their place.
    """
    usual_columns = [name for name in _USUAL_COLUMNS if name in columns] or columns[:1]
    user_columns = [name for name in columns if name not in TREEBANK_COLUMNS]
    span_tasks = [name + SPANS for name in user_columns if _has_typed_spans(sentences, name)]

    names = []
    for name in settings.tasks:
        if name == "all":
            names += usual_columns + user_columns + span_tasks
        else:
            names.append(name)
    if settings.structural:
        names += _STRUCTURAL_TASKS
    return list(dict.fromkeys(names))


def _has_typed_spans(sentences: list[Sentence], column: str) -> bool:
    """Tell whether a column holds BIO tags of at least two types."""
    tags: set[str] = set()
    for sentence in sentences:
        tags.update(filter(None, _word_values(sentence, column)))
    if not is_bio(tags):
        return False
    span_types = {tag[2:] for tag in tags if tag != "O"}
    return len(span_types) > 1


def _column_task(sentences: list[Sentence], name: str, corpus: CorpusInfo) -> Task:
    """Make the task of a column, of one of its keys, or of the spans that it marks.

    Raises:
        Unsupported: If no word has a value.
    """
    tag_column = name.removesuffix(SPANS)
    of_spans = name.endswith(SPANS) and _has_typed_spans(sentences, tag_column)
    column = tag_column if of_spans else name
    covariates = [covariate for covariate in corpus.covariates if covariate != column]

    examples: list[Example] = []
    for sentence in sentences:
        examples += _column_examples(sentence, column, of_spans, covariates)
    if not examples:
        raise Unsupported(_why_no_word_has(name, sentences, corpus))

    holds_tags = of_spans or name.startswith("feats.") or name in TREEBANK_COLUMNS
    labels = (example.label for example in examples)
    if not holds_tags and is_regression(name, labels, corpus.regression, corpus.classification):
        return Task(name, examples, "regression", covariates=covariates)
    return Task(name, examples, "classification", covariates=covariates)


def _why_no_word_has(name: str, sentences: list[Sentence], corpus: CorpusInfo) -> str:
    """Give the reason without a final mark, because the message that quotes it adds one."""
    if name in corpus.labels:
        return "it has one value for a text or its target, so it is no task of each word"
    known = word_labels(sentences)
    if not known:
        return "the corpus has no label for each word"
    return f"no word has it. {suggest(name, known)[:-1]}"


def _column_examples(
    sentence: Sentence, column: str, of_spans: bool, covariates: list[str]
) -> Iterator[Example]:
    """Yield an example for each word of a sentence that has a value, or for each span.

    A covariate is that of the example's first word, or else that of the whole sentence.
    """
    covariate_sources = [
        (_word_values(sentence, name), sentence.labels.get(name, "")) for name in covariates
    ]
    values = _word_values(sentence, column)
    labelled_ranges: Iterable[tuple[int, int, str | None]]
    if of_spans:
        labelled_ranges = bio_spans(values)
    else:
        labelled_ranges = ((word, word + 1, value) for word, value in enumerate(values))

    for start, end, label in labelled_ranges:
        if not label:
            continue
        example = pointing_at(sentence, label, (start, end))
        if covariates:
            covariate_values = tuple(
                of_words[start] or of_sentence for of_words, of_sentence in covariate_sources
            )
            example = example._replace(covariates=covariate_values)
        yield example


def _word_values(sentence: Sentence, name: str) -> list[str | None]:
    """Return each word's value of a column, or of a key such as `feats.Number`.

    `deprel` comes without its subtypes.
    """
    column, _, key = name.partition(".")
    if key and column in _KEYED_COLUMNS:
        return [sentence.feature(key, word, column) for word in range(len(sentence.words))]
    if name == "deprel":
        return list(base_relations(sentence))
    return sentence.column(name)


def word_labels(sentences: list[Sentence]) -> list[str]:
    """List the names that `_column_task` accepts for these sentences."""
    names = set(_column_names(sentences))
    for column in _KEYED_COLUMNS:
        cells: set[str] = set()
        for sentence in sentences:
            cells.update(filter(None, sentence.column(column)))
        for cell in cells:
            for pair in cell.split("|"):
                key = pair.partition("=")[0]
                names.add(f"{column}.{key}")
    span_tasks = {name + SPANS for name in names if _has_typed_spans(sentences, name)}
    return sorted((names | span_tasks) - set(_KEYED_COLUMNS))
