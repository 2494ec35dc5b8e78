"""Checks that several analyses make of their params. Each yields a message for what is wrong."""

from collections.abc import Iterator

from pipeline.errors import suggest
from pipeline.store.params import Params

_KEYS_ONLY_FOR_PROBES = ("target_column", "second_text_column", "positive", "test_only", "ordinary")


def unknown_model(params: Params, key: str, name: str) -> Iterator[str]:
    """Checks that `name`, the value of the dotted `key`, is under `models` or `finetune`."""
    models = [*params["models"], *params["finetune"]]
    if name not in models:
        yield f"{key}: no model '{name}'. {suggest(name, models)}"


def unrunnable_model(params: Params, key: str, name: str) -> Iterator[str]:
    """Checks that `name` is a model that can be run, and not a file of given vectors."""
    yield from unknown_model(params, key, name)
    if params["models"].get(name, {}).get("rows"):
        yield f"{key}: '{name}' is given vectors, and this needs a model to run."


def speechless_model(params: Params, key: str, name: str) -> Iterator[str]:
    """Checks that `name` is a model with the trained output layer that it needs to generate."""
    yield from unknown_model(params, key, name)
    if predicts_no_words(params, name):
        yield f"{key}: '{name}' cannot generate, as it is tuned, random or given vectors."


def predicts_no_words(params: Params, model: str) -> bool:
    """Says whether a model lacks a trained output layer."""
    if model in params["finetune"]:
        return True
    entry = params["models"].get(model, {})
    return bool(entry.get("rows") or entry.get("random_weights"))


def unknown_corpus(params: Params, key: str, name: str) -> Iterator[str]:
    """Checks that `name`, the value of the dotted `key`, is under `corpora`."""
    if name not in params["corpora"]:
        yield f"{key}: no corpus '{name}'. {suggest(name, params['corpora'])}"


def keys_only_for_probes(key: str, entry: Params) -> Iterator[str]:
    """Checks that an entry which reads its own `source` sets no key that it would ignore."""
    for name in _KEYS_ONLY_FOR_PROBES:
        value = entry.get(name)
        # A column may be given by its number, and 0 equals False.
        is_unset = value is None or value is False or value == []
        if not is_unset:
            yield f"{key}.{name}: it is for probes, under `corpora`."
