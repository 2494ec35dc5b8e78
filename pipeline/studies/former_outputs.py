"""Moving a study's outputs from the places of earlier releases to the folders that DVC owns.

dvc.lock says what there is to move, and is rewritten last. Until then, every step can be repeated.
"""

import io
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from pipeline.analyses.probing.projection.stored import projection_folder
from pipeline.errors import InputError
from pipeline.report.stored import PAPER
from pipeline.store import inherited
from pipeline.store.dvc_cache import (
    cached_file,
    cached_listing,
    dvc_cache_folder,
    file_md5,
    folder_listing,
    listing_md5,
)
from pipeline.store.fingerprint import file_digest
from pipeline.store.folder import (
    fresh,
    link_or_copy,
    remove,
    remove_empty_folders,
    remove_tree,
    replace_file,
)
from pipeline.store.migrations import (
    FORMER_LITTER,
    FORMER_OPTIONS,
    FORMER_OPTIONS_STAGE,
    FORMER_OWNERSHIP_RECORD,
    current_place,
    former_place,
)
from pipeline.store.scores import SCORES_FOLDER
from pipeline.store.shared_sources import COPIES

_LOCK = Path("dvc.lock")
_OUR_COMMAND = "python -m pipeline.stages."


@dataclass
class _Output:
    """A file or a folder that one of our stages wrote, and what is there now."""

    place: str
    md5: str
    written: list[Path]
    """The files that are provably as a stage wrote them."""
    doubtful: list[Path]
    """Files that the output needs, but that the user may have edited or put there."""
    is_whole: bool
    """Whether `written` is all that dvc.lock stands for."""


