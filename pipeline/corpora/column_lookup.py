"""Finds a column of a table by its name, and says what the table has when that fails."""

from collections.abc import Sequence

from pipeline.corpora.column_names import column_key
from pipeline.corpora.settings import ReadOptions
from pipeline.errors import InputError, did_you_mean

NO_HEADER_ADVICE = "If the first row is no header, set `header: false`."


class ColumnLookup:
    """What is known of a table's columns before their roles are chosen.

    Attributes:
        header: Each column's name.
        keys: Each column's `column_key`.
        sample: For each column, the cells of the top rows that are not empty.
        options: The user's options for reading.
        label_keys: The keys under `label_columns` and `joint_labels`. No other role is guessed for
            these columns.
        listing: A sentence that lists the columns, for messages.
    """

    def __init__(
        self, header: Sequence[str], sample: Sequence[Sequence[str]], options: ReadOptions
    ) -> None:
        self.header = header
        self.keys = [column_key(name) for name in header]
        self.sample = sample
        self.options = options
        label_names = [*(options.label_columns or ()), *options.joint_columns()]
        self.label_keys = {column_key(name) for name in label_names}
        self.listing = f"The columns are: {', '.join(self._descriptions())}."

    def position(self, name: str, param: str) -> int:
        """Returns the position of the column with this name.

        Args:
            name: It is compared by its `column_key`.
            param: The option that asks for the column, for the message.

        Raises:
            InputError: If no column has the name, or two have.
        """
        key = column_key(name)
        if key not in self.keys:
            is_by_number = name.isdecimal() and self.options.header
            advice = NO_HEADER_ADVICE if is_by_number else did_you_mean(name, self.header)
            sentences = [f"`{param}` names no column '{name}'.", advice, self.listing]
            raise InputError(" ".join(filter(None, sentences)))
        if self.keys.count(key) > 1:
            raise InputError(f"two columns are called '{name}'. Rename one.")
        return self.keys.index(key)

    def _descriptions(self) -> list[str]:
        """Describes each column by its name or, without a header, by its number and top cells."""
        if self.options.header:
            return [name[:40] for name in self.header if name]
        descriptions = []
        for position, cells in enumerate(self.sample):
            top_cells = ", ".join(cell[:20] for cell in cells[:2])
            descriptions.append(f"{position} ({top_cells})")
        return descriptions
