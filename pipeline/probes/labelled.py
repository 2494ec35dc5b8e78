"""A classification or regression task, from its table to its predictions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from pipeline.probes.data import Splits
from pipeline.probes.outcome import Outcome, Run, outcome_tables
from pipeline.probes.runner import LayerSource, is_convex, probe_names, run_task
from pipeline.probes.settings import ProbeSettings
from pipeline.tasks.controls import labels_by_type, permuted_labels

_CONSTANCY_SAMPLE = 64


def probe_labels(
    source: LayerSource,
    table: pd.DataFrame,
    kind: str,
    rounds: list[Splits[NDArray]],
    settings: ProbeSettings,
    device: torch.device,
) -> Outcome:
    """`table` has `row`, `sentence`, `split`, `label`, `length`, `text`, and for words `form`."""
    numeric = kind == "regression"
    if numeric:
        names, values = None, table["label"].to_numpy().astype(float)
    else:
        values, names = pd.factorize(table["label"], sort=True)
    labels = {"task": values}
    if settings.controls and "form" in table:
        labels["control"] = labels_by_type(values, table["form"].str.casefold().to_numpy(), seed=0)
    elif settings.controls:
        labels["control"] = permuted_labels(values, table["split"].to_numpy(), seed=0)
    classes = None if names is None else len(names)
    # Capacity lets a probe memorise word types, but no probe can learn permuted labels.
    result = run_task(
        source, labels, classes, rounds, settings, device, control_mlp="form" in table
    )

    runs, gold, predicted, bits = [], [], [], []
    probes = probe_names(settings)
    for (probe, condition), fit in result.fits.items():
        seeds = [None] if is_convex(settings, probes[probe]) else settings.seeds
        for layer, at in np.ndindex(fit.dev_score.shape):
            facts = [part[layer, at].item() for part in (fit.dev_score, fit.l2, fit.converged)]
            runs.append(Run(probe, condition, layer, seeds[at], *facts))
            gold.append(labels[condition][result.rows])
            predicted.append(fit.predicted[layer, at])
            bits.append(fit.bits[layer, at])
    for name, predict in _baselines(table, numeric, settings):
        runs.append(Run(next(iter(probes)), name))
        gold.append(values[result.rows])
        predicted.append(np.concatenate([predict(values, rows, numeric) for rows in rounds]))
        bits.append(np.full(len(result.rows), np.nan, np.float32))

    def column(parts: list[NDArray]) -> Any:
        joined = np.concatenate(parts)
        return joined if names is None else pd.Categorical.from_codes(joined, categories=names)

    tested = table.iloc[result.rows]
    examples = pd.DataFrame(
        {"example": result.rows, **{c: tested[c].to_numpy() for c in ("row", "sentence", "text")}}
    )
    columns = {"gold": column(gold), "predicted": column(predicted), "bits": np.concatenate(bits)}
    about: dict[str, Any] = {"constant_layers": _constant_layers(source, len(table))}
    if not numeric:
        hits = [values[rows.test] == np.bincount(values[rows.train]).argmax() for rows in rounds]
        about["chance"] = float(np.concatenate(hits).mean())
    if result.code_length is not None:
        about |= {
            "code_length": result.code_length.tolist(),
            "uniform_code_length": result.uniform_code_length,
        }
    views = {} if numeric else result.views
    if views:
        from pipeline.probes.clustering import kmeans_nmi

        about["nmi"] = {
            name: kmeans_nmi(view, values[rounds[0].test], settings.seeds)
            for name, view in views.items()
        }
    return Outcome(about, outcome_tables(runs, examples, columns), views)


def _baselines(
    table: pd.DataFrame, numeric: bool, settings: ProbeSettings
) -> Iterator[tuple[str, Callable[..., NDArray]]]:
    if not settings.baselines:
        return
    from pipeline.probes import baselines

    if "majority" in settings.baselines:
        yield "mean" if numeric else "majority", baselines.majority
    if "length" in settings.baselines:
        yield "length", partial(baselines.by_length, table["length"].to_numpy())
    if "lexical" in settings.baselines and "form" in table:
        yield "word_identity", partial(baselines.by_lookup, table["form"].to_numpy())
    elif "lexical" in settings.baselines:
        yield "bag_of_words", partial(baselines.bag_of_words, table["text"].tolist())


def _constant_layers(source: LayerSource, examples: int) -> list[int]:
    """Such as BERT's layer 0 under `cls`, where a probe that always answers alike is no fault."""
    sample = np.unique(np.linspace(0, examples - 1, _CONSTANCY_SAMPLE).astype(int))
    return [
        layer
        for layer in range(source.layers)
        if not np.ptp(source.read(layer, sample), axis=0).any()
    ]
