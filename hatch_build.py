"""Puts Vega's script into the installed package, for runs under `ulimit -v`.

Only vl-convert can assemble that script, and it cannot start under such a limit.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_BUNDLE = "layerscope/vega_bundle.js"
_ASSEMBLE = (
    "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"
)


class VegaBundleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # In a process of its own, since the installation may be under the limit too.
        assembled = subprocess.run([sys.executable, "-c", _ASSEMBLE], capture_output=True)
        if not assembled.returncode:
            Path(self.root, _BUNDLE).write_bytes(assembled.stdout)
        build_data["artifacts"].append(f"/{_BUNDLE}")
