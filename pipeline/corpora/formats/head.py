"""The first lines of a file, by which each format decides whether it can read the file."""

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.header import TOP_ROWS, find_header

_MAX_LINES = 200
_MAX_LINE_CHARACTERS = 5000


class Head(list[str]):
    """A head lists the first lines of a file that are not blank.

    Args:
        source: The file to look at.
        cut: Whether a line over the length limit is cut short instead of refused. A JSON document
            may be one very long line.

    Attributes:
        blocks: The same lines, grouped as the blank lines between them divide them.
    """

    def __init__(self, source: SourceFile, cut: bool = False) -> None:
        self.source = source
        self.blocks: list[list[str]] = []
        previous_number = -1
        for number, line in source.lines(cut):
            if not line.strip():
                continue
            if number > previous_number + 1:
                self.blocks.append([])
            previous_number = number
            line = line[:_MAX_LINE_CHARACTERS]
            self.append(line)
            self.blocks[-1].append(line)
            if len(self) == _MAX_LINES:
                break

    def tabbed_header(self) -> list[str]:
        """Return the column names of a table with tabs and a header, or else an empty list."""
        rows = []
        for line in self[:TOP_ROWS]:
            rows.append([cell.strip(' "') for cell in line.split("\t")])
        header_index = find_header(list(enumerate(rows)), self.source.options)
        if header_index is None or len(rows[header_index]) < 2:
            return []
        return rows[header_index]
