"""What a format is shown of a file, to say whether it is its own."""

from pipeline.corpora.decoding import MAX_LINE_CHARACTERS, SourceFile

_LINES, _CHARACTERS = 200, 5000


class Head(list[str]):
    """The first lines that are not blank. `blocks` has them as the blank lines group them."""

    def __init__(self, source: SourceFile, limit: int = MAX_LINE_CHARACTERS) -> None:
        self.source = source
        self.blocks: list[list[str]] = []
        previous = -1
        for number, line in source.lines(limit):
            if not line.strip():
                continue
            if number > previous + 1:
                self.blocks.append([])
            previous = number
            self.append(line[:_CHARACTERS])
            self.blocks[-1].append(self[-1])
            if len(self) == _LINES:
                break
