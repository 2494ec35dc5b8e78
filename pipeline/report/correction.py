"""What a reader is told where an interval stands beside a corrected test.

Tests are corrected for multiple comparisons, and intervals are not. So an interval can exclude zero
although its test fails, and without a word on that, the two seem to contradict each other.
"""

from pipeline.report.estimate import Estimate

CORRECTION_NOTE = (
    "Tests are corrected for multiple comparisons and intervals are not, so a test can fail where "
    "its interval shows a difference."
)
_STRICTER_TEST = (
    "The verdict follows a test that is stricter than the interval, and that is corrected for "
    "multiple comparisons."
)


def stricter_test_note(estimate: Estimate, is_significant: bool = False, null: float = 0) -> str:
    """Gives a sentence, after a space, if a test failed although its interval excludes `null`.

    Args:
        estimate: The number that a finding has just quoted, with its interval.
        is_significant: The verdict of its corrected test.
        null: What it was tested against: zero for a difference, or chance for a score.
    """
    excludes_null = estimate.low > null or estimate.high < null
    return f" {_STRICTER_TEST}" if excludes_null and not is_significant else ""


def above_chance_note(score: Estimate, chance: float) -> str:
    """Gives `stricter_test_note` for a score that is not shown to be above chance."""
    return stricter_test_note(score, null=chance) if score.value > chance else ""
