"""`pipeline.api` under the project's name, since notebooks often call something else `pipeline`."""

from typing import Any

import pipeline.api as _api
from pipeline.api import *  # noqa: F403
from pipeline.api import __all__ as __all__
from pipeline.version import __version__ as __version__


def __getattr__(name: str) -> Any:
    """Gives the names that `pipeline.api` imports only on first use, such as `Kind`."""
    try:
        return getattr(_api, name)
    except AttributeError as error:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}") from error
