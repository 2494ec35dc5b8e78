"""Scores a study: the tables of every analysis, and those about the study as a whole."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from pipeline.analyses.registry import scorers
from pipeline.models.settings import GIVEN
from pipeline.stats.inference.cautions import Doubt, warnings_table
from pipeline.store.scores import Headlines, ScoresManifest, Tables, write_scores
from pipeline.store.study_results import StudyResults

if TYPE_CHECKING:
    from pipeline.models.card import ModelCard

_SHOWN_HASH_DIGITS = 16


class ModelRow(NamedTuple):
    """A row of models.csv."""

    model: str
    source: str
    revision: str | None
    architecture: str
    layers: int
    width: int
    weights_sha256: str


def score_study(study: StudyResults, draws: int, folder: Path) -> None:
    """Computes every table of scores, and stores them with the numbers for metrics.json.

    Args:
        study: The results of every analysis.
        draws: The size of each bootstrap.
        folder: Where the scores are written.
    """
    tables: Tables = {"models": _model_table(study)}
    warnings = [warnings_table(_identical_models(study))]
    headlines: Headlines = {}
    for scorer in scorers():
        analysis_tables = scorer.tables(study, draws)
        for heading, numbers in scorer.headlines(study, analysis_tables).items():
            headlines.setdefault(heading, {}).update(numbers)
        if "warnings" in analysis_tables:
            warnings.append(analysis_tables.pop("warnings"))
        tables |= analysis_tables
    tables["warnings"] = pd.concat(warnings).drop_duplicates()
    manifest = ScoresManifest(draws=draws, headlines=headlines, tables=list(tables))
    write_scores(folder, manifest, tables)


def _identical_models(study: StudyResults) -> list[Doubt]:
    """Warns where two names in the params stand for the same weights."""
    models_by_weights = defaultdict(list)
    for name, card in study.cards.items():
        models_by_weights[card.weights_sha256].append(name)
    doubts = []
    for names in models_by_weights.values():
        if len(names) > 1:
            message = f"{' and '.join(names)} have identical weights."
            doubts.append(Doubt("identical weights", None, None, None, message))
    return doubts


def _model_table(study: StudyResults) -> pd.DataFrame:
    """Describes each model of the study in a row."""
    rows = [
        ModelRow(
            model=name,
            source=_origin(card),
            revision=card.revision,
            architecture=card.architecture,
            layers=card.layers,
            width=card.width,
            weights_sha256=card.weights_sha256[:_SHOWN_HASH_DIGITS],
        )
        for name, card in study.cards.items()
    ]
    return pd.DataFrame(rows, columns=ModelRow._fields)


def _origin(card: "ModelCard") -> str:
    """Says in a few words where a model's weights came from."""
    if card.architecture == GIVEN:
        return "computed elsewhere"
    if card.tuned_from:
        return f"tuned from {card.tuned_from}"
    if card.random_twin_of:
        return "random weights"
    source = card.hub_id or "a local folder"
    if not card.adapter:
        return source
    base = card.adapter.base_hub_id or "a local model"
    commit = f" at {card.adapter.base_revision}" if card.adapter.base_revision else ""
    return f"{source}: {card.adapter.kind} adapter on {base}{commit}"
