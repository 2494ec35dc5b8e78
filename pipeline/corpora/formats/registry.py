"""The list of corpus formats, and how a file's format is detected.

A format is a module that has three names:

- `SUFFIXES` lists the file suffixes that the format may have.
- `recognises(name, head)` says whether a file is of this format. It gets the file's name in lower
  case, and the file's first lines as a `Head`.
- `read(source)` yields the file's sentences.
"""

from types import ModuleType

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.head import Head
from pipeline.registry import Registry

# The first format to recognise a file reads it, so the most specific ones come first.
FORMATS: Registry[ModuleType] = Registry(
    "pipeline.corpora.formats",
    {
        "xlsx": "xlsx",
        "parquet": "parquet",
        "onestop": "onestop",
        "conllulex": "conllulex",
        "senteval": "senteval",
        "semeval": "semeval",
        "brackets": "brackets",
        "tacred": "tacred",
        "columns": "word_columns",
        "conllu": "conllu",
        "json": "json_rows",
        "label_first": "label_first",
        "csv": "delimited",
        "text": "plain_text",
    },
)
SUFFIXES: set[str] = set().union(*(module.SUFFIXES for module in FORMATS.values()))
# Files with these suffixes are refused, so that they are not mistaken for plain text.
UNREAD = ".xls .ods .docx .pdf .tar .tgz .zip .gz .zst .7z .rar".split()


def detect_format(source: SourceFile) -> str:
    """Name a file's format, from its suffix or, if that leaves a choice, from its first lines.

    Raises:
        InputError: If files of this kind are not read, or if the file is empty.
    """
    suffix = source.suffix
    if suffix in UNREAD:
        raise source.error(
            None, f"{suffix} files are not read. Unpack it, or save it as xlsx or CSV."
        )
    candidates = [name for name, module in FORMATS.items() if suffix in module.SUFFIXES]
    if len(candidates) == 1:
        return candidates[0]

    head = Head(source, cut=suffix == ".json")
    if not head:
        raise source.error(None, "the file is empty.")
    # A file with an unknown suffix may be of any format.
    for name in candidates or FORMATS:
        if FORMATS[name].recognises(source.name.casefold(), head):
            return name
    return candidates[-1]
