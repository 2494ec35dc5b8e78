"""The `layerscope` command."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from pipeline.errors import InputError, print_any_text, warn
from pipeline.studies.project import (
    create_study,
    has_own_code,
    study_names,
    upgrade_study,
    version_warning,
)
from pipeline.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _before(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """What does each layer of a language model know? Make a study, then run `dvc repro` in it."""
    if context.invoked_subcommand in ("init", "upgrade"):
        return
    if warning := version_warning(Path()):
        warn(warning)
    elif has_own_code(Path()):
        # The study's stages run its own copy, which may know formats, tasks, probes and measures
        # that the installed one does not.
        path = os.pathsep.join(filter(None, [str(Path.cwd()), os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-m", "pipeline.cli", *sys.argv[1:]]
        raise typer.Exit(subprocess.call(command, env=os.environ | {"PYTHONPATH": path}))


@app.command()
def init(
    directory: Path,
    study: Annotated[str, typer.Option(help=f"One of: {', '.join(study_names())}.")] = "sample",
) -> None:
    """Make a self-contained study: a git and DVC repository with its own copy of the code."""
    create_study(directory, study)
    print(f"Made the study '{study}'. Next: cd {directory} && dvc repro")


@app.command()
def upgrade(
    directory: Annotated[Path, typer.Argument()] = Path(),
    force: Annotated[
        bool, typer.Option("--force", help="Replace edited files, keeping each as NAME.orig.")
    ] = False,
) -> None:
    """Refresh a study's copy of the code. Its params and data stay."""
    changed = upgrade_study(directory, force)
    print(
        *changed,
        f"The study runs Layerscope {__version__}; {len(changed)} files changed.",
        sep="\n",
    )


@app.command()
def check(
    sources: Annotated[
        list[Path] | None, typer.Argument(help="Files to read instead of the study's corpora.")
    ] = None,
) -> None:
    """Check params.yaml and show how each corpus is read, without loading a model."""
    from pipeline.commands.check import check_sources

    check_sources(sources or [])


@app.command()
def plan() -> None:
    """Estimate the sentences, tokens, disk and time of a run, without loading any weights."""
    from pipeline.commands.plan import print_plan

    print_plan()


@app.command()
def predict(
    model: Annotated[
        str, typer.Argument(help="A name under `finetune`, or a tuned model's folder.")
    ],
    source: Annotated[
        Path, typer.Argument(help="Sentences, in any format that a corpus may have.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV file to write.")
    ] = None,
    text_column: str | None = None,
    device: str = "auto",
) -> None:
    """Score new sentences with a tuned model, as CSV."""
    from pipeline.commands.predict import write_predictions

    write_predictions(model, source, output, text_column, device)


def main() -> None:
    print_any_text()
    try:
        app(prog_name="layerscope")
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
