"""Every table of scores, from a study's results."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pipeline.analyses.finetuning.scoring.tables import tuning_tables
from pipeline.analyses.probing.scoring.headlines import headline_metrics
from pipeline.analyses.probing.scoring.tables import probe_tables
from pipeline.analyses.similarity.stored import SimilarityRow
from pipeline.analyses.surprisal.scoring.lens_tables import lens_tables
from pipeline.analyses.surprisal.scoring.pair_tables import pair_tables
from pipeline.analyses.surprisal.scoring.surprisal_tables import surprisal_tables
from pipeline.analyses.transfer.scoring.tables import transfer_tables
from pipeline.analyses.usage.scoring.tables import usage_tables
from pipeline.models.settings import GIVEN
from pipeline.report.sites import with_sites
from pipeline.store.scores import ScoresManifest, Tables, write_scores
from pipeline.store.study_results import StudyResults
from pipeline.vectors.stored import RESIDUAL

if TYPE_CHECKING:
    from pipeline.models.card import ModelCard

_ANALYSES = (
    probe_tables,
    transfer_tables,
    tuning_tables,
    surprisal_tables,
    pair_tables,
    lens_tables,
    usage_tables,
)
_MODEL_COLUMNS = "model source revision architecture layers width weights_sha256".split()


def score_study(study: StudyResults, draws: int, folder: Path) -> None:
    """`draws` is the size of every bootstrap."""
    tables: Tables = {"similarity": _similarity_table(study), "models": _model_table(study)}
    for analysis in _ANALYSES:
        for name, table in analysis(study, draws).items():
            # Several analyses add to the warnings.
            if name in tables:
                table = pd.concat([tables[name], table]).drop_duplicates()
            tables[name] = table
    headlines = headline_metrics(study, tables)
    tables = with_sites(tables)
    write_scores(folder, ScoresManifest(draws=draws, headlines=headlines, tables=[*tables]), tables)


def _similarity_table(study: StudyResults) -> pd.DataFrame:
    columns = ["corpus", *SimilarityRow._fields]
    # Results of 0.1.0 have no sites.
    parts = [
        results.table("similarity")
        .reindex(columns=columns, fill_value=RESIDUAL)
        .assign(corpus=corpus)
        for corpus, results in study.similarity.items()
    ]
    return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)


def _model_table(study: StudyResults) -> pd.DataFrame:
    rows = []
    for name, card in study.cards().items():
        shape = (card.architecture, card.layers, card.width)
        rows.append((name, _origin(card), card.revision, *shape, card.weights_sha256[:16]))
    return pd.DataFrame(rows, columns=_MODEL_COLUMNS)


def _origin(card: "ModelCard") -> str:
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
