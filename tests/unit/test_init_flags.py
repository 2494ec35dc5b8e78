"""The flags of `init` that say how models run reach the stages, and are checked at once."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from pipeline import cli
from pipeline.analyses.patching.settings import PatchSettings
from pipeline.commands import init as init_command
from pipeline.errors import InputError
from pipeline.stages.model_options import model_options
from pipeline.stages.preflight import check_params
from pipeline.store.params import read_params
from pipeline.vectors.settings import EmbedSettings
from tests.in_process import table_file


@pytest.fixture
def init(here, models, monkeypatch):
    """Runs `init` with the tiny GPT-2, and returns the params. No repository is made."""

    def write_params(folder, name, params, copies=None):
        YAML().dump(params, Path("params.yaml"))

    monkeypatch.setattr(init_command, "create_study", write_params)
    texts = [f"the cat sat {number}" for number in range(40)]
    table_file("data.csv", text=texts, label=["a", "b"] * 20, x=range(40), y=range(40, 0, -1))
    table_file("prompts.csv", prompt=texts, answer="mat")
    table_file("patch.csv", clean=texts, corrupt="the dog sat 0", right="a", wrong="the")

    def run(*flags, file="data"):
        own = [f"--{file}", f"{file}.csv", "--model", str(models / "gpt2")] if file else []
        CliRunner().invoke(cli.app, ["init", "study", *own, *flags], catch_exceptions=False)
        params = read_params()
        check_params(params)
        return params

    return run


def embedding(params, model="gpt2"):
    options = model_options(params, model)
    return EmbedSettings.parse(options["embed"] | options["prompt"])


def test_the_flags_decide_how_a_file_is_embedded(init):
    flags = "--pooling last,max --layers 0..1 --layers -1 --site residual,mlp --precision bfloat16"
    params = init(*flags.split(), "--template", r"Review: {text}\n")
    settings = embedding(params)
    assert settings.pooling == ("last", "max")
    assert settings.layers == (0, 1, -1)
    assert settings.sites == ("residual", "mlp")
    assert settings.precision == "bfloat16"
    assert settings.template == "Review: {text}\n"
    assert params["similarity"]["pooling"] == "last"


def test_a_ready_study_takes_them_too(init):
    params = init("--pooling", "max", file=None)
    assert [embedding(params, model).pooling for model in params["models"]] == [("max",)] * 2


def test_answers_and_patching_take_the_precision_and_the_layers(init):
    params = init("--precision", "bfloat16", "--accepted-column", "answer", file="prompts")
    assert model_options(params, "gpt2")["precision"] == {"precision": "bfloat16"}
    params = init("--layers", "1..2", "--site", "mlp", file="patch")
    settings = PatchSettings.parse(params["patch"]["main"])
    assert (settings.layers, settings.sites) == ((1, 2), ("mlp",))


@pytest.mark.parametrize("first", ["Original", "clean"])
def test_pairs_under_other_names_are_listed_once_with_the_flag_to_use(init, first):
    table_file("patch.csv", **{first: ["the cat sat"]}, Altered="the dog sat", Yes="a", No="the")
    with pytest.raises(InputError, match="--patch-columns") as refusal:
        init(file="patch")
    assert str(refusal.value).count("Altered") == 1 and "`" not in str(refusal.value)
    params = init("--patch-columns", f"{first}, Altered, Yes, No", file="patch")
    assert params["patch"]["main"]["corrupt_column"] == "Altered"


def test_columns_are_joined_into_one_label(init):
    params = init("--joint-labels", "place=x,y")
    assert params["corpora"]["main"]["joint_labels"] == {"place": ["x", "y"]}


def test_words_take_no_pooling_of_texts(init):
    Path("data.csv").write_text("sentence_id,word,tag\n1,the,D\n1,cat,N\n2,a,D\n2,dog,N\n")
    with pytest.raises(InputError, match="only the words have labels"):
        init("--pooling", "last")


@pytest.mark.parametrize(
    ("flags", "file", "message"),
    [
        ("--pooling first", "data", "--pooling: Input should be 'auto'"),
        ("--pooling cls", "data", "is causal or has no token for 'cls'"),
        ("--pooling before", "data", "needs conversations"),
        ("--pooling mean", "patch", "--pooling is for probes"),
        ("--layers 40", "data", "has layers 0 to . at residual, and not 40"),
        ("--layers 40", "patch", "and not 40"),
        ("--layers 1-2", "data", "--layers takes numbers and ranges"),
        ("--layers 2..1", "data", "--layers: a range goes upward"),
        ("--site head", "data", "--site: Input should be"),
        ("--precision float16", "data", "--precision: Input should be"),
        ("--template Review:", "data", "--template: write chat, raw, none"),
        ("--template {text}{second}", "data", "the texts are not pairs"),
        ("--template chat", "data", "has no chat template"),
        ("--system Hello", "data", "has no chat template"),
        ("--system Hello --template none", "data", "--system goes with --template chat"),
        ("--joint-labels x,y", "data", "takes a name and two or more columns"),
        ("--patch-columns clean,corrupt,right,wrng", "patch", "no column 'wrng'. Did you mean"),
    ],
)
def test_a_wrong_flag_is_refused_before_the_study_is_made(init, flags, file, message):
    with pytest.raises(InputError, match=message):
        init(*flags.split(), file=file)
    assert not Path("params.yaml").exists()
