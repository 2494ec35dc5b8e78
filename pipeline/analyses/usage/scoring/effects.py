"""interventions.csv: how each erasure and each steering changes the model's behaviour.

Any alteration of a layer disturbs a model somewhat. So an effect counts only if it differs both
from no change and from the changes under random controls, and to the same side.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.usage.stored import (
    CONCEPT_RESULTS,
    ERASE,
    INTERVENTION_RESULTS,
    REAL,
    InterventionManifest,
)
from pipeline.stats.conventions import LOSS
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.excess import excess_over_controls
from pipeline.stats.inference.intervals import percentile_interval
from pipeline.stats.inference.significance import Scores, paired_tests, with_q_values
from pipeline.store.results import Results
from pipeline.store.study_results import StudyResults

# The first variant of every intervention is the model as it is.
_UNALTERED = 0


class Effect(NamedTuple):
    """The effect of one action, at one layer and strength."""

    intervention: str
    concept: str
    model: str
    task: str
    behaviour: str
    metric: str
    items: int
    action: str
    layer: int
    strength: float
    unaltered: float
    """The score of the model as it is."""
    value: float
    """Its score under the intervention."""
    change: float
    """`value` less `unaltered`."""
    change_low: float
    change_high: float
    random: float
    """The mean change under the random controls."""
    random_low: float
    random_high: float
    excess: float
    """`change` less `random`."""
    excess_low: float
    excess_high: float
    p: float
    toward: str | None
    """The class that a positive strength steers toward."""


class _Behaviour(NamedTuple):
    """The model's score under each variant of one intervention."""

    scores: Scores
    bootstrap: Bootstrap
    items: int
    is_accuracy: bool
    """Whether the score is a share of right answers. Otherwise it is the loss."""


def effects_table(study: StudyResults, draws: int) -> pd.DataFrame:
    """Scores every intervention. Its tests of one action are corrected together."""
    rows: list[Effect] = []
    for name in study[INTERVENTION_RESULTS]:
        rows += _effects(study, name, draws)
    effects = with_q_values(pd.DataFrame(rows, columns=Effect._fields), ["intervention", "action"])
    # Programs may read the other columns by position, so this one comes last.
    effects["toward"] = effects.pop("toward")
    return effects


def _score_variants(results: Results[InterventionManifest], draws: int) -> _Behaviour:
    """Divides each variant's total by the items' total weight, such as their number of tokens."""
    items = results.table("items")
    values = results.table("values")["value"].to_numpy().reshape(-1, len(items))
    # An item without weight was not measured.
    measured = np.flatnonzero(items["weight"])
    values = values[:, measured]
    items = items.iloc[measured]

    bootstrap = Bootstrap(measured, draws, groups=items["group"].to_numpy())
    means = bootstrap.ratio(values, items["weight"].to_numpy(), measured)
    is_accuracy = results.manifest.behaviour != "words"
    hits = bootstrap.totals(values, measured) if is_accuracy else None
    return _Behaviour(Scores(means, means[0, :, None], hits), bootstrap, len(items), is_accuracy)


def _effects(study: StudyResults, name: str, draws: int) -> Iterator[Effect]:
    """Tests each action, layer and strength of one entry under `interventions`."""
    results = study[INTERVENTION_RESULTS][name]
    manifest = results.manifest
    concept = study[CONCEPT_RESULTS][manifest.settings.concept].manifest.settings
    behaviour = _score_variants(results, draws)
    scores = behaviour.scores
    bootstrap = behaviour.bootstrap
    changes = scores.draws - scores.draws[:, [_UNALTERED]]

    altered = results.table("variants")[_UNALTERED + 1 :]
    for (action, layer, strength), variants in altered.groupby(["action", "layer", "strength"]):
        (real,) = variants.index[variants["draw"] == REAL]
        control_changes = changes[:, variants.index[variants["draw"] != REAL]]
        (change,) = paired_tests(scores.take([real]), scores.take([_UNALTERED]), bootstrap)
        excess = excess_over_controls(
            changes[:, real], control_changes, bootstrap, behaviour.is_accuracy
        )
        is_same_side = change.difference * excess.difference > 0
        mean_control_change = control_changes.mean(1, keepdims=True)
        random = percentile_interval(mean_control_change, bootstrap.draw_size).first()
        yield Effect(
            intervention=name,
            concept=manifest.settings.concept,
            model=concept.model,
            task=concept.task,
            behaviour=manifest.behaviour,
            metric="accuracy" if behaviour.is_accuracy else LOSS,
            items=behaviour.items,
            action=action,
            layer=layer,
            strength=strength,
            unaltered=scores.draws[0, _UNALTERED],
            value=scores.draws[0, real],
            change=change.difference,
            change_low=change.ci_low,
            change_high=change.ci_high,
            random=random.value,
            random_low=random.ci_low,
            random_high=random.ci_high,
            excess=excess.difference,
            excess_low=excess.ci_low,
            excess_high=excess.ci_high,
            p=max(change.p, excess.p) if is_same_side else 1.0,
            toward=None if action == ERASE else manifest.toward,
        )
