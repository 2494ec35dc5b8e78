"""The flags of `init` that say how the models are run, and where they go in the params."""

from typing import Any, NamedTuple

import typer

from pipeline.errors import InputError
from pipeline.store.params import Params

_HEADING = "Running the models"
# The keys whose flags take several values, by repeating the flag or with commas.
_LISTS = ("pooling", "layers", "sites")
# These analyses take a model's own `precision`, and not that under `embed`.
_GROUPS_THAT_RUN_MODELS = ("generate", "patch", "surprisal", "concepts")


def _flag(name: str, metavar: str, description: str) -> Any:
    return typer.Option(name, metavar=metavar, help=description, rich_help_panel=_HEADING)


POOLING = _flag(
    "--pooling",
    "NAMES",
    "How a text's tokens become one vector: auto, mean, last, cls, max, end or before. Give "
    "several with commas, and each is probed.",
)
TEMPLATE = _flag(
    "--template",
    "TEXT",
    "What a text is put in: chat for the model's chat template, raw for finished prompts, none, "
    "or a string such as 'Review: {text}'.",
)
SYSTEM = _flag("--system", "TEXT", "A system prompt. It implies the chat template.")
LAYERS = _flag(
    "--layers",
    "NUMBERS",
    "The layers to read, such as 0,8..16,-1. Layer 0 is the embeddings, and -1 is the last. The "
    "default is all.",
)
SITES = _flag(
    "--site",
    "NAMES",
    "Where in each block to read: residual, attention, mlp, heads or neurons. Give several with "
    "commas.",
)
PRECISION = _flag(
    "--precision",
    "NAME",
    "float32 or bfloat16. The default is float32, except for a large model that is stored in "
    "bfloat16.",
)


class ModelFlags(NamedTuple):
    """The flags as they were typed, under their keys in `embed`. None means not given."""

    pooling: list[str] | None
    template: str | None
    system: str | None
    layers: list[str] | None
    sites: list[str] | None
    precision: str | None

    def to_params(self) -> Params:
        """Writes the flags that were given as params.yaml would, and checks their values."""
        # Imported here, so that `--help` starts quickly.
        from pipeline.vectors.settings import EmbedSettings

        values = {key: value for key, value in self._asdict().items() if value not in (None, [])}
        for key in _LISTS:
            if key in values:
                values[key] = [item.strip() for item in ",".join(values[key]).split(",")]
        if "layers" in values:
            values["layers"] = _as_layers(values["layers"])
        for key, value in values.items():
            try:
                EmbedSettings.parse({key: value})
            except InputError as error:
                raise InputError(str(error).replace(key, flag_name(key), 1)) from None
        if self.system and self.template not in (None, "chat"):
            raise InputError("--system goes with --template chat.")
        return values


def flag_name(key: str) -> str:
    """Returns the flag that sets a key of `embed`."""
    return "--site" if key == "sites" else f"--{key}"


def _as_layers(items: list[str]) -> list[int | str] | str:
    """Turns the numbers among the items into integers. A range such as 8..16 stays as it is."""
    if items == ["all"]:
        return "all"
    layers: list[int | str] = []
    for item in items:
        if item.removeprefix("-").isdecimal():
            layers.append(int(item))
        elif ".." in item:
            layers.append(item)
        else:
            raise InputError(f"--layers takes numbers and ranges, as in 0,8..16,-1, not {item!r}.")
    return layers


def apply_model_flags(params: Any, values: Params) -> None:
    """Changes a new study's params so that these keys of `embed` hold for all of its models.

    Raises:
        InputError: If a flag would have no effect in this study.
    """
    models = [entry for entry in params["models"].values() if "rows" not in entry]
    for key, value in values.items():
        if not models:
            raise InputError(f"{flag_name(key)} is for models, and not for vectors in a .npy file.")
        for entry in models:
            entry.pop(key, None)
        if key == "precision" and any(params[group] for group in _GROUPS_THAT_RUN_MODELS):
            for entry in models:
                entry[key] = value
        elif key in ("layers", "sites") and params["patch"]:
            for entry in params["patch"].values():
                entry[key] = [] if value == "all" else _expanded(key, value)
        elif key in _LISTS and not params["corpora"]:
            raise InputError(f"{flag_name(key)} is for probes, and this study has none.")
        elif key == "pooling" and params["tasks"]["build"] == "none":
            raise InputError(
                "--pooling is for whole texts, and only the words have labels. `words.subword` in "
                "params.yaml says how a word's tokens are pooled."
            )
        else:
            params["embed"][key] = value
    if "pooling" in values and not params["similarity"]["measures"]:
        # Nothing is compared, and another pooling here would only enlarge the dump.
        params["similarity"]["pooling"] = values["pooling"][0]


def _expanded(key: str, value: Any) -> list[Any]:
    """Writes out the ranges among layers, which only `embed` understands."""
    from pipeline.vectors.settings import EmbedSettings

    return list(getattr(EmbedSettings.parse({key: value}), key))
