"""Results of any size for the report, from planted vectors rather than models."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import torch

from pipeline.corpora.reading import CorpusInfo
from pipeline.models.card import ModelCard
from pipeline.probes.folds import make_rounds
from pipeline.probes.labelled import probe_labels
from pipeline.probes.runner import LayerSource
from pipeline.probes.settings import ProbeSettings
from pipeline.report.inputs import StudyResults


@dataclass
class InMemory:
    about: dict
    tables: dict

    def table(self, name):
        return self.tables[name]


def probed(strengths, weights, task="Planted", skip=0, seed=0, **options):
    """A model whose layer n holds the label with `strengths[n]`. It lacks the first `skip` rows."""
    rows, settings = np.arange(1000), ProbeSettings(**options)
    table = pd.DataFrame(
        {"row": rows, "sentence": rows, "label": (rows % 2).astype(str), "length": 5, "text": "a"}
    )
    table["split"] = np.repeat(["test", "dev", "train"], [300, 200, 500])
    noise = np.random.default_rng(seed).normal(size=(len(strengths), 1000, 4))
    vectors = (noise + np.multiply.outer(strengths, rows % 2)[..., None]).astype(np.float32)[
        :, skip:
    ]
    table = table[skip:].reset_index(drop=True)
    source = LayerSource(lambda layer, chosen: vectors[layer, chosen], len(strengths), 4)
    rounds = make_rounds(table["split"].to_numpy(), rows, rows, 0)
    outcome = probe_labels(source, table, "classification", rounds, settings, torch.device("cpu"))
    card = ModelCard("bert", len(strengths) - 1, 4, 64, False, False, [], [], None, True, weights)
    summary = {
        "name": task,
        "kind": "classification",
        "classes": 2,
        "file": "t",
        "pooling": "mean",
        "notes": [],
        "warnings": [],
    }
    dump = {
        "model": asdict(card),
        "layers": card.layer_names(),
        "probe_poolings": ["mean"],
        "precision": "float32",
    }
    about = {
        "dump": dump | {"losses": [], "libraries": {}, "added_bos": False},
        "corpus": asdict(CorpusInfo(task)),
        "settings": settings.model_dump(),
        "tasks": [summary | outcome.about | {"examples": {"train": 500, "dev": 200, "test": 300}}],
        "skipped": {},
        "group_nmi": [],
    }
    return InMemory(about, {f"t_{name}": part for name, part in outcome.tables.items()})


def study_of(**models):
    return StudyResults({(name, "main", "sentence"): stored for name, stored in models.items()})
