"""The params under `similarity`."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt

from pipeline.analyses.similarity.registry import MEASURES
from pipeline.errors import InputError
from pipeline.models.settings import Pooling
from pipeline.registry import short_name
from pipeline.schema import SEED_RANGE, Settings, as_list, at_most


def _refuse_standardised_name(name: str) -> str:
    """Refuses a user's measure that would be taken for the standardised form of another."""
    if short_name(name).endswith("_standardised"):
        raise InputError(
            f"{name} would be called '{short_name(name)}' in the results, where that ending marks "
            "the standardised form of a measure. Rename it."
        )
    return name


MeasureName = Annotated[
    str, AfterValidator(MEASURES.known), AfterValidator(_refuse_standardised_name)
]
MeasureNames = Annotated[
    tuple[MeasureName, ...],
    BeforeValidator(as_list),
    at_most(100),
    AfterValidator(MEASURES.distinct),
]


class SimilaritySettings(Settings):
    """Which measures are taken, on which vectors, and between which layers."""

    measures: MeasureNames = ("rsa", "svcca", "pwcca", "cka")
    standardise: bool = True
    """Whether each measure is also taken on z-scored neurons."""
    pooling: Pooling = "mean"
    max_rows: Annotated[int, at_most(1_000_000)] = Field(default=5000, ge=4)
    """A corpus with more examples is sampled down to this many."""
    cca_window: NonNegativeInt | None = None
    """SVCCA and PWCCA skip two layers whose depths differ by more layers than this."""
    noise_floor: bool = True
    """Whether layers of like depth are also compared with one side's rows shuffled."""
    words: bool = True
    """Whether the vectors of words are compared, beside those of sentences."""
    seed: Annotated[int, SEED_RANGE] = 0
    """It decides the sample of examples, and the shuffle for the noise floor."""
