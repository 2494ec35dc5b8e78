"""Tells the user which column of a table was read as what, so that a wrong guess can be seen."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from pipeline.corpora.columns import Columns
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.settings import NUMBERED_PREFIX
from pipeline.corpora.unused_columns import unused_note


def note_columns(
    source: SourceFile,
    header: Sequence[str],
    columns: Columns,
    names_in_file: Mapping[str, str | None],
) -> None:
    """Adds notes on the columns' roles, on the unused columns and on doubtful guesses.

    Args:
        source: It gets the notes.
        header: Each column's name.
        columns: Their roles.
        names_in_file: What the file calls a column of `header`, if that differs. A column that
            has None here is not in the file, and is not mentioned.
    """
    has_header = source.options.header

    def list_names(names: Iterable[str]) -> str:
        """Lists columns as the user knows them."""
        shown = []
        for name in names:
            name_in_file = names_in_file.get(name, name)
            if name_in_file is None:
                continue
            if not has_header:
                name_in_file = name_in_file.removeprefix(NUMBERED_PREFIX)
            shown.append(name_in_file or "the one without a name")
        return ", ".join(shown)

    def list_positions(positions: Iterable[int]) -> str:
        return list_names(header[position] for position in positions)

    covariates = []
    labels = []
    for name, positions in columns.labels.items():
        description = list_positions(positions)
        if name in columns.means:
            description = f"the mean of {description} (as {name})"
        if name in source.options.joint_labels:
            description = f"{description} (together, as {name})"
        if name in source.options.covariate_columns:
            covariates.append(description)
        else:
            labels.append(description)

    roles = {role: list_positions([position]) for role, position in columns.single_roles().items()}
    roles["target"] = list_positions(chain(*columns.targets))
    roles["covariates"] = ", ".join(covariates)
    roles["labels"] = ", ".join(filter(None, labels)) if labels else "none"
    parts = [f"{role}: {description}" for role, description in roles.items() if description]
    if parts:
        subject = "Columns" if has_header else "Columns, counted from 0,"
        source.note(f"{subject} read as {'; '.join(parts)}.")

    unused = list_names(columns.unused)
    if unused:
        source.note(unused_note(unused))
    for doubt in columns.doubts:
        source.doubt(doubt)
