"""`pipeline.api` under the project's name, since notebooks often call something else `pipeline`."""

from pipeline.api import *  # noqa: F403
from pipeline.api import __all__ as __all__
from pipeline.version import __version__ as __version__
