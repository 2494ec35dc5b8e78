"""Hugging Face datasets, on the hub or saved to a folder.

The `datasets` library loads the dataset, and each of its splits is then read as a table. This
reader is not in the registry, because a dataset is not a single file with a suffix.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.manifest import HubDataset
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.split_names import split_from_name
from pipeline.corpora.table import read_table

# Reading in batches is several times faster than reading row by row.
_BATCH_ROWS = 64


def is_saved_dataset(path: Path) -> bool:
    """Tell whether the path is a folder that `save_to_disk` wrote."""
    return (path / "dataset_dict.json").is_file() or (path / "state.json").is_file()


def read(source: SourceFile, hub: HubDataset | None) -> Iterator[Sentence]:
    """Yield the sentences of every usable split, and note the splits that are left out.

    Args:
        source: The saved dataset's folder, or the manifest that names a dataset on the hub.
        hub: The dataset on the hub, or None for a saved one.
    """
    splits = _load_splits(source, hub)
    has_usual_splits = any(split_from_name(name) for name in splits)
    for name, dataset in splits.items():
        split = split_from_name(name)
        if has_usual_splits and not split:
            source.notes.append(f"The split '{name}' is not train, dev or test, and is left out.")
            continue
        hidden_column = _hidden_label_column(dataset)
        if hidden_column is not None:
            source.notes.append(f"The split '{name}' hides its '{hidden_column}', and is left out.")
            continue
        rows = enumerate(_row_cells(dataset), start=1)
        for sentence in read_table(source, list(dataset.features), rows):
            sentence.split = sentence.split or split
            yield sentence


def _load_splits(source: SourceFile, hub: HubDataset | None) -> dict[str, Any]:
    """Load a dataset's splits by name. A dataset without splits gets the empty name."""
    import datasets

    try:
        if hub:
            loaded = datasets.load_dataset(hub.path, hub.name, revision=hub.revision)
        else:
            loaded = datasets.load_from_disk(str(source.path))
    except Exception as error:  # The library and the readers under it raise many kinds of error.
        cause = str(error.__cause__ or error)
        if "scripts are no longer supported" in cause:
            cause = (
                "it needs a loading script, and those are not run. Name a copy that holds data "
                "files; the hub often has one as `revision: refs/convert/parquet`."
            )
        raise source.error(None, f"the dataset could not be loaded: {cause}") from None
    return loaded if isinstance(loaded, dict) else {"": loaded}


def _hidden_label_column(dataset: Any) -> str | None:
    """Find a column of classes that holds only -1, by which benchmarks withhold test labels."""
    for column, feature in dataset.features.items():
        if hasattr(feature, "names") and dataset.unique(column) == [-1]:
            return column
    return None


def _row_cells(dataset: Any) -> Iterator[list[Any]]:
    """Yield the cells of each row, with names in place of class numbers."""
    features = dataset.features
    for batch in dataset.iter(batch_size=_BATCH_ROWS):
        columns = [batch[name] for name in features]
        for cells in zip(*columns, strict=True):
            yield list(map(_with_class_names, cells, features.values()))


def _with_class_names(cell: Any, feature: Any) -> Any:
    """Replace the class numbers in a cell by their names, and a negative number by None."""
    if isinstance(cell, list):
        item_feature = getattr(feature, "feature", None)
        return [_with_class_names(item, item_feature) for item in cell]
    if hasattr(feature, "names") and cell is not None:
        return feature.names[cell] if cell >= 0 else None
    return cell
