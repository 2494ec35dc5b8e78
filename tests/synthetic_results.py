"""Results of any size, from planted vectors rather than models, through the stages' own writers."""

from pathlib import Path
from unittest.mock import patch

import numpy as np

from pipeline.analyses.finetuning.compute.examples import TrainingData
from pipeline.analyses.finetuning.compute.tables import seen_table, target_tables
from pipeline.analyses.finetuning.settings import FinetuneOptions
from pipeline.analyses.finetuning.stored import (
    SEEN,
    TUNING_RESULTS,
    Target,
    TuningManifest,
    target_prefix,
    tuning_folder,
)
from pipeline.analyses.probing.compute.plan import ProbePlan
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import probes_folder
from pipeline.analyses.registry import presenters
from pipeline.analyses.scoring import score_study
from pipeline.analyses.similarity.compute.dumps import DumpComparison
from pipeline.analyses.similarity.compute.table import write_similarity
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import similarity_folder
from pipeline.analyses.study import read_study
from pipeline.corpora.stored import CorpusInfo
from pipeline.models.card import ModelCard
from pipeline.report.build import build_report
from pipeline.report.paper.entry import paper_entry
from pipeline.report.paper.settings import PaperSettings
from pipeline.report.settings import ReportSettings
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.splitting.folds import make_rounds
from pipeline.store.cache import cache_folder
from pipeline.store.holds import hold
from pipeline.store.params import dump_places
from pipeline.store.results import read_results, write_results
from pipeline.store.scores import SCORES, SCORES_FOLDER
from pipeline.store.study_results import SeriesStep
from pipeline.tasks.rows import write_tasks
from pipeline.tasks.stored import labels_folder, natural_rows, text_batches, texts_folder
from pipeline.tasks.task import Example, Task, TaskSet
from pipeline.vectors.draft import write_arrays
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import DUMP, DumpManifest, View, array_name, dump_folder
from pipeline.vectors.writing import write_index

CPU = RuntimeSettings(device="cpu")
ROWS = np.arange(1000)
PLACE = ("main", "sentence")


def write_dump(folder, vectors, weights="", kept=None, texts=None, pooling="mean"):
    """`vectors` is (layers, rows, width), or any iterable of layers."""
    types = {}
    for layer, array in enumerate(vectors):
        types |= write_arrays(
            folder, [{array_name(View.from_name(pooling), layer): array}], len(array)
        )
    rows, width = array.shape
    card = ModelCard("bert", len(types) - 1, width, 64, False, False, [], [], None, True, weights)
    write_index(folder, text_batches(texts), np.ones(rows, bool) if kept is None else kept)
    manifest = DumpManifest(
        unit="sentence",
        rows=rows,
        model=card,
        layers=card.layer_names(),
        probe_poolings=[pooling],
        similarity_pooling=pooling,
        arrays=types,
        precision="float32",
        added_bos=False,
        losses=[],
        libraries={},
    )
    DUMP.write(folder, manifest)


def probe_dump(dump, labels, output, **options):
    plan = ProbePlan(dump, labels, ProbeSettings(**options))
    with hold(cache_folder(), "probe", "test") as shards:
        plan.write(output, run_jobs(plan.jobs(CPU), shards, CPU, "test"))


def planted_results(models, tuned):
    """`tuned` has the base of each tuned model. One that was not probed has only its tuning."""
    params = {
        "models": {name: {} for name in models if name not in tuned},
        "finetune": {name: {"base": base} for name, base in tuned.items()},
        "corpora": {"main": {}},
        "words": {"models": []},
    }
    places = [place for place in dump_places(params) if place.model in models]
    with patch("pipeline.analyses.probing.analysis.dump_places", return_value=places):
        return read_study(params)


