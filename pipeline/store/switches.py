"""The flags in dvc.yaml that follow from the params, since DVC cannot template a flag."""

import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import InputError
from pipeline.store.folder import replace_file

PIPELINE = Path("dvc.yaml")


@dataclass(frozen=True)
class Switch:
    """The flags whose lines end in a comment such as `# false in a private study`."""

    value: bytes
    """What they are while the switch is on."""
    condition: bytes

    @property
    def _flag(self) -> re.Pattern[bytes]:
        return re.compile(rb"\b(?:true|false)(?=}? +# %b %b)" % (self.value, self.condition))

    def turned(self, pipeline: bytes, on: bool) -> bytes:
        """The text of dvc.yaml with the switch on or off."""
        opposite = b"true" if self.value == b"false" else b"false"
        return self._flag.sub(self.value if on else opposite, pipeline)

    def is_on(self, study: Path = Path()) -> bool:
        path = study / PIPELINE
        return path.is_file() and self.value in self._flag.findall(path.read_bytes())

    def turn(self, on: bool, study: Path = Path()) -> bool:
        """Edits the study's dvc.yaml, and returns whether it changed."""
        path = study / PIPELINE
        if not path.is_file():
            return False
        before = path.read_bytes()
        if on and not self._flag.search(before):
            comment = b"# %b %b" % (self.value, self.condition)
            raise InputError(
                f"{path} has lost the flag with the comment `{comment.decode()}`. "
                "`layerscope upgrade --force` restores the file."
            )
        after = self.turned(before, on)
        if after != before:
            replace_file(path, after)
            # A commit of dvc.lock alone would go with the wrong flags. Git may be busy or absent.
            with suppress(OSError):
                subprocess.run(["git", "add", PIPELINE], cwd=study, capture_output=True)
        return after != before


PRIVATE_STUDY = Switch(b"false", b"in a private study")
LOCAL_MODEL = Switch(b"true", b"with a local model")


def without_switches(pipeline: bytes) -> bytes:
    """The text of dvc.yaml as it is shipped, if the user has made no edit of their own."""
    return LOCAL_MODEL.turned(PRIVATE_STUDY.turned(pipeline, False), False)
