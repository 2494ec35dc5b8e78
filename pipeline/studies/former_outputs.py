"""Moving a study's outputs from the places of releases up to 0.2.0 to the folders that DVC owns.

Users could keep files of their own among those outputs. So a file leaves its old place only if a
hash proves that a stage wrote it. dvc.lock says what there is to move, and the upgrade rewrites it
last. Until then, every step here can be repeated.
"""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.report.stored import PAPER
from pipeline.store import inherited
from pipeline.store.dvc_cache import (
    cached_listing,
    dvc_cache_folder,
    file_md5,
    folder_listing,
    listing_md5,
)
from pipeline.store.fingerprint import file_digest
from pipeline.store.folder import fresh, link_or_copy, remove, remove_empty_folders, remove_tree
from pipeline.store.layout import DERIVED
from pipeline.store.migrations import (
    FORMER_LITTER,
    FORMER_OPTIONS,
    FORMER_OWNERSHIP_RECORD,
    current_place,
    former_place,
)
from pipeline.studies.lock import Lock, LockedStage

# A stage's `deps` or `outs` in dvc.lock.
_Entries = Sequence[Mapping[str, Any]]


@dataclass
class _Output:
    """A file or a folder that one of our stages wrote, and what is there now.

    Attributes:
        place: Its former path.
        md5: Its hash in dvc.lock.
        written: The files that are provably as a stage wrote them.
        doubtful: Files that the output needs, but that the user may have edited or put there.
        is_whole: Whether every file that the hash stands for is there and unchanged.
    """

    place: str
    md5: str
    written: list[Path]
    doubtful: list[Path]
    is_whole: bool


class FormerOutputs:
    """The outputs that the study in the current folder has in former places.

    Attributes:
        outputs: By their former path. A study that is already in today's layout has none.
        cache: DVC's cache, which is looked for only if there are such outputs.
    """

    def __init__(self, lock: Lock) -> None:
        self._stages = lock.released_stages()
        self._retired = lock.retired_outputs()
        hashes: dict[str, str] = {}
        for stage in self._stages.values():
            hashes |= _former_hashes(stage.get("outs", ()))
        self.cache = dvc_cache_folder() if hashes else None
        self.outputs: dict[str, _Output] = {}
        for place, md5 in hashes.items():
            if Path(place).is_dir():
                self.outputs[place] = _examine_folder(place, md5, self.cache)
            else:
                self.outputs[place] = _examine_file(place, md5)

    def carry_over(self) -> None:
        """Puts each output in its new place. What may be the user's is copied, never linked."""
        for output in self.outputs.values():
            if output.place in self._retired:
                continue
            if Path(output.place).is_dir():
                Path(current_place(output.place)).mkdir(parents=True, exist_ok=True)
            for file in output.written:
                link_or_copy(file, Path(current_place(file.as_posix())))
            for file in output.doubtful:
                shutil.copyfile(file, fresh(Path(current_place(file.as_posix()))))

    def keep_for_reuse(self) -> None:
        """Keeps each dump and tuned model whose inputs are still there, beside those inputs."""
        for name, stage in self._stages.items():
            if name.startswith("embed"):
                self._keep_dump(stage)
            elif name.startswith("finetune@"):
                self._keep_tuning(name.partition("@")[2], stage)

    def _keep_dump(self, stage: LockedStage) -> None:
        """Keeps the vectors of an `embed` stage, with their tokens and their model."""
        dump = self._find_intact(stage["outs"], "embeddings")
        tokens = self._find_intact(stage["deps"], "tokens")
        model = self._find_intact(stage["deps"], "models")
        if dump and tokens and model and any(file.suffix == ".npy" for file in dump.written):
            parts = {"dump": dump, "tokens": tokens, "model": model}
            _set_aside(inherited.DUMPS / dump.md5.removesuffix(".dir"), parts, {})

    def _keep_tuning(self, name: str, stage: LockedStage) -> None:
        """Keeps the model of a `finetune` stage, with its results, base and corpus's hash."""
        model = self._find_intact(stage["outs"], "models")
        results = self._find_intact(stage["outs"], "results")
        base = self._find_intact(stage["deps"], "models")
        if not (model and results and base):
            return
        source = Path(stage["params"]["params.yaml"][f"finetune.{name}"]["source"])
        hashes = [entry["md5"] for entry in stage["deps"] if Path(entry["path"]) == source]
        if hashes:
            folder = inherited.TUNINGS / results.md5.removesuffix(".dir")
            parts = {"results": results, "model": model, "base": base}
            _set_aside(folder, parts, {"source_md5": hashes[0]})

    def _find_intact(self, entries: _Entries, kind: str) -> _Output | None:
        """Finds an output among a stage's entries, if it is still as the stage knew it.

        Args:
            entries: The stage's `deps` or `outs`.
            kind: The folder under data/derived/ that the output belongs in.
        """
        for place, md5 in _former_hashes(entries).items():
            output = self.outputs.get(place)
            if output and Path(current_place(place)).is_relative_to(DERIVED / kind):
                return output if output.is_whole and output.md5 == md5 else None
        return None

    def remove(self) -> None:
        """Removes from the old places only what Layerscope provably wrote."""
        for place in self._retired:
            # Nothing of the user's lies in a folder that DVC owns.
            if DERIVED in Path(place).parents:
                remove_tree(Path(place))
                remove_empty_folders(Path(place).parent)
        if not self.outputs:
            return
        for output in self.outputs.values():
            for file in output.written:
                remove(file)
                remove_empty_folders(file.parent)
            remove_empty_folders(Path(output.place))
        self._remove_ignore_file(Path(former_place(PAPER.as_posix()), ".gitignore"))
        for pattern in FORMER_LITTER:
            for path in sorted(Path().glob(pattern)):
                remove_tree(path)
                remove_empty_folders(path.parent)

    def _remove_ignore_file(self, path: Path) -> None:
        """Removes a .gitignore that lists nothing but outputs, since DVC wrote it.

        It would hide from git any file that the user later gives one of their names.
        """
        if not path.is_file():
            return
        rules = path.read_text("utf-8", "replace").split()
        if rules and all(f"{path.parent.as_posix()}{rule}" in self.outputs for rule in rules):
            path.unlink()
            remove_empty_folders(path.parent)


