"""The names and thresholds that computing, scoring and the report must agree on."""

# A condition of conditional probing is one of the first two, then what is given.
ALONE = "only_"
BESIDE = "beside_"
COVARIATES = "covariates"


def is_baseline(condition: str) -> bool:
    """Whether this condition of a task uses no model."""
    of_a_model = condition.startswith((ALONE, BESIDE)) and condition != ALONE + COVARIATES
    return not of_a_model and condition not in ("task", "control", "random_weights")
