"""Finding a model: the files of a folder, or the commit that a hub id stands for.

Each way in which the hub can fail becomes a message that says what to do. The hub's client is
imported only where it is called, so that a study of local models starts without it.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from pipeline.errors import InputError
from pipeline.store.layout import expand_home, original_study

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
# The suffixes of configs, tokenizers and chat templates.
_TEXT_SUFFIXES = ("json", "jinja", "txt", "model", "tiktoken", "codes", "spm")
_MODEL_FILE = re.compile(
    rf".*\.({'|'.join(_TEXT_SUFFIXES)}|safetensors|py)|(pytorch|adapter)_model.*\.bin"
)
_TRAINING_STATE = re.compile(r"(trainer_state|optimizer|scheduler|rng_state|.*_results).*")


class HubOutOfReach(Exception):
    """Neither the hub nor its cache says whether a file exists."""


def local_folder(source: str) -> Path | None:
    """Returns the folder that `source` names, or None if this machine has none."""
    return _find_local(source, Path.is_dir)


def local_file(source: str) -> Path | None:
    """Returns the file that `source` names, or None if this machine has none."""
    return _find_local(source, Path.is_file)


def _find_local(source: str, exists: Callable[[Path], bool]) -> Path | None:
    """Looks for a path in the current study, and then in the one that it is a copy of.

    A queued experiment runs in a copy that lacks untracked folders.
    """
    path = expand_home(source)
    for candidate in (path, original_study() / path):
        if exists(candidate):
            return candidate
    return None


def model_files(folder: Path) -> list[Path]:
    """Lists, in order, the files that transformers may read, without a trainer's leftovers.

    Raises:
        InputError: If the folder holds neither a model nor an adapter.
    """
    files = []
    for path in sorted(folder.iterdir()):
        is_model_file = path.is_file() and _MODEL_FILE.fullmatch(path.name)
        if is_model_file and not _TRAINING_STATE.fullmatch(path.name):
            files.append(path)

    has_adapter_config = folder / ADAPTER_CONFIG in files
    if folder / CONFIG not in files and not has_adapter_config:
        inner_configs = [*folder.glob(f"*/{CONFIG}"), *folder.glob(f"*/{ADAPTER_CONFIG}")]
        checkpoints = sorted({path.parent.name for path in inner_configs})
        hint = f" Name one of its checkpoints: {', '.join(checkpoints)}." if checkpoints else ""
        raise InputError(f"{folder} has no config.json, so it is not a transformers model.{hint}")
    if not any(path.suffix in (".safetensors", ".bin") for path in files):
        raise InputError(f"{folder} has no weights (model.safetensors or pytorch_model.bin).")
    has_adapter_weights = any(path.name in ADAPTER_WEIGHTS for path in files)
    if has_adapter_weights and not has_adapter_config:
        raise InputError(f"{folder} has an adapter's weights, but not its {ADAPTER_CONFIG}.")
    return files


def is_hub_id(source: str) -> bool:
    """Tells whether `source` has the form of a hub id. The hub is not asked."""
    is_path = source.startswith(("/", ".", "~"))
    return not is_path and re.fullmatch(r"[\w.-]+(/[\w.-]+)?", source) is not None


def hub_commit(source: str, revision: str | None) -> str:
    """Returns the commit of a model, or of an adapter, that a branch or tag stands for."""
    from huggingface_hub import errors, hf_hub_download

    if not is_hub_id(source):
        raise InputError(f"'{source}' is not a folder here, and not a hub id.")
    with _explain_hub_errors(source, revision):
        try:
            config = hf_hub_download(source, CONFIG, revision=revision)
        except errors.EntryNotFoundError:
            config = hf_hub_download(source, ADAPTER_CONFIG, revision=revision)
    # The cache names a snapshot's folder after its commit, so this works offline too.
    return Path(config).parent.name


def hub_adapter_folder(source: str, commit: str) -> Path | None:
    """Fetches an adapter into the hub's cache, or returns None if the repository holds none."""
    from huggingface_hub import errors, hf_hub_download, snapshot_download, try_to_load_from_cache

    # The cache remembers a file that a commit lacks, which spares an offline machine the wait.
    cached = try_to_load_from_cache(source, ADAPTER_CONFIG, revision=commit)
    is_known_to_be_absent = cached is not None and not isinstance(cached, str)
    if is_known_to_be_absent:
        return None
    with _explain_hub_errors(source, commit):
        try:
            hf_hub_download(source, ADAPTER_CONFIG, revision=commit)
        except errors.EntryNotFoundError:
            return None
        text_files = [f"*.{suffix}" for suffix in _TEXT_SUFFIXES]
        folder = snapshot_download(
            source,
            revision=commit,
            allow_patterns=[*ADAPTER_WEIGHTS, *text_files],
            # Subfolders hold a trainer's earlier checkpoints.
            ignore_patterns="*/*",
        )
        return Path(folder)


def optional_hub_file(source: str, commit: str, name: str) -> Path | None:
    """Fetches a file into the hub's cache, or returns None if the commit lacks it.

    Raises:
        HubOutOfReach: If it cannot be told whether the file exists.
    """
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(source, name, revision=commit)
    if isinstance(cached, str):
        return Path(cached)
    if cached is not None:
        # The cache remembers that the commit lacks the file.
        return None
    try:
        return Path(hf_hub_download(source, name, revision=commit))
    except errors.RemoteEntryNotFoundError:
        return None
    except (OSError, network_error_type()) as error:
        # A mirror may answer a bare 404, which the client takes for a failure to connect.
        response = getattr(error.__cause__, "response", None)
        if response is not None and response.status_code == HTTPStatus.NOT_FOUND:
            return None
        raise HubOutOfReach from error


@contextmanager
def _explain_hub_errors(source: str, revision: str | None) -> Iterator[None]:
    """Turns each error of the hub's client into an `InputError` that says what to do."""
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
    except (errors.HFValidationError, OSError, network_error_type()) as error:
        cause = f"could not be fetched: {describe_failure(error)}"
    raise InputError(f"The model '{source}' {cause}")


def network_error_type() -> type[Exception]:
    """Returns what the hub's client raises where no answer comes, as when a proxy refuses."""
    from httpx2 import HTTPError

    return HTTPError


def describe_failure(error: Exception) -> str:
    """Returns the first line of an error, with advice if it was a proxy that refused."""
    from httpx2 import ProxyError

    cause = str(error).strip().partition("\n")[0]
    if isinstance(error, ProxyError):
        return (
            f"the proxy answered {cause}. Check HTTPS_PROXY; for a model that is already in the "
            "hub's cache, set HF_HUB_OFFLINE=1."
        )
    return cause
