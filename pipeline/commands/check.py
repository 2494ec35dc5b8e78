"""`layerscope check`: how each corpus is read, and the tasks that it gives."""

from collections import Counter
from itertools import islice
from pathlib import Path

from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import CorpusSettings, ReadOptions
from pipeline.corpora.sources import read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.evaluation.splits import SHARES
from pipeline.finetune.settings import FinetuneSettings
from pipeline.stages.params import read_params
from pipeline.stages.preflight import check_study
from pipeline.studies.project import study_params
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Task, TaskSet

_SHOWN = 3


def check_sources(paths: list[Path]) -> None:
    for path in paths:
        _show(str(path), path, ReadOptions(), TaskSettings.parse(study_params("sample")["tasks"]))
    if paths:
        return
    params = read_params()
    check_study(params)
    print("params.yaml is valid.")
    for name, entry in params["corpora"].items():
        corpus = CorpusSettings.parse(entry)
        _show(f"corpora.{name}", Path(corpus.source), corpus, TaskSettings.parse(params["tasks"]))
    for name, entry in params["finetune"].items():
        tuning = FinetuneSettings.parse(entry)
        _show(f"finetune.{name}", Path(tuning.source), tuning, None)


def read_whole(path: Path, options: ReadOptions) -> tuple[Spool[Sentence], CorpusInfo]:
    stream, info = read_source(path, options)
    return Spool(Sentence, map(Sentence.fields, stream)), info


def _show(title: str, path: Path, options: ReadOptions, settings: TaskSettings | None) -> None:
    sentences, info = read_whole(path, options)
    lengths = [len(sentence.words) for sentence in sentences]
    print(
        f"\n{title}: {len(sentences):,} sentences of {min(lengths)} to {max(lengths)} words, "
        f"read as {', '.join(info.formats)}"
    )
    lines = list(info.notes)
    for sentence in islice(sentences, _SHOWN):
        lines.append(
            f"{sentence.text[:80]!r} {sentence.labels or ''} {sentence.split or ''}".rstrip()
        )
    if columns := list(dict.fromkeys(name for sentence in sentences for name in sentence.columns)):
        lines.append(f"Word columns: {', '.join(columns)}")
    tasks = sentence_tasks(sentences, info, settings) if settings else TaskSet()
    for task in tasks.tasks:
        lines.append(_task_line(task))
    for line in [*lines, *(f"Warning: {problem}" for problem in tasks.problems())]:
        print(f"  {line}")


def _task_line(task: Task) -> str:
    splits = Counter(example.split for example in task.examples)
    kind = "regression"
    if task.kind == "classification":
        labels = sorted(Counter(example.label for example in task.examples).items())
        shown = [f"{label} {count}" for label, count in labels[:6]]
        if len(labels) > 6:
            shown.append("...")
        kind = f"{len(labels)} classes ({', '.join(shown)})"
    sizes = ", ".join(f"{splits[split]:,} {split}" for split in SHARES)
    return " ".join([f"Task {task.name}: {kind}; {sizes}.", *task.notes])
