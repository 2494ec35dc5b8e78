"""What the stage `patch` stores: the effect of each change on each pair of prompts.

| Table | A row for each | Columns |
|---|---|---|
| `pairs` | pair | `item`, `group`, `held_out`, `clean` and `corrupt` (the measure), and its texts |
| `maps` | cell | `site`, `direction`, `layer`, `unit`, `trivial`, and the `effects` |
| `sets` | set of cells | `site`, `direction`, `draw`, `layers`, `units`, and the `effects` |
| `swaps` | direction | `place`, `layer`, `method`, `cosine` with the probe's, and the `effects` |

A `unit` is a head, or a column of the map of positions. The effects of `sets` and `swaps` are on
the held-out pairs alone. An effect is a change in the measure, and is not yet divided by anything.
The residual stream has no `sets`: its layers hand on the same information, so that even random
cells together can restore everything.
"""

from pathlib import Path
from typing import Any

from pipeline.analyses.patching.settings import PatchOptions
from pipeline.corpora.stored import CorpusInfo
from pipeline.models.card import ModelCard
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS

# The `draw` of the set that was chosen, and is no random control.
CHOSEN = -1

# The column of a last token that is in no region, and what is said of a region that has it.
LAST_TOKEN = "last token"
ENDS_PROMPT = " (with the last token)"

# The metrics of patching and of interchange.
SHARE_OF_GAP = "share_of_gap"
LOG_ODDS = "log_odds"

# The methods of interchange.
WHOLE = "whole"
PROBE = "probe"
MEANS = "means"
DAS = "das"
DAS_CONTROL = "das_control"
RANDOM = "random"
PROBE_ACCURACY = "probe_accuracy"
"""Its `effects` are the share of each pair's two prompts that the probe classes rightly."""
PROBE_CHANCE = 0.5

# A ratio needs a gap of this many logits, or nats. With enough pairs, its p must be below this too.
LEAST_GAP = 0.1
GAP_ALPHA = 0.01
LEAST_TESTED_PAIRS = 5

# Directions are found on at most this many pairs, which DAS then sees once in each direction.
MAX_FITTED_PAIRS = 200
RANDOM_DIRECTIONS = 5
DAS_STEPS = 100
DAS_BATCH = 4
DAS_RATE = 0.005


class PatchingManifest(Record):
    """Says which model was patched, and on what."""

    settings: PatchOptions
    model: ModelCard
    prompt: dict[str, Any]
    """The prompt's settings as they took effect."""
    added_bos: bool
    corpus: CorpusInfo
    columns: list[str]
    """The names of the regions or, without any, the first clean prompt's tokens."""
    has_regions: bool
    libraries: dict[str, str]
    warnings: list[str]

    @property
    def metric(self) -> str:
        """What is measured on each prompt."""
        return "log_probability" if self.settings.minimal_pairs == "context" else "logit_difference"


PATCHING_RESULTS = Format("results/patching", 1, PatchingManifest)


def patching_folder(name: str) -> Path:
    """Gives the folder of the results of this entry under `patch`."""
    return RESULTS / "patching" / name


def why_no_ratio(gap: float) -> str:
    """Says why a mean gap between clean and corrupt cannot be divided by."""
    if abs(gap) < LEAST_GAP:
        return "The clean and corrupt prompts hardly differ"
    return "The clean and corrupt prompts do not differ reliably enough"
