"""The table of warnings, which stands below the findings."""

from collections import Counter

import pandas as pd

from pipeline.report.live_text import Count, LiveText
from pipeline.report.table import Table, models_by_row

_COLUMNS = ["message", "task", "model", "corpus", "kind"]
_MOST_OPEN_WARNINGS = 12


def warnings_table(warnings: pd.DataFrame) -> Table:
    """Lists the warnings under their count, which follows the page's model filter."""
    count = Count(Counter(models_by_row(warnings)), " warning", " warnings")
    folded = len(warnings) > _MOST_OPEN_WARNINGS
    return Table.of_scores("warnings", LiveText.of(count), warnings, _COLUMNS, folded=folded)
