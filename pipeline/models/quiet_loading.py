"""How transformers behaves while it loads a model: what it says, and what it may download.

Its warnings are collected instead of printed, so that those which bear on a result reach the
model's card, and from there the report.
"""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import transformers

# Warnings of what Layerscope checks itself, or of what bears only on speed or on generating text.
_IRRELEVANT_WARNING = re.compile(
    r"LOAD REPORT|\bkernels?\b|fast path|generation (flags|config)|deprecated"
    r"|standalone, add `is_decoder|offloaded to|we will NOT tie",
    re.IGNORECASE,
)
# Without these, transformers downloads and runs native code that nothing pins, and asks the hub to
# open a conversion request in the user's name.
_ENVIRONMENT = {"USE_HUB_KERNELS": "NO", "DISABLE_SAFETENSORS_CONVERSION": "1"}
_REGEX_ADVICE = (
    'To set it, download the model and add "fix_mistral_regex": true to its tokenizer_config.json.'
)
# Most models load at once, and a bar for that would only break up the stage's own.
_SECONDS_BEFORE_BAR = 10


class _WarningCollector(logging.Handler):
    """A log handler that appends each relevant warning to a list, once."""

    def __init__(self, messages: list[str]) -> None:
        super().__init__(logging.WARNING)
        self.messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        """Collects one record, as a single line."""
        message = " ".join(record.getMessage().split())
        if not _IRRELEVANT_WARNING.search(message) and message not in self.messages:
            self.messages.append(message)


def _bar_only_if_slow(make_bar: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> Any:
    """Makes one of transformers' own bars, such as "Loading weights". Downloads have the hub's."""
    return make_bar(*arguments, **options | {"delay": _SECONDS_BEFORE_BAR})


@contextmanager
def quiet_transformers(messages: list[str], progress: bool = False) -> Iterator[None]:
    """Keeps transformers from printing warnings and from downloading kernels.

    Args:
        messages: Its warnings are appended here.
        progress: Whether it may show progress bars, as for a download.
    """
    logger = transformers.logging.get_logger()
    former_handlers = logger.handlers
    former_level = logger.level
    former_propagate = logger.propagate
    had_progress_bars = transformers.logging.is_progress_bar_enabled()
    former_environment = {name: os.environ.get(name) for name in _ENVIRONMENT}

    logger.handlers = [_WarningCollector(messages)]
    logger.setLevel(logging.WARNING)
    logger.propagate = False
    os.environ.update(_ENVIRONMENT)
    former_hook = transformers.logging.set_tqdm_hook(_bar_only_if_slow)
    if not progress:
        transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        logger.handlers = former_handlers
        logger.setLevel(former_level)
        logger.propagate = former_propagate
        transformers.logging.set_tqdm_hook(former_hook)
        if had_progress_bars:
            transformers.logging.enable_progress_bar()
        for name, value in former_environment.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def warnings_for_report(messages: Iterable[str], locations: Sequence[str]) -> list[str]:
    """Rewrites collected warnings for a reader, each once.

    Args:
        messages: What `quiet_transformers` collected.
        locations: The model's folders or hub id, which a report must not depend on.
    """
    warnings = []
    for message in messages:
        for location in locations:
            message = message.replace(f"'{location}'", "this model")
        if "fix_mistral_regex" in message:
            message = f"{message} {_REGEX_ADVICE}"
        warnings.append(f"transformers warns: {message}")
    return list(dict.fromkeys(warnings))
