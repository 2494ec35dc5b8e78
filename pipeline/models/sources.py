"""Finding a model: a folder's files, or the commit that a hub id stands for."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from pipeline.errors import InputError
from pipeline.store.layout import at_home, original_study

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_TEXT_SUFFIXES = ("json", "jinja", "txt", "model", "tiktoken", "codes", "spm")
_MODEL_FILE = re.compile(
    rf".*\.({'|'.join(_TEXT_SUFFIXES)}|safetensors|py)|(pytorch|adapter)_model.*\.bin"
)
_TRAINING_STATE = re.compile(r"(trainer_state|optimizer|scheduler|rng_state|.*_results).*")


class HubOutOfReach(Exception):
    """Neither the hub nor its cache says whether a file exists."""


def local_folder(source: str) -> Path | None:
    return _local(source, Path.is_dir)


def local_file(source: str) -> Path | None:
    return _local(source, Path.is_file)


def _local(source: str, is_there: Callable[[Path], bool]) -> Path | None:
    # A queued experiment runs in a copy that lacks untracked folders.
    places = (at_home(source), original_study() / at_home(source))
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
    if not {folder / CONFIG, folder / ADAPTER_CONFIG} & set(files):
        configs = [*folder.glob(f"*/{CONFIG}"), *folder.glob(f"*/{ADAPTER_CONFIG}")]
        inner = sorted({path.parent.name for path in configs})
        hint = f" Name one of its checkpoints: {', '.join(inner)}." if inner else ""
        raise InputError(f"{folder} has no config.json, so it is not a transformers model.{hint}")
    if not any(path.suffix in (".safetensors", ".bin") for path in files):
        raise InputError(f"{folder} has no weights (model.safetensors or pytorch_model.bin).")
    has_adapter = any(path.name in ADAPTER_WEIGHTS for path in files)
    if has_adapter and folder / ADAPTER_CONFIG not in files:
        raise InputError(f"{folder} has an adapter's weights, but not its {ADAPTER_CONFIG}.")
    return files


def is_hub_id(source: str) -> bool:
    """Whether it has the form of one."""
    is_path = source.startswith(("/", ".", "~"))
    return not is_path and re.fullmatch(r"[\w.-]+(/[\w.-]+)?", source) is not None


def hub_commit(source: str, revision: str | None) -> str:
    """The commit of a model, or of an adapter, that a branch or tag stands for."""
    from huggingface_hub import errors, hf_hub_download

    if not is_hub_id(source):
        raise InputError(f"'{source}' is not a folder here, and not a hub id.")
    with _hub_errors_explained(source, revision):
        try:
            return Path(hf_hub_download(source, CONFIG, revision=revision)).parent.name
        except errors.EntryNotFoundError:
            return Path(hf_hub_download(source, ADAPTER_CONFIG, revision=revision)).parent.name


def hub_adapter_folder(source: str, commit: str) -> Path | None:
    """The adapter's files in the hub's cache. None if the repository holds no adapter."""
    from huggingface_hub import errors, hf_hub_download, snapshot_download, try_to_load_from_cache

    # The cache notes a file that a commit lacks, and so spares a machine that is offline the wait.
    cached = try_to_load_from_cache(source, ADAPTER_CONFIG, revision=commit)
    if cached is not None and not isinstance(cached, str):
        return None
    with _hub_errors_explained(source, commit):
        try:
            hf_hub_download(source, ADAPTER_CONFIG, revision=commit)
        except errors.EntryNotFoundError:
            return None
        wanted = [*ADAPTER_WEIGHTS, *(f"*.{suffix}" for suffix in _TEXT_SUFFIXES)]
        # The pattern leaves out subfolders, which hold a trainer's earlier checkpoints.
        return Path(
            snapshot_download(source, revision=commit, allow_patterns=wanted, ignore_patterns="*/*")
        )


def optional_hub_file(source: str, commit: str, name: str) -> Path | None:
    """A file in the hub's cache, or None if the commit lacks it. May raise `HubOutOfReach`."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(source, name, revision=commit)
    if cached is not None:
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(hf_hub_download(source, name, revision=commit))
    except errors.RemoteEntryNotFoundError:
        return None
    except (OSError, network_error()) as error:
        # A mirror may answer a bare 404, which the client takes for a failure to connect.
        response = getattr(error.__cause__, "response", None)
        if response is not None and response.status_code == HTTPStatus.NOT_FOUND:
            return None
        raise HubOutOfReach from error


@contextmanager
def _hub_errors_explained(source: str, revision: str | None) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
        return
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
    except (errors.HFValidationError, OSError, network_error()) as error:
        cause = f"could not be fetched: {failure_of(error)}"
    raise InputError(f"The model '{source}' {cause}")


def network_error() -> type[Exception]:
    """What the hub's client raises where no answer comes, as when a proxy refuses."""
    from httpx2 import HTTPError

    return HTTPError


def failure_of(error: Exception) -> str:
    """The first line of an error, and who refused if that was a proxy."""
    from httpx2 import ProxyError

    cause = str(error).strip().partition("\n")[0]
    if isinstance(error, ProxyError):
        return (
            f"the proxy answered {cause}. Check HTTPS_PROXY; for a model that is already in the "
            "hub's cache, set HF_HUB_OFFLINE=1."
        )
    return cause
