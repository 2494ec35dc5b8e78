"""Bringing a study's code, params and layout up to this release."""

import io
import re
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.util import load_yaml_guess_indent

from pipeline.analyses.study import analysis_groups
from pipeline.errors import InputError
from pipeline.store.fingerprint import PACKAGE
from pipeline.store.folder import remove_empty_folders, replace_file
from pipeline.store.layout import DERIVED, INHERITED, OWNED_ROOTS
from pipeline.store.migrations import FORMER_GITATTRIBUTES, REMOVED_IN_PARAMS_2, migrate_params
from pipeline.store.params import PARAMS, Params, look_up, read_params
from pipeline.store.sources import private_sources
from pipeline.store.switches import LOCAL_MODEL, PIPELINE, PRIVATE_STUDY
from pipeline.studies.former_outputs import FormerOutputs
from pipeline.studies.record import (
    RECORD,
    RECORD_VERSION,
    STARTER_FILES,
    TEMPLATE,
    StudyRecord,
    managed_digest,
    managed_files,
    read_record,
    write_record,
)
from pipeline.version import __version__


def upgrade_study(force: bool) -> list[str]:
    """Upgrades the study in the current folder. It can be killed at any moment, and run again.

    Nothing is touched if a file of the user's is in the way.

    Args:
        force: Whether to replace edited code, and keep the edit as NAME.orig.

    Returns:
        What the user should be told.
    """
    study = Path()
    # Layerscope's own repository is a study too, and git keeps its code up to date.
    is_checkout = not (study / RECORD).exists() and PACKAGE.parent == study.resolve()
    files = {} if is_checkout else managed_files()
    record = StudyRecord(RECORD_VERSION, __version__, {}) if is_checkout else read_record(study)
    if record.version > RECORD_VERSION or _release(record.layerscope) > _release(__version__):
        raise InputError(
            f"The study runs Layerscope {record.layerscope}, newer than this {__version__}."
        )
    is_private = bool(private_sources(read_params())) or PRIVATE_STUDY.is_on()
    takes_roots = not is_checkout and f"{DERIVED.as_posix()}/README.md" not in record.files
    if takes_roots:
        _require_free_roots()
    changed, edited = _outdated_files(record, files, force)
    former = FormerOutputs()

    if takes_roots:
        INHERITED.mkdir(parents=True, exist_ok=True)
        _hide_derived_from_old_commits()
    _update_starter_files()
    # The outputs lie in both places while the code changes, so the study opens at every moment.
    former.carry_over()
    former.keep_for_reuse()
    has_new_params = upgrade_params()
    _replace_files(changed, edited, files, is_private)
    former.remove()
    former.rewrite_lock(is_private)
    if not is_checkout:
        write_record(study, files)

    news = [f"The study runs Layerscope {__version__}; {len(changed)} files changed."]
    news += [
        f"Your {name} is kept beside the new one, as a file ending in .orig." for name in edited
    ]
    if has_new_params:
        news.append(f"{PARAMS} is now in this release's form. `git diff` shows what changed.")
    if former.outputs:
        news.append("Its outputs are now under data/derived/ and reports/generated/.")
    if takes_roots and is_private:
        news.append(
            "It has a source in data/private/, so `dvc push` now sends only the report. What you "
            "pushed before holds the texts: see docs/upgrading.md."
        )
    return [*news, "Next: git add -A && git commit -m Upgrade && dvc repro"]


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]


def _require_free_roots() -> None:
    # Only an upgrade makes this folder, and only after this check.
    if INHERITED.exists():
        return
    for root in OWNED_ROOTS:
        if root.is_file() or any(not path.is_dir() for path in root.rglob("*")):
            raise InputError(
                f"{root} holds files of yours, and DVC is about to own that folder. Nothing was "
                "changed. Rename it, and any source in params.yaml that lies in it."
            )


def _outdated_files(
    record: StudyRecord, files: dict[str, bytes], force: bool
) -> tuple[list[str], list[str]]:
    """The managed files to replace or remove, and those of them that the user edited."""
    changed, edited = [], []
    for name in sorted({*files, *record.files}):
        path = Path(name)
        present = managed_digest(name, path.read_bytes()) if path.is_file() else None
        wanted = managed_digest(name, files[name]) if name in files else None
        given = record.files.get(name)
        is_edited = present not in (None, given)
        # An edit stays if the release leaves the file alone, or has no more use for its place.
        is_retired = wanted is None and not name.startswith(f"{PACKAGE.name}/")
        stays = is_edited and (is_retired or (given == wanted and not force))
        if present != wanted and not stays:
            changed.append(name)
            if is_edited:
                edited.append(name)
    if edited and not force:
        raise InputError(
            f"You edited {', '.join(edited)}, which the upgrade would replace. Nothing was "
            "changed. `--force` replaces them and keeps yours as NAME.orig."
        )
    return changed, edited


