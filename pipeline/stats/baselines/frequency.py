"""How common a word is in its language, according to the `wordfreq` package."""

from collections.abc import Callable
from functools import partial

from pipeline.errors import InputError


def zipf_scale(language: str | None) -> Callable[[str], float]:
    """Make a function from a word to the base-10 logarithm of its uses in a billion words.

    Args:
        language: A code such as `en`. With None, the function gives 0 for every word.

    Raises:
        InputError: If there are no frequencies for the language.
    """
    if language is None:
        return lambda word: 0.0
    from wordfreq import zipf_frequency

    zipf = partial(zipf_frequency, lang=language)
    try:
        # The first look-up loads the language's word list and tokenizer, which may be missing.
        zipf("a")
    except (LookupError, ImportError, ValueError) as error:
        raise InputError(
            f"language: no word frequencies for '{language}' ({error}). Write null to go without."
        ) from None
    return zipf
