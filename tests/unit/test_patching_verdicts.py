"""Each comparison of patching and interchange has three outcomes: more, less, and undecided."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pipeline.analyses.patching.presentation.findings import patching_findings
from pipeline.analyses.patching.scoring.scorer import SCORER
from pipeline.analyses.patching.settings import PatchOptions
from pipeline.analyses.patching.stored import CHOSEN, PATCHING_RESULTS

PAIRS = 80
HELD_OUT = np.arange(PAIRS) >= PAIRS // 2
# In each half this has a mean of exactly zero, so a planted tie is a tie.
NOISE = np.resize([0.1, -0.1], PAIRS)


def findings(site="heads", alone=(0.6, 0.2), together=0.8, accuracy=1.0, **methods):
    """Score planted effects, and return the findings. The gap is 1.

    `alone` has the held-out effects of the two cells that do most on the first half.
    """
    items = np.arange(PAIRS)
    texts = dict.fromkeys(["clean_text", "corrupt_text", "right", "wrong"], "")
    pairs = {"item": items, "group": items, "held_out": HELD_OUT, "clean": 1.0, "corrupt": 0.0}
    in_map = {"site": site, "direction": "denoising"}
    first_half = (0.9, 0.3)
    effects = [np.where(HELD_OUT, *both) + NOISE for both in zip(alone, first_half, strict=True)]
    maps = pd.DataFrame(in_map | {"layer": 1, "unit": [0, 1], "trivial": False, "effects": effects})
    spread = np.linspace(-0.02, 0.02, 5)
    noise = NOISE[HELD_OUT]
    sets = []
    for draw, value in enumerate([together, *(0.3 + spread)], CHOSEN):
        members = {"draw": draw, "layers": [1, 1], "units": [0, 1]}
        sets.append(in_map | members | {"effects": value + noise})

    means = {"whole": 3, "probe": 2, "means": 2, "das": 2, "das_control": 1} | methods
    swaps = [("probe_accuracy", np.full(len(noise), accuracy) + noise * (accuracy == 0.5))]
    swaps += [("random", 0.3 + offset + noise) for offset in spread]
    swaps += [(name, mean + noise * scale) for scale, (name, mean) in enumerate(means.items(), 1)]
    tables = {
        "pairs": pd.DataFrame(pairs | texts),
        "maps": maps,
        "sets": pd.DataFrame(sets),
        "swaps": pd.DataFrame(swaps, columns=["method", "effects"]).assign(
            place=0, layer=1, cosine=0.0
        ),
    }
    manifest = SimpleNamespace(
        settings=PatchOptions(model="tiny", top=2, interchange=True),
        model=SimpleNamespace(layers=3),
        metric="logit_difference",
        columns=["subject", "verb"],
        has_regions=True,
        warnings=[],
    )
    study = {PATCHING_RESULTS: {"main": SimpleNamespace(manifest=manifest, table=tables.get)}}
    return " ".join(each.text for each in patching_findings(study, SCORER.tables(study, 100)))


COMPARISONS = {
    "DAS and its control": [
        ({"das_control": 1}, "DAS exceeds that by +1.000"),
        ({"das_control": 3}, "DAS does worse than that, with a difference of −1.000"),
        ({"das_control": 2}, "DAS is not shown to differ from that"),
    ],
    "DAS and the probe": [
        ({"das": 3}, "which is more than the probe's"),
        ({"das": 1}, "which is less than the probe's"),
        ({"das": 2}, "not shown to differ from the probe's"),
    ],
    "the probe and random directions": [
        ({"probe": 2}, "its direction moves the answer more"),
        ({"probe": -1}, "its direction moves the answer less"),
        ({"probe": 0.3}, "its direction is not shown to move"),
    ],
    "the probe and chance": [
        ({"accuracy": 1.0}, "The probe reads the class"),
        ({"accuracy": 0.0}, "The probe does worse than chance"),
        ({"accuracy": 0.5}, "The probe is not shown to read"),
    ],
    "a set and random sets": [
        ({"together": 0.8}, "chose layer 1 head 0 and layer 1 head 1"),
        ({"together": 0.1}, "does worse than random ones"),
        ({"together": 0.3}, "does not confirm that difference"),
    ],
    "a member of a set and nothing": [
        ({"alone": (0.6, -0.2)}, "the opposite effect for layer 1 head 1"),
        ({"alone": (0.6, 0)}, "no such effect for layer 1 head 1"),
    ],
    "the strongest cell and nothing": [
        ({"site": "residual", "alone": (0.6, 0)}, ") of the gap. Interchange"),
        ({"site": "residual", "alone": (-0.2, 0)}, "there it works in the other direction"),
        ({"site": "residual", "alone": (0, 0)}, "of the gap, which the corrected test does not"),
    ],
    "a cell and half of the gap": [
        ({"alone": (0.6, 0)}, "A single patch restores over half"),
        ({"alone": (-0.4, 0)}, "Each of the heads restores less than half"),
        ({"alone": (0.1, 0)}, "None of the heads is shown to restore over half"),
    ],
}


@pytest.mark.parametrize("outcomes", COMPARISONS.values(), ids=COMPARISONS)
def test_each_outcome_has_its_own_words(outcomes):
    for planted, words in outcomes:
        text = findings(**planted)
        assert [said for _, said in outcomes if said in text] == [words]
