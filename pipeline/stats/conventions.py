"""The names and thresholds that computing, scoring and the report must agree on."""

# A condition of conditional probing is one of the first two, then what is given.
ALONE = "only_"
BESIDE = "beside_"
COVARIATES = "covariates"
CONFIDENCE = "confidence"
# Before the name of a baseline, this says that it read a conversation without its answer.
OF_PROMPT = "prompt_"


def is_baseline(condition: str) -> bool:
    """Say whether this condition of a task is answered without reading any layer."""
    if condition in (ALONE + COVARIATES, ALONE + CONFIDENCE):
        return True
    if condition.startswith((ALONE, BESIDE)):
        return False
    return condition not in ("task", "control", "random_weights")


# By the kind of task.
MAIN_METRIC = {
    "classification": "accuracy",
    "regression": "r2",
    "distance": "uuas",
    "depth": "root_accuracy",
}
# The metric of word prediction, in which more is worse.
LOSS = "bits_per_token"
# A corrected p below this gives a verdict.
ALPHA = 0.05
