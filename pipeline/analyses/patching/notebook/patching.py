"""Patching between prompts that are given in memory."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from pipeline.analyses.generation.compute.prompting import Prompting
from pipeline.analyses.generation.notebook.answering import Speaker
from pipeline.analyses.patching.compute.alignment import align_pairs
from pipeline.analyses.patching.compute.effects import map_cells, patch_effects
from pipeline.analyses.patching.compute.pairs import MarkedText, PromptPair
from pipeline.analyses.patching.compute.runs import PairRunner
from pipeline.analyses.patching.compute.trivial import trivial_cells
from pipeline.analyses.patching.scoring.maps import PairSample
from pipeline.analyses.patching.settings import DENOISING, NOISING, PatchOptions
from pipeline.analyses.patching.stored import why_no_ratio
from pipeline.errors import InputError
from pipeline.models.site_kinds import HEADS, RESIDUAL
from pipeline.notebook.arguments import as_list, as_text, prompt_text
from pipeline.notebook.vectors import embed_settings
from pipeline.stats.conventions import ALPHA
from pipeline.stats.inference.significance import benjamini_hochberg


def read_arguments(
    clean: Any, corrupt: Any, answers: Any, site: str, layers: Any, direction: str, add_space: bool
) -> tuple[list[PromptPair], PatchOptions]:
    """Check the arguments of `layerscope.patch` that need no model."""
    if direction not in (DENOISING, NOISING):
        raise InputError(f"direction must be {DENOISING} or {NOISING}, and is {direction!r}.")
    where = embed_settings(layers, site)
    choices = {"sites": where.sites, "layers": where.layers or (), "directions": direction}
    options = PatchOptions.parse(choices | {"model": "", "add_space": add_space})

    if isinstance(answers, pd.DataFrame):
        answers = answers.to_numpy()
    columns = [as_list(clean, "clean"), as_list(corrupt, "corrupt"), as_list(answers, "answers")]
    counts = [len(column) for column in columns]
    if len(set(counts)) > 1 or not counts[0]:
        raise InputError(
            "Give one or more clean prompts, with as many corrupt ones and pairs of answers. There "
            f"are {counts[0]}, {counts[1]} and {counts[2]}."
        )
    pairs = []
    for index, (*prompts, answer_pair) in enumerate(zip(*columns, strict=True)):
        texts = as_list(answer_pair, f"answers[{index}]")
        if len(texts) != 2 or not all(isinstance(text, str) and text for text in texts):
            raise InputError(
                f"answers[{index}] must be a right and a wrong continuation, such as (' Mary', "
                f"' John'), and is {answer_pair!r:.80}."
            )
        right, wrong = (text if text.isspace() else as_text(text, index) for text in texts)
        # A space at the end of a prompt would become a token, where it belongs to the answer's.
        spaces = " " if add_space else ""
        marked = [MarkedText.parse(prompt_text(text, index).rstrip(spaces)) for text in prompts]
        pairs.append(PromptPair(f"Row {index}", marked[0], marked[1], right, wrong))
    return pairs, options


def patch_prompts(
    speaker: Speaker,
    pairs: list[PromptPair],
    options: PatchOptions,
    prompting: Prompting,
    interventions: Any = None,
) -> pd.DataFrame:
    """Make the table that `layerscope.patch` returns."""
    (kind,) = options.sites
    alignment = align_pairs(pairs, prompting, options.add_space, by_position=kind != HEADS)
    for message in alignment.warnings:
        warnings.warn(message, stacklevel=3)
    model = speaker.model
    cells = map_cells(model, kind, options.layers, len(alignment.columns))
    with speaker.intervening(interventions):
        patches = [[cell] for cell in cells]
        measured = patch_effects(
            PairRunner(model), alignment.pairs, kind, patches, options.directions
        )

    items = pd.factorize(np.array([pair.key for pair in pairs], object))[0]
    measures = {"clean": measured.clean, "corrupt": measured.corrupt}
    sample = PairSample(pd.DataFrame({"item": items, "group": items, **measures}))
    if not sample.has_ratio:
        warnings.warn(
            f"{why_no_ratio(sample.gap.difference)}, so there is no ratio. Their logit "
            f"differences are {measured.clean.mean():.3f} and {measured.corrupt.mean():.3f} on "
            "average. `effect` has the change that each patch makes.",
            stacklevel=3,
        )
    table = pd.DataFrame(cells, columns=["layer", "head" if kind == HEADS else "position"])
    is_trivial = trivial_cells(kind, cells, alignment.pairs, model.card.layers)
    table = table.join(sample.score(measured.effects[0], is_trivial))
    p = table.pop("p").dropna()
    table["q"] = pd.Series(benjamini_hochberg(p), p.index, float)
    table["significant"] = table["q"] < ALPHA
    if kind == RESIDUAL:
        table["trivial"] = is_trivial
    if kind != HEADS:
        names = [alignment.columns[position] for position in table["position"]]
        table["region" if alignment.has_regions else "token"] = names
    table.attrs = {name: float(values.mean()) for name, values in measures.items()}
    return table
