"""Opens the probes' results of an experiment, a commit or the workspace, and changes none of them.

An experiment is a commit under refs/exps/. Its dvc.lock names each output by a hash, under which
DVC's cache has the files. So nothing is checked out: a scratch folder gets links into the cache.
"""

import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from pipeline.analyses.probing.stored import PROBE_RESULTS, ProbeManifest, probes_folder
from pipeline.errors import InputError, suggest
from pipeline.store.dvc_cache import cached_file, cached_listing, dvc_cache_folder
from pipeline.store.layout import DERIVED
from pipeline.store.params import PARAMS, Params, Place, dump_places, look_up, parse_params
from pipeline.store.results import Results, read_results

WORKSPACE = "workspace"
_LOCK = Path("dvc.lock")
_EXPERIMENTS = "refs/exps"
# The sections of the params that can change a probe's answers.
_SECTIONS_OF_PROBES = (
    "models", "corpora", "finetune", "tasks", "words", "tokenize", "embed", "probe",
)  # fmt: skip
_LockedStage = Mapping[str, Any]


@dataclass
class Version:
    """A study as it was at one time.

    Attributes:
        name: As the user gave it.
        params: Its params.yaml.
        results: Those of the probe stage.
        inputs: The hash of each source and each folder of code that those results come from.
    """

    name: str
    params: Params
    results: dict[Place, Results[ProbeManifest]]
    inputs: dict[str, str]


def _git(*arguments: str) -> bytes | None:
    """Returns what a git command prints, or None if it fails."""
    process = subprocess.run(["git", *arguments], capture_output=True, check=False)
    return None if process.returncode else process.stdout


def _experiments() -> Iterator[tuple[str, str, str]]:
    """Yields each experiment's name, its commit and the commit it started from, oldest first."""
    listing = _git("for-each-ref", "--sort=committerdate", "--format=%(objectname) %(refname)")
    for line in (listing or b"").decode().splitlines():
        commit, _, reference = line.partition(" ")
        # The reference is refs/exps/<the baseline's first two digits>/<its others>/<name>.
        parts = reference.removeprefix(f"{_EXPERIMENTS}/").split("/")
        if reference.startswith(_EXPERIMENTS) and len(parts) == 3 and len(parts[0]) == 2:
            yield parts[2], commit, parts[0] + parts[1]


def _commit_of(revision: str) -> str | None:
    commit = _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return commit.decode().strip() if commit else None


def experiments_of_head() -> list[str]:
    """Lists the names of the experiments that `dvc exp show` lists, oldest first."""
    head = _commit_of("HEAD")
    return [name for name, _, baseline in _experiments() if baseline == head]


def _resolve(name: str) -> str:
    """Returns the commit of a git revision or of an experiment."""
    commit = _commit_of(name)
    if commit:
        return commit
    commits = {baseline: commit for other, commit, baseline in _experiments() if other == name}
    head = _commit_of("HEAD")
    if head in commits:
        return commits[head]
    if len(commits) > 1:
        hashes = ", ".join(commit[:7] for commit in commits.values())
        raise InputError(f"Several experiments are called '{name}'. Name one of these: {hashes}.")
    if not commits:
        known = [WORKSPACE, "HEAD", *(other for other, _, _ in _experiments())]
        raise InputError(
            f"'{name}' is no finished experiment and no git revision. {suggest(name, known)}"
        )
    return next(iter(commits.values()))


def _read_file(path: Path, commit: str | None) -> bytes | None:
    """Reads a file of the study at a commit, or without one in the workspace."""
    if commit:
        return _git("show", f"{commit}:./{path.as_posix()}")
    return path.read_bytes() if path.is_file() else None


def open_version(name: str, scratch: Path) -> Version:
    """Opens the version of the current study that has this name.

    Args:
        name: `workspace`, an experiment or a git revision.
        scratch: A folder of its own, which must outlast the result.

    Raises:
        InputError: If it has no probes' results, or they are not those of its params.
    """
    commit = None if name == WORKSPACE else _resolve(name)
    params_file = _read_file(PARAMS, commit)
    lock_file = _read_file(_LOCK, commit)
    if not params_file or not lock_file:
        raise InputError(f"{name} has no results, as it has no {_LOCK}. {_how_to_run(commit)}")
    params = parse_params(params_file)
    lock = _Lock(name, lock_file)
    places = dump_places(params)
    if not places:
        raise InputError(f"{name} has no corpus to probe, and only probes are compared.")

    results = {}
    stages: dict[str, _LockedStage] = {}
    for place in places:
        folder = probes_folder(*place)
        md5 = lock.md5_of_output(folder.as_posix())
        if md5 is None:
            raise InputError(f"{name} has no results in {folder}. {_how_to_run(commit)}")
        stages |= lock.stages_behind(folder.as_posix())
        if commit:
            folder = _link_from_cache(name, md5, scratch / folder)
        results[place] = read_results(folder, PROBE_RESULTS)
        if PROBE_RESULTS.is_outdated(folder):
            raise InputError(f"The results of {name} are from an earlier release. Run it again.")
    cause = lock.why_stale(stages, params)
    if cause:
        raise InputError(
            f"The results of {name} are not those of its params: {cause}. {_how_to_run(commit)}"
        )
    return Version(name, params, results, _inputs(stages))