class FormerOutputs:
    """Those of the study in the current folder. A study that is already upgraded has none."""

    def __init__(self) -> None:
        self.lock = _read_lock(_LOCK)
        self.stages = {
            name: stage
            for name, stage in (self.lock.get("stages") or {}).items()
            if str(stage.get("cmd")).startswith(_OUR_COMMAND)
        }
        hashes: dict[str, str] = {}
        for stage in self.stages.values():
            hashes |= _former_hashes(stage.get("outs", ()))
        self.cache = dvc_cache_folder() if hashes else None
        self.outputs = {place: self._examine(place, md5) for place, md5 in hashes.items()}

    def _examine(self, place: str, md5: str) -> _Output:
        path = Path(place)
        if not path.is_dir():
            is_ours = path.is_file() and file_md5(path) == md5
            doubtful = [path] if path.is_file() and not is_ours else []
            return _Output(place, md5, [path] if is_ours else [], doubtful, is_ours)

        listing = cached_listing(self.cache, md5) if self.cache else None
        if listing is None:
            present = folder_listing(path)
            # Without DVC's cache, only the hash of the whole folder can vouch for its files.
            listing = present if listing_md5(present) == md5 else dict.fromkeys(present, "")
        else:
            present = {name: file_md5(path / name) for name in listing if (path / name).is_file()}
        written = {name for name in present if present[name] == listing[name]}
        claimed = _claimed_files(path, place)
        if claimed is not None:
            # DVC also stored any file of the user's that had a name like the report's.
            written = claimed if place.startswith("reports/") else written | claimed
        is_whole = present == listing
        doubtful = [path / name for name in sorted(set(present) - written)]
        # The record goes last, so that it still vouches for the rest after a kill.
        order = sorted(written, key=lambda name: name == FORMER_OWNERSHIP_RECORD)
        return _Output(place, md5, [path / name for name in order], doubtful, is_whole)

    def carry_over(self) -> None:
        """Puts each output in its new place. What may be the user's is copied, never linked."""
        for output in self.outputs.values():
            if _is_options(output.place):
                continue
            if Path(output.place).is_dir():
                Path(current_place(output.place)).mkdir(parents=True, exist_ok=True)
            for file in output.written:
                link_or_copy(file, Path(current_place(file.as_posix())))
            for file in output.doubtful:
                shutil.copyfile(file, fresh(Path(current_place(file.as_posix()))))

    def keep_for_reuse(self) -> None:
        """Keeps each dump and tuned model whose inputs are still there, beside those inputs."""
        for name, stage in self.stages.items():
            if name.startswith("embed"):
                self._keep_dump(stage)
            elif name.startswith("finetune@"):
                self._keep_tuning(name.partition("@")[2], stage)

    def _keep_dump(self, stage: Mapping[str, Any]) -> None:
        dump = self._intact(stage["outs"], "embeddings")
        tokens = self._intact(stage["deps"], "tokens")
        model = self._intact(stage["deps"], "models")
        if dump and tokens and model and any(file.suffix == ".npy" for file in dump.written):
            parts = {"dump": dump, "tokens": tokens, "model": model}
            self._keep(inherited.DUMPS, parts, {})

    def _keep_tuning(self, name: str, stage: Mapping[str, Any]) -> None:
        model = self._intact(stage["outs"], "models")
        results = self._intact(stage["outs"], "results")
        base = self._intact(stage["deps"], "models")
        source = Path(stage["params"]["params.yaml"][f"finetune.{name}"]["source"])
        hashes = [entry["md5"] for entry in stage["deps"] if Path(entry["path"]) == source]
        if model and results and base and hashes:
            parts = {"results": results, "model": model, "base": base}
            self._keep(inherited.TUNINGS, parts, {"source_md5": hashes[0]})

    def _intact(self, entries: list[Mapping[str, Any]], kind: str) -> _Output | None:
        """The output of this kind among a stage's entries, if it is as the stage knew it."""
        for place, md5 in _former_hashes(entries).items():
            output = self.outputs.get(place)
            if output and Path(current_place(place)).parts[2] == kind:
                return output if output.is_whole and output.md5 == md5 else None
        return None

    def _keep(self, kind: Path, parts: Mapping[str, _Output], notes: Mapping[str, str]) -> None:
        """The folder appears whole or not at all, and is named after its first part."""
        folder = kind / next(iter(parts.values())).md5.removesuffix(".dir")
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

    def remove(self) -> None:
        """Removes from the old places only what Layerscope provably wrote."""
        for output in self.outputs.values():
            for file in output.written:
                remove(file)
                remove_empty_folders(file.parent)
            remove_empty_folders(Path(output.place))
        self._remove_ignore_file(Path(former_place(PAPER.as_posix()), ".gitignore"))
        for pattern in FORMER_LITTER if self.outputs else ():
            for path in sorted(Path().glob(pattern)):
                remove_tree(path)
                remove_empty_folders(path.parent)

    def _remove_ignore_file(self, path: Path) -> None:
        """DVC wrote it, if it lists nothing but outputs. It would hide the user's namesakes."""
        rules = path.read_text("utf-8", "replace").split() if path.is_file() else []
        if rules and all(f"{path.parent.as_posix()}{rule}" in self.outputs for rule in rules):
            path.unlink()
            remove_empty_folders(path.parent)

    def rewrite_lock(self, private: bool) -> None:
        """The hashes stay, so a checkout, a push or a pull finds the same files as before.

        Args:
            private: Whether to forget the report, which quotes texts and must not be pushed.
        """
        if not self.outputs:
            return
        for name, stage in self.stages.items():
            if name == FORMER_OPTIONS_STAGE or (private and name == "report"):
                del self.lock["stages"][name]
            for entry in (*stage.get("deps", ()), *stage.get("outs", ())):
                entry["path"] = current_place(entry["path"])
        self._add_empty_outputs()
        content = io.BytesIO()
        YAML().dump(self.lock, content)
        replace_file(_LOCK, content.getvalue())

    def _add_empty_outputs(self) -> None:
        """A checkout or a pull fails on an output that dvc.lock lacks, as the new ones would."""
        added = {"locate": COPIES}
        for name in self.stages:
            if name == "report":
                added["score"] = SCORES_FOLDER
            elif name.startswith("similarity@"):
                corpus = name.partition("@")[2]
                added[f"project@{corpus}"] = projection_folder(corpus)
        md5 = listing_md5({})
        for name, folder in added.items():
            # No stage has this command, so the next run computes the output.
            stage = self.lock["stages"].setdefault(name, {"cmd": "not yet run", "outs": []})
            if all(entry["path"] != folder.as_posix() for entry in stage["outs"]):
                folder.mkdir(parents=True, exist_ok=True)
                stage["outs"].append({"path": folder.as_posix(), "hash": "md5", "md5": md5})
        if self.cache and not cached_file(self.cache, md5).exists():
            replace_file(cached_file(self.cache, md5), b"[]")


def _read_lock(path: Path) -> Any:
    try:
        return (YAML().load(path) if path.exists() else None) or {}
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML. Is a merge unfinished? {error}") from None


def _is_options(place: str) -> bool:
    return place.startswith(FORMER_OPTIONS)


def _former_hashes(entries: list[Mapping[str, Any]]) -> dict[str, str]:
    """By path, for those of a stage's entries in dvc.lock that lie in a former place."""
    return {
        entry["path"]: entry["md5"]
        for entry in entries
        if current_place(entry["path"]) != entry["path"] or _is_options(entry["path"])
    }


def _claimed_files(folder: Path, place: str) -> set[str] | None:
    """The files that are as the folder's own record has them, and that record. None without one."""
    try:
        record = json.loads((folder / FORMER_OWNERSHIP_RECORD).read_bytes())
    except (OSError, ValueError):
        return None
    claimed = {FORMER_OWNERSHIP_RECORD}
    for name, sha256 in record["files"].items() if record["folder"] == place else ():
        if (folder / name).is_file() and file_digest(folder / name) == sha256:
            claimed.add(name)
    return claimed
