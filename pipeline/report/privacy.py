"""Withholding warnings in a private study, whose report is pushed and must quote no text."""

import re
from collections.abc import Sequence

import pandas as pd

# A warning puts data in quotation marks, unless it lists classes.
_QUOTATION = re.compile(r"""(?<!\w)['"]|^Classes """)
_WITHHELD = "This warning may quote the private data. `open_study` has it, in the table `warnings`."


def withhold(warnings: pd.DataFrame, is_withheld: pd.Series) -> pd.DataFrame:
    """Replaces the messages of the marked rows by a note that says where to read them."""
    messages = warnings["message"].mask(is_withheld, _WITHHELD)
    return warnings.assign(message=messages).drop_duplicates()


def withhold_quotations(warnings: pd.DataFrame, kinds: Sequence[str]) -> pd.DataFrame:
    """Withholds each warning of these kinds that quotes something.

    Args:
        warnings: The study's table of warnings.
        kinds: Those that pass on a note about the user's rows, such as one from a file's reader.
    """
    has_quotation = warnings["message"].map(lambda message: bool(_QUOTATION.search(message)))
    return withhold(warnings, warnings["kind"].isin(kinds) & has_quotation.astype(bool))
