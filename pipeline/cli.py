"""The `layerscope` command: its subcommands, their arguments and their help.

A subcommand's docstring is its help. Each imports its work only when it runs, so that `--help` and
the light ones start quickly.
"""

import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.commands import model_flags
from pipeline.commands.corpus_flags import with_corpus_flags
from pipeline.commands.help_layout import SectionedCommand
from pipeline.errors import InputError, print_any_text, warn
from pipeline.studies.project import study_names
from pipeline.studies.record import has_own_code, version_warning
from pipeline.version import __version__

# Typer's tables would cut long flags short in a narrow terminal, so the help is plain text.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
command = app.command(cls=SectionedCommand)
_Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="A CSV file to write, in place of printing."
    ),
]


def _choice(description: str, metavar: str = "NAME") -> Any:
    """Makes a flag of `predict` that chooses among a study's probes."""
    return typer.Option(metavar=metavar, help=description, rich_help_panel="Choosing the probe")


def _show_version(is_asked: bool) -> None:
    """Prints the version and exits, if `--version` was given."""
    if is_asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, help="Print the version and exit."
        ),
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
    arguments = [sys.executable, "-m", "pipeline.cli", *sys.argv[1:]]
    return subprocess.call(arguments, env=os.environ | {"PYTHONPATH": python_path})


@command
@with_corpus_flags
def init(
    directory: Annotated[Path, typer.Argument(help="A new or empty folder for the study.")],
    study: Annotated[
        str,
        typer.Option(metavar="NAME", help=f"A ready study: {', '.join(study_names())}."),
    ] = "sample",
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your labelled file or folder, to probe.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="A hub id, a folder or a .npy file. Repeat it for several models."
        ),
    ] = None,
    private: Annotated[
        bool, typer.Option("--private", help="Keep your texts out of the remote and the report.")
    ] = False,
    prompts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="In place of --data, prompts for the models to answer."),
    ] = None,
    accepted_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The column of --prompts that has the right answers."),
    ] = None,
    patch: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="In place of --data, clean and corrupt prompts to patch."
        ),
    ] = None,
    patch_columns: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,C,D",
            help="The columns of --patch, if they are not called clean,corrupt,right,wrong.",
        ),
    ] = None,
    minimal_pairs: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="If --patch has minimal pairs, what differs: context or answer."
        ),
    ] = None,
    pooling: Annotated[list[str] | None, model_flags.POOLING] = None,
    template: Annotated[str | None, model_flags.TEMPLATE] = None,
    system: Annotated[str | None, model_flags.SYSTEM] = None,
    layers: Annotated[list[str] | None, model_flags.LAYERS] = None,
    sites: Annotated[list[str] | None, model_flags.SITES] = None,
    precision: Annotated[str | None, model_flags.PRECISION] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Make a study of your own file, or a ready one.

    A study is a git and DVC repository with its own copy of the code. Most flags set a key of its
    params.yaml, which you can edit later. For example:

    \b
    layerscope init my_study --data reviews.csv --model gpt2 --pooling last
    """
    from pipeline.commands.init import FileFlags, init_study

    embed = model_flags.ModelFlags(pooling, template, system, layers, sites, precision).to_params()
    flags = FileFlags(data, prompts, patch, accepted_column, patch_columns, minimal_pairs, private)
    init_study(directory, study, flags, model or [], options, embed)


@command
def upgrade(
    directory: Annotated[Path, typer.Argument(help="The study's folder.")] = Path(),
    force: Annotated[
        bool, typer.Option("--force", help="Replace edited files, keeping each as NAME.orig.")
    ] = False,
) -> None:
    """Bring a study up to this release.

    Its code, params and outputs are upgraded. Your own files stay.
    """
    from pipeline.studies.upgrade import upgrade_study

    with chdir(directory):
        print(*upgrade_study(force), sep="\n")


@command
@with_corpus_flags
def check(
    sources: Annotated[
        list[Path] | None, typer.Argument(help="Files to read instead of the study's corpora.")
    ] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Check params.yaml, and show how each corpus is read.

    No weights are loaded. The options are the keys of a corpus, for the files that are named.
    """
    from pipeline.commands.check import check_sources

    check_sources(sources or [], options)


@command
def plan() -> None:
    """Estimate the disk and the time that a run will take.

    It reads the corpora, and counts their sentences and tokens. No weights are loaded.
    """
    from pipeline.commands.plan import print_plan

    print_plan()


@command
def findings(
    whole: Annotated[
        bool, typer.Option("--all", help="Print every finding and warning, not the first few.")
    ] = False,
) -> None:
    """Print the findings of the last run, and the report's path."""
    from pipeline.commands.findings import print_findings

    print_findings(whole)


@command
def compare(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            help="Experiments, git revisions or `workspace`. Each is compared with the first."
        ),
    ] = None,
    all_experiments: Annotated[
        bool, typer.Option("--all", help="Compare every experiment that started from HEAD.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A CSV file to write as well."),
    ] = None,
) -> None:
    """Compare experiments task by task, with paired intervals.

    Without names, the workspace is compared with HEAD. With one name, it is compared with that.
    Results are read from DVC's cache, so nothing is checked out or computed again.
    """
    from pipeline.commands.compare import compare_study_versions

    compare_study_versions(names or [], all_experiments, output)


@command
def clear() -> None:
    """Remove the work that this study keeps for reuse.

    That costs later runs only time.
    """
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


@command
def doctor(
    device: Annotated[
        str,
        typer.Option(metavar="NAME", help="cpu, cuda or mps. auto checks every device there is."),
    ] = "auto",
    speed: Annotated[bool, typer.Option(help="Also time two models of real shapes.")] = True,
    study: Annotated[bool, typer.Option(help="Also run a small study's every stage.")] = True,
) -> None:
    """Check this machine's devices against the CPU, and time them.

    It needs no network and no study.
    """
    from pipeline.doctor.examination import examine

    if not examine(device, speed, study):
        raise typer.Exit(1)


@command
@with_corpus_flags
def predict(
    model: Annotated[
        str, typer.Argument(help="A study's model, a saved probe, or a tuned model's folder.")
    ],
    source: Annotated[
        Path, typer.Argument(help="Sentences, in any format that a corpus may have.")
    ],
    output: _Output = None,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="Where the model runs: auto, cpu, cuda or mps.")
    ] = "auto",
    task: Annotated[str | None, _choice("The probe's task, if the study has several.")] = None,
    corpus: Annotated[str | None, _choice("The corpus that trained the probe.")] = None,
    unit: Annotated[
        str | None, _choice("sentence or word, if both have a task of that name.")
    ] = None,
    pooling: Annotated[str | None, _choice("The probe's pooling, such as mean.")] = None,
    site: Annotated[str | None, _choice("The site that the probe reads, such as mlp.")] = None,
    kind: Annotated[
        str | None, _choice("The kind of probe, such as attention. The default is the linear one.")
    ] = None,
    layer: Annotated[
        int | None, _choice("A layer whose probe was kept. The default is the chosen one.", "N")
    ] = None,
    transcripts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An HTML page to write, with each token's score."),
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


@command
def answers(
    name: Annotated[
        str | None, typer.Argument(help="The entry under `generate` or `steer`.")
    ] = None,
    output: _Output = None,
) -> None:
    """Export a model's answers as CSV.

    You can then read them, or label them elsewhere.
    """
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