def _how_to_run(commit: str | None) -> str:
    if commit:
        return (
            "A commit has results if it was made after `dvc repro`. Or run those params as an "
            "experiment, with `dvc exp run --name NAME`, and give that name."
        )
    return "Run `dvc repro`."


@cache
def _dvc_cache(study: Path) -> Path | None:
    """Asks DVC once for each study, since that takes a second."""
    return dvc_cache_folder()


def _link_from_cache(name: str, md5: str, folder: Path) -> Path:
    """Fills a new folder with links to the files of a cached one, and returns it."""
    dvc_cache = _dvc_cache(Path.cwd())
    listing = cached_listing(dvc_cache, md5) if dvc_cache else None
    files = {}
    if dvc_cache and listing:
        files = {path: cached_file(dvc_cache, file_md5) for path, file_md5 in listing.items()}
    if not files or not all(file.is_file() for file in files.values()):
        raise InputError(
            f"The results of {name} are not in DVC's cache. `dvc gc` may have removed them, or "
            "they were computed elsewhere. Fetch them with `dvc exp pull` or `dvc fetch "
            "--all-commits`, or run it again."
        )
    for path, file in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).symlink_to(file.resolve())
    return folder


def _inputs(stages: Mapping[str, _LockedStage]) -> dict[str, str]:
    """Returns the hashes of what these stages read and no stage writes."""
    inputs = {}
    for stage in stages.values():
        for dependency in stage.get("deps", ()):
            if not Path(dependency["path"]).is_relative_to(DERIVED):
                inputs[dependency["path"]] = dependency.get("md5", "")
    return inputs


class _Lock:
    """A dvc.lock, which records for each stage what it last read and wrote."""

    def __init__(self, name: str, content: bytes) -> None:
        try:
            self._stages: dict[str, _LockedStage] = YAML(typ="safe").load(content)["stages"]
        except (YAMLError, KeyError, TypeError):
            raise InputError(f"The {_LOCK} of {name} is damaged.") from None
        # By the path of each output, the name of its stage and its hash.
        self._outputs: dict[str, tuple[str, str]] = {}
        for stage_name, stage in self._stages.items():
            for output in stage.get("outs", ()):
                self._outputs[output["path"]] = (stage_name, output.get("md5", ""))

    def md5_of_output(self, path: str) -> str | None:
        """Returns the hash of an output, or None if no stage has written it."""
        return self._outputs[path][1] if path in self._outputs else None

    def _output_holding(self, path: str) -> str | None:
        """Returns the output that is this path, or is a folder above it."""
        places = (place.as_posix() for place in (Path(path), *Path(path).parents))
        return next((place for place in places if place in self._outputs), None)

    def stages_behind(self, path: str) -> dict[str, _LockedStage]:
        """Returns the stage that wrote a path, and all that lie upstream of it."""
        stages: dict[str, _LockedStage] = {}
        paths = [path]
        while paths:
            output = self._output_holding(paths.pop())
            name = self._outputs[output][0] if output else None
            if name and name not in stages:
                stages[name] = self._stages[name]
                paths += [dependency["path"] for dependency in stages[name].get("deps", ())]
        return stages

    def why_stale(self, stages: Mapping[str, _LockedStage], params: Params) -> str | None:
        """Says if one of the stages ran with other params, or before a stage that it reads.

        That happens if params.yaml was edited and no run followed, or if a run stopped halfway.
        """
        for name, stage in stages.items():
            for key, value in stage.get("params", {}).get(PARAMS.name, {}).items():
                # `locate` reads nearly all the params, and most have no bearing on a probe.
                is_relevant = name != "locate" or key.partition(".")[0] in _SECTIONS_OF_PROBES
                if is_relevant and look_up(params, key) != value:
                    return f"`{key}` has changed since they were computed"
            for dependency in stage.get("deps", ()):
                written = self._written_md5(dependency["path"])
                if written and written != dependency.get("md5"):
                    return f"its last run stopped before the stage {name}"
        return None

    def _written_md5(self, path: str) -> str | None:
        """Returns the hash that a stage last gave a path, if that can be known."""
        output = self._output_holding(path)
        if output is None or output == path:
            return self.md5_of_output(path)
        dvc_cache = _dvc_cache(Path.cwd())
        listing = cached_listing(dvc_cache, self._outputs[output][1]) if dvc_cache else None
        return (listing or {}).get(Path(path).relative_to(output).as_posix())