def _former_hashes(entries: _Entries) -> dict[str, str]:
    """Gives the hash of each entry that lies in a former place, by its path."""
    hashes = {}
    for entry in entries:
        path = entry["path"]
        if current_place(path) != path or path.startswith(FORMER_OPTIONS):
            hashes[path] = entry["md5"]
    return hashes


def _examine_file(place: str, md5: str) -> _Output:
    """Compares an output that is a file, or is missing, with its hash in dvc.lock."""
    path = Path(place)
    if not path.is_file():
        return _Output(place, md5, written=[], doubtful=[], is_whole=False)
    if file_md5(path) == md5:
        return _Output(place, md5, written=[path], doubtful=[], is_whole=True)
    return _Output(place, md5, written=[], doubtful=[path], is_whole=False)


def _examine_folder(place: str, md5: str, cache: Path | None) -> _Output:
    """Compares the files of a folder with the listing that its hash in dvc.lock stands for."""
    folder = Path(place)
    expected = cached_listing(cache, md5) if cache else None
    if expected is None:
        # Without DVC's cache, only the hash of the whole folder can vouch for its files.
        present = folder_listing(folder)
        expected = present if listing_md5(present) == md5 else dict.fromkeys(present, "")
    else:
        present = {name: file_md5(folder / name) for name in expected if (folder / name).is_file()}
    written = {name for name in present if present[name] == expected[name]}

    claimed = _claimed_files(folder, place)
    if claimed is not None and place.startswith("reports/"):
        # Here DVC also stored the user's files, so only the folder's own record is proof.
        written = claimed
    elif claimed is not None:
        written |= claimed

    # The record is removed last, so that it still vouches for the rest after a kill.
    order = sorted(written, key=lambda name: name == FORMER_OWNERSHIP_RECORD)
    return _Output(
        place,
        md5,
        written=[folder / name for name in order],
        doubtful=[folder / name for name in sorted(set(present) - written)],
        is_whole=present == expected,
    )


def _claimed_files(folder: Path, place: str) -> set[str] | None:
    """Names the folder's record, and the files that match it. None if it has no record."""
    try:
        record = json.loads((folder / FORMER_OWNERSHIP_RECORD).read_bytes())
    except (OSError, ValueError):
        return None
    claimed = {FORMER_OWNERSHIP_RECORD}
    if record["folder"] != place:
        return claimed
    for name, sha256 in record["files"].items():
        if (folder / name).is_file() and file_digest(folder / name) == sha256:
            claimed.add(name)
    return claimed


def _set_aside(folder: Path, parts: Mapping[str, _Output], notes: Mapping[str, str]) -> None:
    """Links outputs into a folder for reuse, which appears whole or not at all.

    Args:
        folder: Nothing is done if it exists.
        parts: The outputs, by the name of their subfolder.
        notes: The texts of further files, by their name.
    """
    if folder.exists():
        return
    partial = folder.with_suffix(".partial")
    remove_tree(partial)
    for part, output in parts.items():
        for file in output.written:
            link_or_copy(file, partial / part / file.relative_to(output.place))
    for name, text in notes.items():
        (partial / name).write_text(text, encoding="utf-8")
    partial.rename(folder)
