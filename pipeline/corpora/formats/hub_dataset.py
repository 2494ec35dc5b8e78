"""Hugging Face datasets, on the hub or saved to a folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.manifest import HubDataset
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.split_names import split_named
from pipeline.corpora.table import read_table


def is_saved_dataset(path: Path) -> bool:
    return (path / "dataset_dict.json").is_file() or (path / "state.json").is_file()


def read(source: SourceFile, hub: HubDataset | None) -> Iterator[Sentence]:
    import datasets

    try:
        if hub:
            loaded = datasets.load_dataset(hub.path, hub.name, revision=hub.revision)
        else:
            loaded = datasets.load_from_disk(str(source.path))
    except Exception as error:  # The library has many kinds, and so have the readers under it.
        cause = str(error.__cause__ or error)
        if "scripts are no longer supported" in cause:
            cause = (
                "it needs a loading script, and those are not run. Name a copy that holds data "
                "files; the hub often has one as `revision: refs/convert/parquet`."
            )
        raise source.error(None, f"the dataset could not be loaded: {cause}") from None
    parts = loaded if isinstance(loaded, dict) else {"": loaded}
    named = any(split_named(name) for name in parts)
    for name, part in parts.items():
        if named and not split_named(name):
            source.notes.append(f"The split '{name}' is not train, dev or test, and is left out.")
            continue
        hidden = [
            column
            for column, feature in part.features.items()
            if hasattr(feature, "names") and part.unique(column) == [-1]
        ]
        if hidden:
            source.notes.append(f"The split '{name}' hides its '{hidden[0]}', and is left out.")
            continue
        for sentence in read_table(source, list(part.features), enumerate(_rows(part), start=1)):
            sentence.split = sentence.split or split_named(name)
            yield sentence


def _rows(part: Any) -> Iterator[list[Any]]:
    """The cells of each row of a dataset. Batches are several times faster than single rows."""
    features = part.features
    for batch in part.iter(batch_size=64):
        for cells in zip(*(batch[name] for name in features), strict=True):
            yield list(map(_named, cells, features.values()))


def _named(value: Any, feature: Any) -> Any:
    """Class numbers as the names that the dataset gives them."""
    if isinstance(value, list):
        return [_named(item, getattr(feature, "feature", None)) for item in value]
    if hasattr(feature, "names") and value is not None:
        return feature.names[value] if value >= 0 else None
    return value
