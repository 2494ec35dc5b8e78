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
    """The flags whose lines end in a comment such as `# false in a private study`.

    The file is edited as bytes, so that all else in it stays exactly as it is.

    Attributes:
        value: What the flags are while the switch is on, which is the comment's first word.
        condition: The rest of the comment.
    """

    value: bytes
    condition: bytes

    @property
    def _flag(self) -> re.Pattern[bytes]:
        """Matches the `true` or `false` before each such comment."""
        return re.compile(rb"\b(?:true|false)(?=}? +# %b %b)" % (self.value, self.condition))

    def apply_to(self, pipeline: bytes, on: bool) -> bytes:
        """Returns the text of dvc.yaml with the switch on or off."""
        opposite = b"true" if self.value == b"false" else b"false"
        return self._flag.sub(self.value if on else opposite, pipeline)

    def is_on(self, study: Path = Path()) -> bool:
        """Says whether any of the flags in the study's dvc.yaml is on."""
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
        after = self.apply_to(before, on)
        if after == before:
            return False
        replace_file(path, after)
        # A commit of dvc.lock alone would go with the wrong flags. Git may be busy or absent.
        with suppress(OSError):
            subprocess.run(["git", "add", PIPELINE], cwd=study, capture_output=True)
        return True


PRIVATE_STUDY = Switch(b"false", b"in a private study")
LOCAL_MODEL = Switch(b"true", b"with a local model")


def without_switches(pipeline: bytes) -> bytes:
    """Turns all switches off, which gives the shipped dvc.yaml unless the user has edited it."""
    return LOCAL_MODEL.apply_to(PRIVATE_STUDY.apply_to(pipeline, False), False)
