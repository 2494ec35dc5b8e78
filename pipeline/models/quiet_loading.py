"""How transformers behaves while it loads a model: what it says, and what it may download."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import transformers

# What Layerscope checks itself, and what bears only on speed or on generating text.
_NO_BEARING = re.compile(
    r"LOAD REPORT|\bkernels?\b|fast path|generation (flags|config)|deprecated"
    r"|standalone, add `is_decoder|offloaded to|we will NOT tie",
    re.IGNORECASE,
)
# Otherwise transformers downloads and runs native code that nothing pins, and asks the hub to
# open a conversion request in the user's name.
_ENVIRONMENT = {"USE_HUB_KERNELS": "NO", "DISABLE_SAFETENSORS_CONVERSION": "1"}


class _Collector(logging.Handler):
    def __init__(self, messages: list[str]) -> None:
        super().__init__(logging.WARNING)
        self.messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        message = " ".join(record.getMessage().split())
        if not _NO_BEARING.search(message) and message not in self.messages:
            self.messages.append(message)


@contextmanager
def quietly(messages: list[str], progress: bool = False) -> Iterator[None]:
    """Inside, transformers downloads no code, and its warnings go to `messages`."""
    logger = transformers.logging.get_logger()
    handlers, level, propagates = logger.handlers, logger.level, logger.propagate
    had_bars = transformers.logging.is_progress_bar_enabled()
    environment = {name: os.environ.get(name) for name in _ENVIRONMENT}
    logger.handlers = [_Collector(messages)]
    logger.setLevel(logging.WARNING)
    logger.propagate = False
    os.environ.update(_ENVIRONMENT)
    if not progress:
        transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        logger.handlers = handlers
        logger.setLevel(level)
        logger.propagate = propagates
        if had_bars:
            transformers.logging.enable_progress_bar()
        for name, value in environment.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
