"""Bringing a study's code, dvc.yaml and git rules up to this release.

A managed file is replaced if the study's record shows that the user has not edited it. Any file
that neither the record nor this release names is the user's, and is never touched.
"""

from pathlib import Path
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.store.fingerprint import PACKAGE
from pipeline.store.folder import remove_empty_folders, replace_file
from pipeline.store.layout import DERIVED
from pipeline.store.migrations import FORMER_GITATTRIBUTES
from pipeline.store.switches import LOCAL_MODEL, PIPELINE, PRIVATE_STUDY
from pipeline.studies.record import STARTER_FILES, TEMPLATE, StudyRecord, managed_digest

_CODE = Path(PACKAGE.name)


class OutdatedFiles(NamedTuple):
    """The managed files that an upgrade changes, by their place in the study.

    Attributes:
        changed: All that are to be added, replaced or removed.
        edited: Those of them that the user has edited.
    """

    changed: list[str]
    edited: list[str]


def find_outdated_files(record: StudyRecord, files: dict[str, bytes], force: bool) -> OutdatedFiles:
    """Compares the study's managed files with its record and with this release's `files`.

    Raises:
        InputError: If an edited file would be replaced or removed, and `force` is false.
    """
    outdated = OutdatedFiles(changed=[], edited=[])
    for name in sorted({*files, *record.files}):
        path = Path(name)
        present = managed_digest(name, path.read_bytes()) if path.is_file() else None
        wanted = managed_digest(name, files[name]) if name in files else None
        given = record.files.get(name)
        if present == wanted:
            continue
        if present not in (None, given):
            # An edit stays if the release has no more use for its place, or leaves the file alone.
            is_retired = wanted is None and not path.is_relative_to(_CODE)
            if is_retired or (given == wanted and not force):
                continue
            outdated.edited.append(name)
        outdated.changed.append(name)
    if outdated.edited and not force:
        raise InputError(
            f"You edited {', '.join(outdated.edited)}, which the upgrade would replace. Nothing "
            "was changed. `--force` replaces them and keeps yours as NAME.orig."
        )
    return outdated


def replace_files(outdated: OutdatedFiles, files: dict[str, bytes], is_private: bool) -> None:
    """Gives each outdated file its content from `files`, or removes it if it has none there."""
    _remove_unfinished_writes(files)
    for name in outdated.changed:
        if name in outdated.edited:
            _keep_as_orig(Path(name))
        if name not in files:
            _remove_with_bytecode(Path(name))
            continue
        content = files[name]
        if name == PIPELINE.name:
            content = PRIVATE_STUDY.apply_to(content, is_private)
            content = LOCAL_MODEL.apply_to(content, LOCAL_MODEL.is_on())
        replace_file(Path(name), content)
    PRIVATE_STUDY.turn(is_private)


def _remove_unfinished_writes(files: dict[str, bytes]) -> None:
    """Removes the new code that a killed upgrade left in a temporary folder beside its place."""
    for path in sorted(_CODE.rglob("tmp????????/*")):
        place = path.parent.parent / path.name
        if place.as_posix() in files:
            path.unlink()
            remove_empty_folders(path.parent)


def _keep_as_orig(path: Path) -> None:
    """Copies a file of the user's to the first free NAME.orig."""
    backup = path
    while backup.exists():
        backup = backup.with_name(f"{backup.name}.orig")
    replace_file(backup, path.read_bytes())


def _remove_with_bytecode(path: Path) -> None:
    """Removes a file, and its bytecode, which would keep a former package's folder importable."""
    bytecode_folder = path.parent / "__pycache__"
    for bytecode in sorted(bytecode_folder.glob(f"{path.stem}.*.pyc")):
        bytecode.unlink()
    remove_empty_folders(bytecode_folder)
    path.unlink()
    remove_empty_folders(path.parent)


def update_starter_files() -> None:
    """Adds any starter file that is missing, and this release's rules for git."""
    for name in STARTER_FILES:
        if not Path(name).exists():
            replace_file(Path(name), (TEMPLATE / name).read_bytes())
    _update_gitignore()
    _update_gitattributes()


def _update_gitignore() -> None:
    """Adds the rules for data and reports. The old rules stay, to hide files in the old places."""
    path = Path(".gitignore")
    rules = path.read_bytes()
    missing = []
    for rule in (TEMPLATE / path).read_bytes().splitlines():
        is_needed = rule.lstrip(b"!").startswith((b"/data/", b"/reports/"))
        if is_needed and rule not in rules.splitlines():
            missing.append(rule)
    if missing:
        replace_file(path, b"\n".join([rules.rstrip(b"\r\n"), b"", *missing, b""]))


def _update_gitattributes() -> None:
    """Adds this release's rules, unless the file already has one for dvc.lock."""
    path = Path(".gitattributes")
    rules = path.read_bytes().replace(FORMER_GITATTRIBUTES, b"")
    if b"dvc.lock" not in rules:
        # The user's rules come last, and so overrule ours.
        replace_file(path, (TEMPLATE / path).read_bytes() + rules)


def hide_derived_from_old_commits() -> None:
    """Makes git ignore data/derived/ at every commit.

    An older commit's .gitignore lacks the rule, and `git add -A` there would take the data.
    """
    exclude = Path(".git/info/exclude")
    rule = f"/{DERIVED.as_posix()}/*\n".encode()
    rules = exclude.read_bytes() if exclude.exists() else b""
    if Path(".git").is_dir() and rule not in rules:
        replace_file(exclude, rules + b"\n" + rule)