class PlantedStudy:
    """In the working directory. Example n is row n, and its label is n % 2."""

    def __init__(self, task="Planted"):
        self.models, self.measures, self.standardise = [], [], False
        self.tuned = {}
        self.set_task(task)

    def set_task(
        self,
        name,
        sizes=(300, 200, 500),
        labels=ROWS % 2,
        groups=ROWS,
        covariate=None,
        kind="classification",
        made=False,
    ):
        """`made` says that the splits are Layerscope's, and not the corpus's."""
        splits = np.repeat(["test", "dev", "train"], sizes).tolist()
        tasks = TaskSet()
        examples = [Example(f"{n:04}", str(labels[n]), str(groups[n]), splits[n]) for n in ROWS]
        task = Task(name, examples, kind, made_splits=("dev", "test") if made else ())
        if made:
            task.split_notes = ["The splits were made (seeded, aiming at 70/10/20)."]
        if covariate is not None:
            task.covariates = ["word_count"]
            task.examples = [
                e._replace(covariates=(str(v),)) for e, v in zip(examples, covariate, strict=True)
            ]
        tasks.add(task)
        corpus = CorpusInfo(name, covariates=task.covariates)
        write_tasks(tasks, corpus, "sentence", texts_folder(*PLACE), labels_folder(*PLACE))
        return self

    def set_tasks(self, labels):
        """By name."""
        splits, tasks = np.repeat(["test", "dev", "train"], (300, 200, 500)).tolist(), TaskSet()
        for name, own in labels.items():
            tasks.add(
                Task(
                    name,
                    [Example(f"{n:04}", str(own[n]), str(n), splits[n]) for n in ROWS],
                    made_splits=(),
                )
            )
        folders = texts_folder(*PLACE), labels_folder(*PLACE)
        write_tasks(tasks, CorpusInfo("planted"), "sentence", *folders)
        return self

    def add(self, model, strengths, weights=None, skip=0, seed=0, **options):
        """Its layer n holds the label with `strengths[n]`. It lacks the first `skip` rows."""
        noise = np.random.default_rng(seed).normal(size=(len(strengths), len(ROWS), 4))
        signal = np.multiply.outer(strengths, ROWS % 2)[..., None]
        return self.add_vectors(model, noise + signal, weights, skip, **options)

    def add_vectors(self, model, vectors, weights=None, skip=0, pooling="mean", **options):
        dump, texts = dump_folder(model, *PLACE), texts_folder(*PLACE)
        write_dump(dump, vectors.astype(np.float32), weights or model, skip <= ROWS, texts, pooling)
        options = {"baselines": ["majority", "length"]} | options
        probe_dump(dump, labels_folder(*PLACE), probes_folder(model, *PLACE), **options)
        self.models.append(model)
        return self

    def add_tuned(self, model, sentences, correct, base="base"):
        """Results of tuning on `sentences`, whose splits are given and whose label is 0 or 1.

        `correct` is (seeds, test sentences).
        """
        gold, splits = (
            np.array(column)
            for column in zip(*((float(s.labels["y"]), s.split) for s in sentences), strict=True)
        )
        groups = np.array([s.document or s.text for s in sentences])
        targets = [Target("y", "sentence", ["0", "1"])]
        data = TrainingData(sentences, [], targets, [list(gold[:, None])], splits, groups)
        (rows,) = make_rounds(splits, groups, gold, 0)
        answers = {seed: [(gold[rows.test] + ~right) % 2] for seed, right in enumerate(correct)}
        tables = target_tables(data, 0, [rows], answers, None).tables_by_name(target_prefix(0))
        manifest = TuningManifest(
            model=ModelCard("bert", 1, 4, 64, False, False, [], [], None, True, model),
            corpus=CorpusInfo("planted"),
            settings=FinetuneOptions(base=base),
            targets=targets,
            sentences={},
            checks=[],
            warnings=[],
            libraries={},
        )
        tables[SEEN] = seen_table(data, rows)
        write_results(tuning_folder(model), TUNING_RESULTS, manifest, tables)
        self.tuned[model] = base
        return self

    def _scored(self, draws):
        dumps = {name: Dump(dump_folder(name, *PLACE)) for name in self.models}
        settings = SimilaritySettings(measures=self.measures, standardise=self.standardise)
        rows = natural_rows(labels_folder(*PLACE))
        compared = [DumpComparison(dumps, rows, settings)] if self.measures else []
        with hold(cache_folder(), "similarity", "test") as shards:
            write_similarity(similarity_folder("main"), compared, settings, CPU, shards)
        study = planted_results(self.models, self.tuned)
        score_study(study, draws, SCORES_FOLDER)
        return study

    def table(self, name, draws=200):
        self._scored(draws)
        return read_results(SCORES_FOLDER, SCORES).table(name)

    def doubts(self):
        return set(self.table("warnings")["kind"])

    def paper(self, name="entry", **entry):
        """Its files by suffix, from the scores as they stand."""
        study = planted_results(self.models, self.tuned)
        return paper_entry(name, PaperSettings.parse(entry), study, SCORES_FOLDER, presenters())

    def report(self, series=None, **options):
        """Writes it to `reports`, and returns the page."""
        settings = ReportSettings(**{"figures": []} | options)
        study = self._scored(settings.draws)
        study.series = {name: SeriesStep(*step) for name, step in (series or {}).items()}
        build_report(study, SCORES_FOLDER, presenters(), settings)
        return Path("reports/index.html").read_text()
