"""The `layerscope` command: its subcommands, their arguments and their help.

A subcommand's docstring is its help. Each imports its work only when it runs, so that `--help` and
the light ones start quickly.
"""

import os
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.commands.corpus_flags import with_corpus_flags
from pipeline.errors import InputError, print_any_text, warn
from pipeline.store.layout import PRIVATE, SHARED
from pipeline.store.sources import lies_in_private
from pipeline.studies.project import create_study, study_names
from pipeline.studies.record import has_own_code, version_warning
from pipeline.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_SHARED_NOTICE = (
    "The data is shared: `dvc push` sends it to the remote, and the report quotes some rows. "
    "If you may not pass it on, make the study with --private."
)
_PRIVATE_NOTICE = (
    "The data is private: `dvc push` sends only the report, with its scores and figures, and "
    "the report quotes no row."
)


def _show_version(is_asked: bool) -> None:
    """Prints the version and exits, if `--version` was given."""
    if is_asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """What does each layer of a language model know? Make a study, then run `dvc repro` in it."""
    if context.invoked_subcommand in ("init", "upgrade"):
        return
    warning = version_warning(Path())
    if warning:
        warn(warning)
    elif has_own_code(Path()):
        raise typer.Exit(_rerun_with_study_code())


def _rerun_with_study_code() -> int:
    """Runs the same command with the current study's copy of the code, and returns its status.

    The study's stages run that copy. It may know formats, tasks, probes and measures that the
    installed one does not.
    """
    python_path = str(Path.cwd())
    if os.environ.get("PYTHONPATH"):
        python_path += os.pathsep + os.environ["PYTHONPATH"]
    command = [sys.executable, "-m", "pipeline.cli", *sys.argv[1:]]
    return subprocess.call(command, env=os.environ | {"PYTHONPATH": python_path})


