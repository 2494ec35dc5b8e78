"""How common a word is in its language."""

from collections.abc import Callable
from functools import partial

from pipeline.errors import InputError


def zipf_scale(language: str | None) -> Callable[[str], float]:
    """From a word to log10 of its uses in a billion words. Without a language, always 0."""
    if language is None:
        return lambda word: 0.0
    from wordfreq import zipf_frequency

    zipf = partial(zipf_frequency, lang=language)
    try:
        zipf("a")
    except (LookupError, ImportError, ValueError) as error:
        raise InputError(
            f"language: no word frequencies for '{language}' ({error}). Write null to go without."
        ) from None
    return zipf
