"""Word-level tasks: tags, features, the user's own columns, their spans, and trees."""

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
from pipeline.tasks.task import Task, TaskSet, pointing_at
from pipeline.tasks.word_registry import WORD_BUILDERS
from pipeline.tasks.word_sample import WordSample

_STRUCTURAL = ("tree_distance", "word_depth")


def word_tasks(sample: WordSample, settings: WordSettings, corpus: CorpusInfo) -> TaskSet:
    sentences = sample.sentences
    present = dict.fromkeys(name for sentence in sentences for name in sentence.columns)
    columns = [name for name in present if name not in corpus.covariates]
    usual = [name for name in ("upos", "deprel") if name in columns] or columns[:1]
    own = [name for name in columns if name not in TREEBANK_COLUMNS]
    spans = [name + SPANS for name in own if _has_typed_spans(sentences, name)]
    everything = list(dict.fromkeys(usual + own + spans))
    names = [
        name for asked in settings.tasks for name in (everything if asked == "all" else [asked])
    ]
    by_text = {sentence.text: sentence for sentence in sentences}
    found = TaskSet(
        unlabelled=list(by_text),
        sentences=by_text,
        test_only=corpus.test_only,
        arrivals=sample.arrivals,
    )
    if settings.structural:
        names += _STRUCTURAL
    shared = shared_documents([s.document for s in sentences], [s.split for s in sentences])
    for name in dict.fromkeys(names):
        try:
            if name in WORD_BUILDERS and name not in columns:
                task = WORD_BUILDERS[name](list(by_text.values()))
            else:
                task = _column_task(sentences, name, corpus)
            task.made_splits = sample.made_splits
            task.examples = [
                example._replace(group=sample.groups[example.text]) for example in task.examples
            ]
            notes = task.notes + sample.notes
            found.add(replace(task, notes=notes, warnings=task.warnings + shared))
        except Unsupported as reason:
            found.skipped[name] = str(reason)
    return found


def _has_typed_spans(sentences: list[Sentence], name: str) -> bool:
    tags = {tag for sentence in sentences for tag in _values(sentence, name) if tag}
    return is_bio(tags) and len({tag[2:] for tag in tags - {"O"}}) > 1


def _column_task(sentences: list[Sentence], name: str, corpus: CorpusInfo) -> Task:
    column = name.removesuffix(SPANS)
    if not (of_spans := column != name and _has_typed_spans(sentences, column)):
        column = name
    covariates, examples = [other for other in corpus.covariates if other != column], []
    for sentence in sentences:
        columns = [_values(sentence, other) for other in covariates]
        whole = [sentence.labels.get(other, "") for other in covariates]
        cells = _values(sentence, column)
        words = ((at, at + 1, value) for at, value in enumerate(cells))
        for at, end, value in bio_spans(cells) if of_spans else words:
            if value:
                known = tuple(own[at] or shared for own, shared in zip(columns, whole, strict=True))
                example = pointing_at(sentence, value, (at, end))
                examples.append(example._replace(covariates=known))
    if not examples:
        raise Unsupported(f"no word has it. {suggest(name, _available(sentences))[:-1]}")
    values = (example.label for example in examples)
    tags = of_spans or name.startswith("feats.") or name in TREEBANK_COLUMNS
    numeric = not tags and is_regression(name, values, corpus.regression, corpus.classification)
    kind = "regression" if numeric else "classification"
    return Task(name, examples, kind, covariates=covariates)


def _values(sentence: Sentence, name: str) -> list[str | None]:
    column, _, key = name.partition(".")
    if key and column in ("feats", "misc"):
        return [sentence.feature(key, at, column) for at in range(len(sentence.words))]
    return list(base_relations(sentence)) if name == "deprel" else sentence.column(name)


def _available(sentences: list[Sentence]) -> list[str]:
    names = {name for sentence in sentences for name in sentence.columns}
    for column in names & {"feats", "misc"}:
        cells = {cell for sentence in sentences for cell in sentence.column(column) if cell}
        names |= {f"{column}.{pair.partition('=')[0]}" for c in cells for pair in c.split("|")}
    names |= {name + SPANS for name in names if _has_typed_spans(sentences, name)}
    return sorted(names - {"feats", "misc"})
