"""Every command's help shows each flag whole in a narrow terminal, and describes it."""

import pytest
import typer.main
from typer.testing import CliRunner

from pipeline import cli

GROUP = typer.main.get_command(cli.app)


def help_of(*command):
    result = CliRunner().invoke(cli.app, [*command, "--help"], env={"COLUMNS": "80"})
    assert result.exit_code == 0
    assert max(map(len, result.output.splitlines())) <= 80
    assert "…" not in result.output
    return result.output


@pytest.mark.parametrize("name", [None, *GROUP.commands])
def test_each_flag_is_whole_and_described(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = GROUP.commands[name] if name else GROUP
    shown = help_of(name) if name else help_of()
    words = shown.replace(",", " ").split()
    for parameter in command.params:
        assert parameter.help and parameter.help.endswith("."), parameter.name
        assert "".join(parameter.help.split()) in "".join(shown.split())
        for flag in (*parameter.opts, *parameter.secondary_opts):
            assert flag in words or not flag.startswith("-")
    assert not any(line.endswith("-") for line in shown.splitlines())


def test_the_list_of_commands_gives_each_a_whole_sentence():
    lines = help_of().partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in lines] == list(GROUP.commands)
    assert all(line.endswith(".") and not line.endswith("...") for line in lines)
