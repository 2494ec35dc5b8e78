"""The formats. Each module has `SUFFIXES`, `recognises(name, head)` and `read(source)`."""

from types import ModuleType

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.head import Head
from pipeline.registry import Registry

# The first to recognise a file reads it, so the most specific come first.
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
SUFFIXES = {suffix for module in FORMATS.values() for suffix in module.SUFFIXES}
UNREAD = ".xls .ods .docx .pdf .tar .tgz .zip .gz .zst .7z .rar".split()


def detect_format(source: SourceFile) -> str:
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
    for name in candidates or FORMATS:
        if FORMATS[name].recognises(source.name.casefold(), head):
            return name
    return candidates[-1]
