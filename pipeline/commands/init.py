"""`layerscope init`: plans a study, checks it against its data and models, and then makes it."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.commands.check_models import TextKind, require_fitting_models
from pipeline.commands.model_flags import apply_model_flags
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import read_source
from pipeline.errors import InputError
from pipeline.stages.preflight import check_study
from pipeline.store.layout import PRIVATE, SHARED
from pipeline.store.params import Params
from pipeline.store.sources import lies_in_private
from pipeline.studies.own import OwnStudy, own_study
from pipeline.studies.project import create_study, study_params

_SHARED_NOTICE = (
    "The data is shared: `dvc push` sends it to the remote, and the report quotes some rows. "
    "If you may not pass it on, make the study with --private."
)
_PRIVATE_NOTICE = (
    "The data is private: `dvc push` sends only the report, with its scores and figures, and "
    "the report quotes no row."
)


class FileFlags(NamedTuple):
    """The flags that name the user's file, and say what is to be done with it."""

    data: Path | None
    prompts: Path | None
    patch: Path | None
    accepted_column: str | None
    patch_columns: str | None
    minimal_pairs: str | None
    private: bool

    def file(self) -> Path | None:
        """Returns the one file that was named, and refuses flags that do not go with it."""
        if self.accepted_column and not self.prompts:
            raise InputError("--accepted-column goes with --prompts.")
        if (self.patch_columns or self.minimal_pairs) and not self.patch:
            raise InputError("--patch-columns and --minimal-pairs go with --patch.")
        if len(list(filter(None, (self.data, self.prompts, self.patch)))) > 1:
            raise InputError("Give only one of --data, --prompts and --patch.")
        return self.data or self.prompts or self.patch


def init_study(
    directory: Path,
    study: str,
    flags: FileFlags,
    models: Sequence[str],
    options: Mapping[str, Any],
    embed: Params,
) -> None:
    """Makes a study of the user's file, or else a ready one, and says what comes next.

    Args:
        directory: A new or empty folder.
        study: The name of a ready study.
        flags: The user's file.
        models: Hub ids, folders or .npy files.
        options: How to read the file, as keys of a corpus.
        embed: How to run the models, as keys of `embed`.
    """
    file = flags.file()
    if file and models and study == "sample":
        is_private = flags.private or lies_in_private(file)
        home = PRIVATE if is_private else SHARED
        params, copies = _plan_study(flags, file, models, options, embed, home)
        _apply_flags(params, embed)
        require_fitting_models(params, _kinds_of_text(flags.data, options))
        create_study(directory, file.stem, params, copies)
        names = ", ".join(params["models"])
        copy = next(iter(copies))
        print(f"Made a study of {names} on {copy}, a copy that you can edit and git ignores.")
        print(_PRIVATE_NOTICE if is_private else _SHARED_NOTICE)
    elif file or models or options or flags.private:
        raise InputError("Give --data and --model together, and without --study.")
    else:
        params = study_params(study)
        _apply_flags(params, embed)
        if embed:
            # As it comes, a ready study suits its models, and is made without the hub.
            require_fitting_models(params, [])
        create_study(directory, study, params)
        print(f"Made the study '{study}'.", end=" ")
    print(f"Next: cd {shlex.quote(str(directory))} && dvc repro")


def _plan_study(
    flags: FileFlags,
    file: Path,
    models: Sequence[str],
    options: Mapping[str, Any],
    embed: Params,
    home: Path,
) -> OwnStudy:
    """Plans the study that probes, answers or patches the file. Its copy goes into `home`."""
    # These two import torch, which a study of probes is spared.
    if flags.prompts:
        from pipeline.studies.answering import answering_study

        return answering_study(file, models, options, flags.accepted_column, home, embed)
    if flags.patch:
        from pipeline.studies.patching import pair_keys, patching_study

        keys = {**options, **pair_keys(flags.patch_columns, flags.minimal_pairs)}
        return patching_study(file, models, keys, home, embed.get("precision"))
    return own_study(file, models, options, home, embed.get("precision"))


def _kinds_of_text(data: Path | None, options: Mapping[str, Any]) -> list[TextKind]:
    if data is None:
        return []
    sentences, _ = read_source(data, ReadOptions.parse(options))
    return [TextKind.of(sentences)]


def _apply_flags(params: Any, embed: Params) -> None:
    """Puts the flags into the params, and refuses any that the other params do not suit."""
    if not embed:
        return
    apply_model_flags(params, embed)
    try:
        check_study(params)
    except InputError as error:
        raise InputError(str(error).removeprefix("In params.yaml:\n")) from None
