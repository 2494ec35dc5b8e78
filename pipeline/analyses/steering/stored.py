"""What the stage `steer` stores: the direction at each layer, and the trials.

A trial is the model under one change, on the dev prompts or on the test prompts. The tables
`answers` and `neutral` have its measurements, and point to a row of `trials`.
"""

from pathlib import Path
from typing import Any, NamedTuple

from pipeline.analyses.steering.settings import SteerOptions
from pipeline.corpora.stored import CorpusInfo
from pipeline.models.card import ModelCard
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS

# What a trial does to the model.
NONE = "none"
ADD = "add"
ABLATE = "ablate"
ASK = "ask"
# The `draw` of a trial that is no random control.
REAL = -1

BEHAVIOUR = "behaviour"
KL = "kl_divergence"
PERPLEXITY = "perplexity"
REPETITION = "repetition"
MEASURES = (BEHAVIOUR, KL, PERPLEXITY, REPETITION)


class Trial(NamedTuple):
    """One change to the model."""

    action: str = NONE
    layers: tuple[int, ...] = ()
    """Where the direction is added. Under ablation, the one layer at which it was fitted."""
    strength: float = 0
    draw: int = REAL


class SteeringManifest(Record):
    """Says which direction steered which model, and on what."""

    settings: SteerOptions
    model: ModelCard
    prompt: dict[str, Any]
    """The prompt's settings as they took effect."""
    corpus: CorpusInfo
    """The prompts."""
    neutral: str | None
    """The title of the user's neutral texts."""
    toward: str
    away: str | None
    """The other class, where there are only two."""
    pooling: str
    examples: int
    """How many vectors the direction was fitted on."""
    lengths: dict[int, float]
    """The direction's own length at each layer."""
    is_share: bool
    """Whether the behaviour is true or false, and not a number."""
    libraries: dict[str, str]
    warnings: list[str]


STEERING_RESULTS = Format("results/steering", 1, SteeringManifest)


def steering_folder(name: str) -> Path:
    """Gives the folder of the results of this entry under `steer`."""
    return RESULTS / "steering" / name


def direction_file(layer: int) -> str:
    """Names the file, in that folder, of the direction at one layer."""
    return f"direction_{layer:02}.safetensors"
