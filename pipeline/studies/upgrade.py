"""Bringing a study's code, params, outputs and dvc.lock up to this release.

The upgrade can be killed at any moment, and run again. It first checks all that could stop it.
It then works from dvc.lock and from the study's record, and rewrites those two last.
"""

from pathlib import Path

from pipeline.errors import InputError
from pipeline.store.fingerprint import PACKAGE
from pipeline.store.layout import DERIVED, INHERITED, OWNED_ROOTS
from pipeline.store.params import PARAMS, read_params
from pipeline.store.sources import private_sources
from pipeline.store.switches import PRIVATE_STUDY
from pipeline.studies.former_outputs import FormerOutputs
from pipeline.studies.lock import Lock
from pipeline.studies.record import (
    RECORD,
    RECORD_VERSION,
    StudyRecord,
    managed_files,
    read_record,
    write_record,
)
from pipeline.studies.upgrade_files import (
    find_outdated_files,
    hide_derived_from_old_commits,
    replace_files,
    update_starter_files,
)
from pipeline.studies.upgrade_params import upgrade_params
from pipeline.version import __version__


def upgrade_study(force: bool) -> list[str]:
    """Upgrades the study in the current folder.

    Args:
        force: Whether to replace edited code, and keep the edit as NAME.orig.

    Returns:
        What the user should be told.

    Raises:
        InputError: If the study is newer, or a file of the user's is in the way. Nothing has then
            been touched.
    """
    study = Path()
    # Layerscope's own repository is a study too, and git keeps its code up to date.
    is_checkout = not (study / RECORD).exists() and PACKAGE.parent == study.resolve()
    files = {} if is_checkout else managed_files()
    record = StudyRecord(RECORD_VERSION, __version__, {}) if is_checkout else read_record(study)
    _require_not_newer(record)
    is_private = bool(private_sources(read_params())) or PRIVATE_STUDY.is_on()
    takes_roots = not is_checkout and f"{DERIVED.as_posix()}/README.md" not in record.files
    if takes_roots:
        _require_free_roots()
    outdated = find_outdated_files(record, files, force)
    lock = Lock()
    former = FormerOutputs(lock)

    if takes_roots:
        INHERITED.mkdir(parents=True, exist_ok=True)
        hide_derived_from_old_commits()
    update_starter_files()
    # The outputs lie in both places while the code changes, so the study opens at every moment.
    former.carry_over()
    former.keep_for_reuse()
    has_new_params = upgrade_params()
    replace_files(outdated, files, is_private)
    former.remove()
    _rewrite_lock(lock, former, is_private)
    if not is_checkout:
        write_record(study, files)

    news = [f"The study runs Layerscope {__version__}; {len(outdated.changed)} files changed."]
    for name in outdated.edited:
        news.append(f"Your {name} is kept beside the new one, as a file ending in .orig.")
    if has_new_params:
        news.append(f"{PARAMS} is now in this release's form. `git diff` shows what changed.")
    if former.outputs:
        news.append("Its outputs are now under data/derived/ and reports/generated/.")
    if takes_roots and is_private:
        news.append(
            "It has a source in data/private/, so `dvc push` now sends only the report. What you "
            "pushed before holds the texts: see docs/how-to/upgrading.md."
        )
    news.append("Next: git add -A && git commit -m Upgrade && dvc repro")
    return news


def _require_not_newer(record: StudyRecord) -> None:
    """Refuses a study of a later release, which the upgrade would take back."""
    is_newer = _version_numbers(record.layerscope) > _version_numbers(__version__)
    if is_newer or record.version > RECORD_VERSION:
        raise InputError(
            f"The study runs Layerscope {record.layerscope}, newer than this {__version__}."
        )


def _version_numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]


def _require_free_roots() -> None:
    """Refuses to hand DVC a folder that holds files of the user's."""
    # Only an upgrade makes this folder, and only after this check has passed.
    if INHERITED.exists():
        return
    for root in OWNED_ROOTS:
        if root.is_file() or any(not path.is_dir() for path in root.rglob("*")):
            raise InputError(
                f"{root} holds files of yours, and DVC is about to own that folder. Nothing was "
                "changed. Rename it, and any source in params.yaml that lies in it."
            )


def _rewrite_lock(lock: Lock, former: FormerOutputs, is_private: bool) -> None:
    """Makes dvc.lock fit today's dvc.yaml, so that a checkout or a pull works before any run."""
    if former.outputs:
        lock.use_current_places()
    lock.merge_former_stages()
    if former.outputs:
        # The releases that used the former places had no private studies.
        if is_private:
            lock.forget_report()
        lock.add_missing_outputs(former.cache)
    lock.save()
