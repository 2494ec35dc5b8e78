"""Bringing params.yaml up to this release, with the user's comments and layout intact.

store/migrations.py says what changes. The code here keeps the comments that ruamel would lose,
because it attaches each comment to the value before it.
"""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.util import load_yaml_guess_indent

from pipeline.analyses.study import analysis_groups
from pipeline.store.folder import replace_file
from pipeline.store.migrations import REMOVED_IN_PARAMS_2, migrate_params
from pipeline.store.params import PARAMS, Params, look_up

# ruamel has four slots for the comments around a key. This one holds those after its value.
_AFTER_VALUE = 2


def upgrade_params() -> bool:
    """Brings params.yaml up to this release, and returns whether it changed."""
    text = PARAMS.read_text(encoding="utf-8-sig")
    params = YAML(typ="safe").load(text)
    _bring_up_to_date(params)
    if params == YAML(typ="safe").load(text):
        return False

    for key in REMOVED_IN_PARAMS_2:
        text = _without_line(text, key)
    yaml = _faithful_yaml()
    document, indent, offset = load_yaml_guess_indent(text, yaml=yaml)
    if offset:
        yaml.indent(sequence=indent, offset=offset)
    _update_document(document)
    content = io.BytesIO()
    yaml.dump(document, content)
    replace_file(PARAMS, content.getvalue())
    return True


def _bring_up_to_date(params: Params) -> None:
    """Migrates params in place, and adds an empty group for each analysis that they lack."""
    migrate_params(params)
    for group in analysis_groups():
        params.setdefault(group, {})


def _faithful_yaml() -> YAML:
    """Sets up ruamel to keep quotes and long lines as they are."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096
    yaml.representer.add_representer(type(None), _represent_null)
    return yaml


def _represent_null(representer: Any, _: None) -> Any:
    """Writes `null` where ruamel would write nothing, which reads like a slip."""
    return representer.represent_scalar("tag:yaml.org,2002:null", "null")


def _update_document(document: CommentedMap) -> None:
    """Brings commented params up to date in place, and leaves each comment beside its key."""
    if "version" not in document:
        document.insert(0, "version", None)
    keys_before = {name: set(keys) for name, keys in document.items() if isinstance(keys, dict)}
    penalties = look_up(document, "probe.l2")
    _bring_up_to_date(document)
    if isinstance(penalties, CommentedSeq) and document["probe"]["l2"] is not penalties:
        _keep_comments(penalties, document["probe"], "l2")
    # At the end of its section, a new key would follow the comment above the next section.
    for name, old_keys in keys_before.items():
        new_keys = [key for key in document[name] if key not in old_keys]
        for key in new_keys:
            document[name].move_to_end(key, last=False)


def _keep_comments(replaced: CommentedSeq, section: CommentedMap, key: str) -> None:
    """Moves the comments in and below a list of several lines to the value that replaces it."""
    comments = [slots[0] for _, slots in sorted(replaced.ca.items.items()) if slots[0]]
    if not comments:
        return
    slots = section.ca.items.setdefault(key, [None] * 4)
    if slots[_AFTER_VALUE]:
        comments.insert(0, slots[_AFTER_VALUE])
    joined = comments[0]
    for comment in comments[1:]:
        joined.value += comment.value.removeprefix("\n")
    slots[_AFTER_VALUE] = joined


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
