"""What a format is shown of a file, to say whether it is its own."""

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.header import TOP_ROWS, find_header

_LINES, _CHARACTERS = 200, 5000


class Head(list[str]):
    """The first lines that are not blank. `blocks` has them as the blank lines group them."""

    def __init__(self, source: SourceFile, cut: bool = False) -> None:
        self.source = source
        self.blocks: list[list[str]] = []
        previous = -1
        for number, line in source.lines(cut):
            if not line.strip():
                continue
            if number > previous + 1:
                self.blocks.append([])
            previous = number
            self.append(line[:_CHARACTERS])
            self.blocks[-1].append(self[-1])
            if len(self) == _LINES:
                break

    def tabbed_header(self) -> list[str]:
        """The names of the columns, if this is a table with tabs and a header."""
        rows = [[cell.strip(' "') for cell in line.split("\t")] for line in self[:TOP_ROWS]]
        at = find_header(list(enumerate(rows)), self.source.options)
        return [] if at is None or len(rows[at]) < 2 else rows[at]