def _replace_files(
    changed: list[str], edited: list[str], files: dict[str, bytes], is_private: bool
) -> None:
    for name in changed:
        content = files.get(name)
        if content and name == PIPELINE.name:
            content = PRIVATE_STUDY.turned(content, is_private)
            content = LOCAL_MODEL.turned(content, LOCAL_MODEL.is_on())
        if name in edited:
            _keep_as_orig(Path(name))
        if content is not None:
            replace_file(Path(name), content)
        else:
            Path(name).unlink()
            remove_empty_folders(Path(name).parent)
    PRIVATE_STUDY.turn(is_private)


def _keep_as_orig(path: Path) -> None:
    """Copies a file of the user's to the first free NAME.orig."""
    backup = path
    while backup.exists():
        backup = backup.with_name(f"{backup.name}.orig")
    replace_file(backup, path.read_bytes())


def upgrade_params() -> bool:
    """Brings params.yaml up to this release, and keeps its comments. Returns whether it changed."""
    text = PARAMS.read_text(encoding="utf-8-sig")
    params = YAML(typ="safe").load(text)
    _bring_up_to_date(params)
    if params == YAML(typ="safe").load(text):
        return False
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096
    # ruamel would write an empty value, which reads like a slip.
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    for key in REMOVED_IN_PARAMS_2:
        text = _without_line(text, key)
    document, indent, offset = load_yaml_guess_indent(text, yaml=yaml)
    if offset:
        yaml.indent(sequence=indent, offset=offset)
    if "version" not in document:
        document.insert(0, "version", None)
    keys_before = {name: set(keys) for name, keys in document.items() if isinstance(keys, dict)}
    penalties = look_up(document, "probe.l2")
    _bring_up_to_date(document)
    if isinstance(penalties, CommentedSeq) and document["probe"]["l2"] is not penalties:
        _keep_comments(penalties, document["probe"], "l2")
    # At the end of its section, a new key would follow the comment above the next section.
    for name, keys in keys_before.items():
        for key in [key for key in document[name] if key not in keys]:
            document[name].move_to_end(key, last=False)
    content = io.BytesIO()
    yaml.dump(document, content)
    replace_file(PARAMS, content.getvalue())
    return True


def _bring_up_to_date(params: Params) -> None:
    """Migrates params in place, and adds an empty group for each analysis that they lack."""
    migrate_params(params)
    for group in analysis_groups():
        params.setdefault(group, {})


def _keep_comments(replaced: CommentedSeq, section: CommentedMap, key: str) -> None:
    """ruamel keeps the comments in and below a list of several lines with its items."""
    tokens = [entry[0] for _, entry in sorted(replaced.ca.items.items()) if entry[0]]
    if not tokens:
        return
    entry = section.ca.items.setdefault(key, [None] * 4)
    first, *others = [entry[2], *tokens] if entry[2] else tokens
    first.value += "".join(token.value.removeprefix("\n") for token in others)
    entry[2] = first


def _without_line(text: str, key: str) -> str:
    """Removes a dotted key's line but for its comment. ruamel would drop those below it too."""
    section_name, _, name = key.partition(".")
    section = YAML().load(text).get(section_name)
    if not isinstance(section, CommentedMap) or name not in section or section.fa.flow_style():
        return text
    lines = text.splitlines(keepends=True)
    number = section.lc.key(name)[0]
    if section.lc.value(name)[0] == number:
        indent, comment = re.split(r"[^\s#][^#]*", lines[number], maxsplit=1)
        lines[number] = indent + comment if comment else ""
    return "".join(lines)


def _update_starter_files() -> None:
    """The user's own rules stay. So do the old ones, which still hide files in the old places."""
    for name in STARTER_FILES:
        if not Path(name).exists():
            replace_file(Path(name), (TEMPLATE / name).read_bytes())

    ignore = Path(".gitignore")
    rules = ignore.read_bytes()
    shipped = (TEMPLATE / ignore).read_bytes().splitlines()
    wanted = [rule for rule in shipped if rule.lstrip(b"!").startswith((b"/data/", b"/reports/"))]
    missing = [rule for rule in wanted if rule not in rules.splitlines()]
    if missing:
        replace_file(ignore, b"\n".join([rules.rstrip(b"\r\n"), b"", *missing, b""]))

    attributes = Path(".gitattributes")
    shipped_attributes = (TEMPLATE / attributes).read_bytes()
    rules = attributes.read_bytes().replace(FORMER_GITATTRIBUTES, b"")
    if b"dvc.lock" not in rules:
        # The user's rules come last, and so overrule ours.
        replace_file(attributes, shipped_attributes + rules)


def _hide_derived_from_old_commits() -> None:
    """An older commit's .gitignore lacks the rule, and `git add -A` there would take the data."""
    exclude = Path(".git/info/exclude")
    rule = f"/{DERIVED.as_posix()}/*\n".encode()
    rules = exclude.read_bytes() if exclude.exists() else b""
    if Path(".git").is_dir() and rule not in rules:
        replace_file(exclude, rules + b"\n" + rule)
