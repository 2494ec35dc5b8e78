"""Finding a model: a folder's files, or the commit that a hub id stands for."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from pipeline.errors import InputError

_MODEL_FILE = re.compile(r".*\.(json|jinja|safetensors|txt|model|py|tiktoken)|pytorch_model.*\.bin")
_TRAINING_STATE = re.compile(r"(trainer_state|optimizer|scheduler|rng_state|.*_results).*")


def at_home(source: str) -> Path:
    """`Path.expanduser` would raise for a typo such as ~models."""
    return Path(os.path.expanduser(source))  # noqa: PTH111


def local_folder(source: str) -> Path | None:
    return _local(source, Path.is_dir)


def local_file(source: str) -> Path | None:
    return _local(source, Path.is_file)


def _local(source: str, is_there: Callable[[Path], bool]) -> Path | None:
    # A queued experiment runs in a copy that lacks untracked folders; DVC_ROOT is the original.
    places = (at_home(source), Path(os.environ.get("DVC_ROOT", ""), at_home(source)))
    return next(filter(is_there, places), None)


def model_files(folder: Path) -> list[Path]:
    """What transformers may read from the folder, without a trainer's leftovers."""
    files = [
        path
        for path in sorted(folder.iterdir())
        if path.is_file()
        and _MODEL_FILE.fullmatch(path.name)
        and not _TRAINING_STATE.fullmatch(path.name)
    ]
    if folder / "config.json" not in files:
        inner = sorted(path.parent.name for path in folder.glob("*/config.json"))
        hint = f" Name one of its checkpoints: {', '.join(inner)}." if inner else ""
        raise InputError(f"{folder} has no config.json, so it is not a transformers model.{hint}")
    if not any(path.suffix in (".safetensors", ".bin") for path in files):
        raise InputError(f"{folder} has no weights (model.safetensors or pytorch_model.bin).")
    return files


def hub_commit(source: str, revision: str | None) -> str:
    from huggingface_hub import errors, hf_hub_download

    if source.startswith(("/", ".", "~")) or not re.fullmatch(r"[\w.-]+(/[\w.-]+)?", source):
        raise InputError(f"'{source}' is not a folder here, and not a hub id.")
    try:
        return Path(hf_hub_download(source, "config.json", revision=revision)).parent.name
    except errors.GatedRepoError:
        cause = f"is gated. Accept its terms at huggingface.co/{source}, then run `hf auth login`."
    except errors.RevisionNotFoundError:
        cause = f"has no revision '{revision}' on the hub."
    except errors.RepositoryNotFoundError:
        cause = (
            "is neither a folder nor a hub model. Check it; if it is private, run `hf auth login`."
        )
    except errors.LocalEntryNotFoundError:
        cause = (
            "is not a folder and not in the hub's cache, and the hub refused it or is out of "
            "reach. Check the name; if you are offline, download the model elsewhere and name "
            "its folder."
        )
    except errors.EntryNotFoundError:
        cause = "has no config.json on the hub, so it is not a transformers model."
    except (errors.HFValidationError, OSError) as error:
        cause = f"could not be fetched: {error}"
    raise InputError(f"The model '{source}' {cause}")