@app.command()
@with_corpus_flags
def init(
    directory: Path,
    study: Annotated[str, typer.Option(help=f"One of: {', '.join(study_names())}.")] = "sample",
    data: Annotated[Path | None, typer.Option(help="Your labelled file, for --model.")] = None,
    prompts: Annotated[
        Path | None, typer.Option(help="In place of --data, a file that --model is to answer.")
    ] = None,
    patch: Annotated[
        Path | None, typer.Option(help="In place of --data, clean and corrupt prompts to patch.")
    ] = None,
    patch_columns: Annotated[
        str | None,
        typer.Option(help="Those of --patch, if they are not called clean,corrupt,right,wrong."),
    ] = None,
    minimal_pairs: Annotated[
        str | None,
        typer.Option(help="If --patch has minimal pairs, what differs: context or answer."),
    ] = None,
    accepted_column: Annotated[
        str | None, typer.Option(help="The column of --prompts that has the right answers.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="A hub id, a folder or a .npy file. May be repeated.")
    ] = None,
    private: Annotated[
        bool, typer.Option("--private", help="Keep the texts of --data out of git and the remote.")
    ] = False,
    *,
    options: dict[str, Any],
) -> None:
    """Make a self-contained study: a git and DVC repository with its own copy of the code."""
    if accepted_column and not prompts:
        raise InputError("--accepted-column goes with --prompts.")
    if (patch_columns or minimal_pairs) and not patch:
        raise InputError("--patch-columns and --minimal-pairs go with --patch.")
    if len(list(filter(None, (data, prompts, patch)))) > 1:
        raise InputError("Give only one of --data, --prompts and --patch.")
    file = data or prompts or patch
    if file and model and study == "sample":
        from pipeline.studies.answering import answering_study
        from pipeline.studies.own import own_study
        from pipeline.studies.patching import pair_keys, patching_study

        is_private = private or lies_in_private(file)
        home = PRIVATE if is_private else SHARED
        if prompts:
            planned = answering_study(prompts, model, options, accepted_column, home)
        elif patch:
            options |= pair_keys(patch_columns, minimal_pairs)
            planned = patching_study(patch, model, options, home)
        else:
            planned = own_study(file, model, options, home)
        _create_study_of_file(directory, file, *planned, is_private)
    elif file or model or options or private:
        raise InputError("Give --data and --model together, and without --study.")
    else:
        create_study(directory, study)
        print(f"Made the study '{study}'.", end=" ")
    print(f"Next: cd {shlex.quote(str(directory))} && dvc repro")


def _create_study_of_file(
    directory: Path, data: Path, params: Any, copies: dict[Path, Path], private: bool
) -> None:
    """Makes a study of the user's file, and says where its copy is and who gets it."""
    create_study(directory, data.stem, params, copies)
    names = ", ".join(params["models"])
    data_copy = next(iter(copies))
    print(f"Made a study of {names} on {data_copy}, a copy that you can edit and git ignores.")
    print(_PRIVATE_NOTICE if private else _SHARED_NOTICE)


@app.command()
def upgrade(
    directory: Annotated[Path, typer.Argument()] = Path(),
    force: Annotated[
        bool, typer.Option("--force", help="Replace edited files, keeping each as NAME.orig.")
    ] = False,
) -> None:
    """Bring a study's code, params and outputs up to this release. Your own files stay."""
    from pipeline.studies.upgrade import upgrade_study

    with chdir(directory):
        print(*upgrade_study(force), sep="\n")


@app.command()
@with_corpus_flags
def check(
    sources: Annotated[
        list[Path] | None, typer.Argument(help="Files to read instead of the study's corpora.")
    ] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Check params.yaml and show how each corpus is read, without loading a model.

    The options are the keys of a corpus, for the files that are named. Repeat one to give a list.
    """
    from pipeline.commands.check import check_sources

    check_sources(sources or [], options)


@app.command()
def plan() -> None:
    """Estimate the sentences, tokens, disk and time of a run, without loading any weights."""
    from pipeline.commands.plan import print_plan

    print_plan()


@app.command()
def findings(
    whole: Annotated[
        bool, typer.Option("--all", help="Print every finding and warning, not the first few.")
    ] = False,
) -> None:
    """Print the findings of the last run, and the report's path."""
    from pipeline.commands.findings import print_findings

    print_findings(whole)


@app.command()
def clear() -> None:
    """Remove the work that this study keeps for reuse. That costs later runs only time."""
    from pipeline.runtime.progress import byte_size
    from pipeline.store.cache import cache_folder, trim
    from pipeline.store.holds import release_idle
    from pipeline.store.inherited import forget_inherited
    from pipeline.store.params import read_params

    # Reading the params refuses a folder that is not a study.
    read_params()
    folder = cache_folder()
    freed_bytes = trim(folder, 0) + release_idle(folder)
    print(f"Removed {byte_size(freed_bytes)} of kept work.")
    inherited_count = forget_inherited()
    if inherited_count:
        print(f"Removed {inherited_count} dumps and tuned models that an upgrade kept for reuse.")


@app.command()
def doctor(
    device: Annotated[str, typer.Option(help="auto checks every device that there is.")] = "auto",
    speed: Annotated[bool, typer.Option(help="Also time two models of real shapes.")] = True,
    study: Annotated[bool, typer.Option(help="Also run a small study's every stage.")] = True,
) -> None:
    """Check this machine's devices against the CPU, and time them. Needs no network or study."""
    from pipeline.doctor.examination import examine

    if not examine(device, speed, study):
        raise typer.Exit(1)


@app.command()
@with_corpus_flags
def predict(
    model: Annotated[
        str, typer.Argument(help="A study's model, a saved probe, or a tuned model's folder.")
    ],
    source: Annotated[
        Path, typer.Argument(help="Sentences, in any format that a corpus may have.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV file to write.")
    ] = None,
    device: str = "auto",
    task: Annotated[str | None, typer.Option(help="Whose probe, if there are several.")] = None,
    corpus: Annotated[str | None, typer.Option(help="The one that trained the probe.")] = None,
    unit: Annotated[str | None, typer.Option(help="sentence or word.")] = None,
    pooling: str | None = None,
    site: str | None = None,
    kind: Annotated[
        str | None, typer.Option(help="Such as attention; else the linear probe.")
    ] = None,
    layer: Annotated[int | None, typer.Option(help="A kept layer; else the chosen one.")] = None,
    transcripts: Annotated[
        Path | None, typer.Option(help="An HTML page to write, with each token's score.")
    ] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Score new text with a study's probe or a tuned model, as CSV."""
    from pipeline.commands.predict import write_predictions

    probe_flags = {
        "task": task,
        "corpus": corpus,
        "unit": unit,
        "pooling": pooling,
        "kind": kind,
        "site": site,
        "layer": layer,
    }
    write_predictions(model, source, output, options, device, probe_flags, transcripts)


@app.command()
def answers(
    name: Annotated[
        str | None, typer.Argument(help="The entry under `generate` or `steer`.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV file to write.")
    ] = None,
) -> None:
    """Export a model's answers as CSV, to read them or to label them elsewhere."""
    from pipeline.commands.answers import export_answers

    export_answers(name, output)


def main() -> None:
    """Runs the command. Bad input ends in a message, without a traceback."""
    print_any_text()
    try:
        app(prog_name="layerscope")
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
