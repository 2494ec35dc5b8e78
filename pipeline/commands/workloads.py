"""Works out what a corpus will give the models to do, for `layerscope plan`.

A corpus is embedded and probed twice: by sentence, and word by word. Both are described by the same
record, so that one estimate serves both.
"""

from dataclasses import dataclass
from pathlib import Path

from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.commands.check import spool_corpus
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import CorpusSettings
from pipeline.corpora.stored import CorpusInfo
from pipeline.store.params import Params
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Task
from pipeline.tasks.word_sample import choose_sentences
from pipeline.tasks.word_tasks import word_tasks


@dataclass(frozen=True)
class Workload:
    """What the stages do with one corpus, for one unit.

    Attributes:
        unit: The name that the plan's table shows, sentence or word.
        models: The names of those that embed it.
        texts: What each of them reads.
        rows: The number of vectors in each layer of a dump.
        compared_rows: How many of those the measures of similarity may draw on.
        targeted: Whether a vector is of some words, and not of a whole text.
        poolings: Those that are probed. None leaves them to each model's `embed.pooling`.
        tasks: Those that are probed.
        probe: The settings of their probes.
        similarity: Its measures and its pooling are those of this unit.
    """

    unit: str
    models: list[str]
    texts: list[str]
    rows: int
    compared_rows: int
    targeted: bool
    poolings: tuple[str, ...] | None
    tasks: list[Task]
    probe: ProbeSettings
    similarity: SimilaritySettings


def corpus_workloads(params: Params, corpus: str) -> list[Workload]:
    """Reads a corpus of the study and builds its tasks, as the `prepare` stage would."""
    settings = CorpusSettings.parse(params["corpora"][corpus])
    sentences, info = spool_corpus(Path(settings.source), settings)
    return [_sentence_workload(params, sentences, info), _word_workload(params, sentences, info)]


def _sentence_workload(params: Params, sentences: Spool[Sentence], info: CorpusInfo) -> Workload:
    """Every model embeds each distinct text. Similarity leaves out those that a task altered."""
    task_set = sentence_tasks(sentences, info, TaskSettings.parse(params["tasks"]))
    texts = list({text for text, _ in task_set.uses()})
    natural_texts = {text for text, is_altered in task_set.uses() if not is_altered}
    probe = ProbeSettings.parse(params["probe"])
    tasks = [
        task
        for task in task_set.tasks
        if probe.wants_task(task.name, task.name in task_set.profile)
    ]
    return Workload(
        unit="sentence",
        models=[*params["models"], *params["finetune"]],
        texts=texts,
        rows=len(texts),
        compared_rows=len(natural_texts),
        targeted=any(sentence.targets for sentence in sentences),
        poolings=None,
        tasks=tasks,
        probe=probe,
        similarity=SimilaritySettings.parse(params["similarity"]),
    )


def _word_workload(params: Params, sentences: Spool[Sentence], info: CorpusInfo) -> Workload:
    """The models under `words.models` embed each word of a sample of the sentences."""
    words = WordSettings.parse(params["words"])
    sample = choose_sentences(sentences if words.models else [], words, info.test_only)
    word_count = sum(len(sentence.words) for sentence in sample.sentences)
    similarity = SimilaritySettings.parse(params["similarity"])
    measures = similarity.measures if similarity.words else ()
    return Workload(
        unit="word",
        models=list(words.models),
        texts=[sentence.text for sentence in sample.sentences],
        rows=word_count,
        compared_rows=word_count,
        targeted=True,
        poolings=(words.subword,),
        tasks=word_tasks(sample, words, info).tasks,
        probe=ProbeSettings.parse(params["probe"]).model_copy(update={"mlp": words.mlp}),
        similarity=similarity.model_copy(update={"measures": measures, "pooling": words.subword}),
    )
