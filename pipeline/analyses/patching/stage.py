"""The stage that patches a model between the prompts of one table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.analyses.generation.compute.jobs import ModelJobs
from pipeline.analyses.patching.compute.alignment import Alignment, align_pairs
from pipeline.analyses.patching.compute.choosing import choose_sets
from pipeline.analyses.patching.compute.directions import Comparison, MethodRow
from pipeline.analyses.patching.compute.effects import Cell, Effects
from pipeline.analyses.patching.compute.halves import divide_pairs
from pipeline.analyses.patching.compute.jobs import Request, run_interchange, run_patches
from pipeline.analyses.patching.compute.pairs import PromptPair
from pipeline.analyses.patching.compute.swaps import make_swaps
from pipeline.analyses.patching.compute.table import read_pairs
from pipeline.analyses.patching.compute.trivial import trivial_cells
from pipeline.analyses.patching.settings import PatchSettings
from pipeline.analyses.patching.stored import (
    CHOSEN,
    PATCHING_RESULTS,
    PatchingManifest,
    patching_folder,
)
from pipeline.corpora.sources import notes_to_warn_of
from pipeline.errors import InputError, warn
from pipeline.models.card import library_versions, resolve_layers
from pipeline.models.site_kinds import HEADS, RESIDUAL
from pipeline.runtime.stage import Stage, run
from pipeline.stats.splitting.folds import MIN_GROUPS
from pipeline.store.results import write_results

_MAP_COLUMNS = ["site", "direction", "layer", "unit", "trivial", "effects"]
_SET_COLUMNS = ["site", "direction", "draw", "layers", "units", "effects"]
_TOO_FEW = f"There are fewer than {MIN_GROUPS} different pairs, so none can be held out"


def main(stage: Stage, name: str) -> None:
    """Computes and stores the results of the entry `patch.<name>`."""
    settings = stage.settings(PatchSettings, f"patch.{name}")
    model = ModelJobs(stage, settings.model, purpose="be patched")
    layers_by_site = resolve_layers(model.card.layers, settings.sites, settings.layers or None)
    texts, corpus = read_pairs(stage.watch(Path(settings.source)), settings)
    by_position = set(settings.sites) != {HEADS}
    alignment = align_pairs(texts, model.prompting, settings.add_space, by_position)
    pairs = divide_pairs(texts, settings.seed)
    comparison = _plan_interchange(model, settings, texts, alignment, pairs)
    warnings = [*notes_to_warn_of(corpus), *alignment.warnings]
    if not pairs["held_out"].any():
        warnings.append(f"{_TOO_FEW}, and no component is chosen.")
    for message in warnings:
        warn(message)

    map_rows = []
    set_rows: list[tuple[Any, ...]] = []
    for site, layers in layers_by_site.items():
        named_layers = layers if settings.layers else ()
        request = Request(site, settings.directions, named_layers, len(alignment.columns))
        patches, measured = run_patches(model, alignment.pairs, request, f"{site} patches")
        cells = [cell for (cell,) in patches]
        is_trivial = trivial_cells(site, cells, alignment.pairs, model.card.layers)
        for direction, effects in zip(settings.directions, measured.effects, strict=True):
            for cell, trivial, row in zip(cells, is_trivial, effects, strict=True):
                map_rows.append((site, direction, *cell, trivial, row))
        if site != RESIDUAL:
            set_rows += _patch_together(model, settings, alignment, pairs, site, cells, measured)

    pairs = pairs.assign(
        clean=measured.clean,
        corrupt=measured.corrupt,
        clean_text=[pair.clean.text for pair in texts],
        corrupt_text=[pair.corrupt.text for pair in texts],
        right=[pair.right for pair in texts],
        wrong=[pair.wrong or "" for pair in texts],
    )
    swap_rows = run_interchange(model, comparison) if comparison else []
    tables = {
        "pairs": pairs,
        "maps": pd.DataFrame(map_rows, columns=_MAP_COLUMNS),
        "sets": pd.DataFrame(set_rows, columns=_SET_COLUMNS),
        "swaps": pd.DataFrame(swap_rows, columns=MethodRow._fields),
    }
    manifest = PatchingManifest(
        settings=settings,
        model=model.card,
        prompt=alignment.prompt_settings,
        added_bos=alignment.added_bos,
        corpus=corpus,
        columns=alignment.columns,
        has_regions=alignment.has_regions,
        libraries=library_versions(),
        warnings=warnings,
    )
    write_results(patching_folder(name), PATCHING_RESULTS, manifest, tables)


def _patch_together(
    model: ModelJobs,
    settings: PatchSettings,
    alignment: Alignment,
    pairs: pd.DataFrame,
    site: str,
    cells: list[Cell],
    measured: Effects,
) -> Iterator[tuple[Any, ...]]:
    """Chooses a map's top cells on the first half, and patches them on the held-out half."""
    is_first = ~pairs["held_out"].to_numpy()
    held_out = [alignment.pairs[index] for index in np.flatnonzero(~is_first)]
    gaps = (measured.clean - measured.corrupt)[is_first]
    for direction, effects in zip(settings.directions, measured.effects, strict=True):
        sets = choose_sets(cells, effects[:, is_first], gaps, settings)
        if held_out and sets:
            request = Request(site, [direction], patches=sets)
            _, together = run_patches(model, held_out, request, f"{site} sets")
            for draw, (members, row) in enumerate(
                zip(sets, together.effects[0], strict=True), CHOSEN
            ):
                layers, units = np.transpose(members)
                yield site, direction, draw, layers, units, row


def _plan_interchange(
    model: ModelJobs,
    settings: PatchSettings,
    texts: list[PromptPair],
    alignment: Alignment,
    pairs: pd.DataFrame,
) -> Comparison | None:
    """Checks all that interchange needs, before the model is run for anything."""
    if not settings.interchange:
        return None
    if not pairs["held_out"].any():
        raise InputError(f"{_TOO_FEW} for `interchange`.")
    swaps = make_swaps(texts, alignment, settings.interchange, model.prompting.tokenizer)
    layers = resolve_layers(model.card.layers, [RESIDUAL], settings.interchange.layers or None)
    first_half = pairs[~pairs["held_out"]]
    return Comparison(
        fitted=[swaps[index] for index in first_half.index],
        groups=first_half["item"].tolist(),
        held_out=[swaps[index] for index in pairs.index[pairs["held_out"]]],
        layers=sorted(set(layers[RESIDUAL])),
        seed=settings.seed,
    )


if __name__ == "__main__":
    run("patch", main)
