"""Results of any size, from planted vectors rather than models, through the stages' own writers."""

from pathlib import Path

import numpy as np

from pipeline.corpora.stored import CorpusInfo
from pipeline.models.card import ModelCard
from pipeline.probes.plan import ProbePlan
from pipeline.probes.settings import ProbeSettings
from pipeline.probes.stored import probes_folder
from pipeline.report.build import build_report
from pipeline.report.settings import ReportSettings
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.settings import RuntimeSettings
from pipeline.scoring.results import StudyResults
from pipeline.scoring.stored import SCORES, SCORES_FOLDER
from pipeline.scoring.study import score_study
from pipeline.similarity.dumps import DumpComparison, write_similarity
from pipeline.similarity.settings import SimilaritySettings
from pipeline.similarity.stored import similarity_folder
from pipeline.store.results import read_results
from pipeline.store.shards import scratch_folder
from pipeline.tasks.rows import write_tasks
from pipeline.tasks.stored import labels_folder, natural_rows, text_batches, texts_folder
from pipeline.tasks.task import Example, Task, TaskSet
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import DUMP, DumpManifest, array_name, dump_folder
from pipeline.vectors.writing import write_arrays, write_index

CPU = RuntimeSettings(device="cpu")
ROWS = np.arange(1000)
PLACE = ("main", "sentence")


def write_dump(folder, vectors, weights="", kept=None, texts=None):
    """`vectors` is (layers, rows, width), or any iterable of layers."""
    types = {}
    for layer, array in enumerate(vectors):
        types |= write_arrays(folder, [{array_name("mean", layer): array}], len(array))
    rows, width = array.shape
    card = ModelCard("bert", len(types) - 1, width, 64, False, False, [], [], None, True, weights)
    write_index(folder, text_batches(texts), np.ones(rows, bool) if kept is None else kept)
    manifest = DumpManifest(
        unit="sentence",
        rows=rows,
        model=card,
        layers=card.layer_names(),
        probe_poolings=["mean"],
        similarity_pooling="mean",
        arrays=types,
        precision="float32",
        added_bos=False,
        losses=[],
        libraries={},
    )
    DUMP.write(folder, manifest)


def probe_dump(dump, labels, output, **options):
    plan = ProbePlan(dump, labels, ProbeSettings(**options))
    with scratch_folder("probe", "test") as scratch:
        plan.write(output, run_jobs(plan.jobs(CPU), scratch, CPU, "test"))


class PlantedStudy:
    """In the working directory. Example n is row n, and its label is n % 2."""

    def __init__(self, task="Planted"):
        self.models, self.measures, self.standardise = [], [], False
        self.set_task(task)

    def set_task(self, name, sizes=(300, 200, 500), labels=ROWS % 2):
        splits = np.repeat(["test", "dev", "train"], sizes).tolist()
        tasks = TaskSet()
        examples = [Example(f"{n:04}", str(labels[n]), str(n), splits[n]) for n in ROWS]
        tasks.add(Task(name, examples))
        write_tasks(
            tasks, CorpusInfo(name), "sentence", texts_folder(*PLACE), labels_folder(*PLACE)
        )

    def add(self, model, strengths, weights=None, skip=0, seed=0, **options):
        """Its layer n holds the label with `strengths[n]`. It lacks the first `skip` rows."""
        noise = np.random.default_rng(seed).normal(size=(len(strengths), len(ROWS), 4))
        signal = np.multiply.outer(strengths, ROWS % 2)[..., None]
        return self.add_vectors(model, noise + signal, weights, skip, **options)

    def add_vectors(self, model, vectors, weights=None, skip=0, **options):
        dump, texts = dump_folder(model, *PLACE), texts_folder(*PLACE)
        write_dump(dump, vectors.astype(np.float32), weights or model, skip <= ROWS, texts)
        options = {"baselines": ["majority", "length"]} | options
        probe_dump(dump, labels_folder(*PLACE), probes_folder(model, *PLACE), **options)
        self.models.append(model)
        return self

    def _scored(self, draws):
        dumps = {name: Dump(dump_folder(name, *PLACE)) for name in self.models}
        settings = SimilaritySettings(measures=self.measures, standardise=self.standardise)
        rows = natural_rows(labels_folder(*PLACE))
        compared = [DumpComparison(dumps, rows, settings)] if self.measures else []
        write_similarity(similarity_folder("main"), compared, settings, CPU)
        study = StudyResults.read({"sentence": self.models}, ["main"], [], [])
        score_study(study, draws, SCORES_FOLDER)
        return study

    def table(self, name, draws=200):
        self._scored(draws)
        return read_results(SCORES_FOLDER, SCORES).table(name)

    def report(self, series=None, **options):
        """Writes it to `reports`, and returns the page."""
        settings = ReportSettings(**{"figures": []} | options)
        study = self._scored(settings.draws)
        build_report(study, SCORES_FOLDER, series or {}, settings, Path("reports"))
        return Path("reports/index.html").read_text()
