"""What stops a run at its start."""

import re
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
from dvc.repo import Repo
from networkx import ancestors
from ruamel.yaml import YAML

from pipeline.similarity.settings import SimilaritySettings
from pipeline.similarity.table import write_similarity
from pipeline.stages.params import read_params
from pipeline.stages.placement import outputs
from pipeline.stages.preflight import check_params, check_study
from pipeline.stages.runner import Stage
from pipeline.store.written import record
from tests.study import ROOT
from tests.synthetic_results import CPU


@pytest.fixture
def params(tmp_path, monkeypatch, models):
    monkeypatch.chdir(tmp_path)
    return read_params(ROOT / "pipeline/studies/sample.yaml") | {
        "models": {name: {"source": str(models / name)} for name in ("bert", "gpt2")},
        "corpora": {"main": {"source": touch("a.csv")}},
        "finetune": {"tuned": {"base": "bert", "source": "a.csv"}},
        "surprisal": {"read": {"model": "gpt2", "source": "a.csv"}},
    }


def touch(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).touch()
    return name


def test_the_guard_knows_every_output_and_comes_before_every_stage(params):
    params["words"]["models"] = ["bert", "tuned"]
    YAML().dump(params, Path("params.yaml"))
    shutil.copy(ROOT / "dvc.yaml", ".")
    with Repo.init(no_scm=True) as repo:
        assert {out.def_path for out in repo.index.outs} == {p.as_posix() for p in outputs(params)}
        first = [stage.name for stage, upstream in repo.index.graph.out_degree if not upstream]
        (locate,) = (stage for stage in repo.index.stages if stage.name == "locate")
        assert len(ancestors(repo.index.graph, locate)) == len(repo.index.stages) - 2
    # `options` clears only copies of params.
    assert first == ["options"]


@pytest.mark.parametrize(
    "entry", ["models.bert", "corpora.main", "finetune.tuned", "surprisal.read"]
)
@pytest.mark.parametrize(
    "place",
    [
        "data/models/gpt2",
        "data/models/tuned",
        "data/corpora/main",
        "data/results/probes/main/bert",
        "data/pins",
        "data/.scratch",
        "reports/tables",
    ],
)
def test_a_source_inside_an_output_is_refused(params, entry, place):
    group, name = entry.split(".")
    params[group][name]["source"] = touch(f"{place}/deep/mine.csv")
    with pytest.raises(ValueError, match=f"{entry}.source: .* lies in {place}, which a run clears"):
        check_params(params)


@pytest.mark.parametrize(
    "source",
    [
        "data/models/bert",
        "./data/private/../models/bert/",
        "{home}/data/models/bert",
        "~/data/models/bert",
        "linked_folder",
        "linked_parent/bert",
        "linked_files",
        "data/models/bert/link_out",
        "data/results/similarity/removed/similarity.parquet",
        "data/models/removed",
    ],
)
def test_every_way_into_an_output_is_seen(params, source, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("data/private/x", "linked_files/x"):
        touch(name)
    write_similarity(Path("data/results/similarity/removed"), [], SimilaritySettings(), CPU, Path())
    record(Path(touch("data/models/removed/layerscope.json")).parent)
    Path("linked_files/weights").symlink_to(tmp_path / touch("data/models/bert/weights"))
    Path("linked_folder").symlink_to("data/models/bert")
    Path("linked_parent").symlink_to("data/models")
    Path("data/models/bert/link_out").symlink_to(tmp_path / "data/private")
    params["models"]["bert"]["source"] = source.format(home=tmp_path)
    with pytest.raises(ValueError, match="which a run clears"):
        check_params(params)


def test_an_experiment_in_a_copy_guards_the_study_too(params, tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path / "study"))
    params["models"]["bert"]["source"] = str(tmp_path / "study/data/models/bert")
    with pytest.raises(ValueError, match="which a run clears"):
        check_params(params)


@pytest.mark.parametrize(
    "source", ["data/results/ratings.csv", "data/models/bert_2/a.csv", "reports/a.csv"]
)
def test_a_source_beside_the_outputs_is_welcome(params, source):
    touch("data/results/manifest.json")
    params["models"]["bert"]["source"] = "~no_such_user/bert"
    params["corpora"]["main"]["source"] = touch(source)
    assert check_params(params) is None


def test_a_name_may_not_take_over_a_users_checkpoint(params):
    record(Path(touch("data/models/bert/layerscope.json")).parent)
    assert check_params(params) is None
    shutil.copytree("data/models/bert", "data/models/gpt2")
    touch("data/models/tuned/model.safetensors")
    with pytest.raises(ValueError, match="a run would clear") as error:
        check_params(params)
    assert re.findall(r"would clear data/models/(\w+)", str(error.value)) == ["gpt2", "tuned"]


@pytest.mark.parametrize(
    ("bases", "cycle"), [({"a": "a"}, "a → a"), ({"a": "b", "b": "c", "c": "b"}, "b → c → b")]
)
def test_a_cycle_of_bases_is_named(params, bases, cycle):
    params["finetune"] = {name: {"base": base, "source": "a.csv"} for name, base in bases.items()}
    with pytest.raises(ValueError, match=f"form a cycle, {cycle}"):
        check_params(params)


def test_no_stage_sees_the_order_of_keys(params):
    bases = {"z": "gpt2", "a": "z", "b": "bert"}
    params["finetune"] = {name: {"base": base, "source": "a.csv"} for name, base in bases.items()}
    params["models"] = dict(reversed(params["models"].items()))
    params["corpora"]["main"]["mean_of"] = {"y": "y*", "x": "x*"}
    YAML().dump(params, Path("params.yaml"))
    assert Stage("report").models_by_unit()["sentence"] == ["bert", "gpt2", "a", "b", "z"]
    assert list(Stage("report").param("corpora.main.mean_of")) == ["x", "y"]


@pytest.mark.parametrize("key", ["embed", "similarity", "finetune.again"])
def test_a_pooling_that_a_model_lacks_is_refused(params, key):
    params["finetune"]["tuned"]["base"] = "gpt2"
    params["finetune"]["again"] = {"base": "tuned", "source": "a.csv"}
    (params.get(key) or params["finetune"]["again"])["pooling"] = "cls"
    with pytest.raises(ValueError, match=f"{key}.pooling: the model 'gpt2' is causal or") as error:
        check_study(params)
    assert "'bert'" not in str(error.value)
    params["models"]["gpt2"] = params["models"]["bert"]
    assert check_study(params) is None


@pytest.mark.parametrize(("family", "refused"), [("gpt2", True), ("bert", False)])
def test_a_cls_token_does_not_help_a_causal_model(params, models, family, refused):
    shutil.copytree(models / family, "mine")
    for file in (models / "bert").glob("tokenizer*"):
        shutil.copy(file, "mine")
    params["models"]["gpt2"]["source"] = "mine"
    params["embed"]["pooling"] = "cls"
    with pytest.raises(ValueError, match="'gpt2' is causal") if refused else nullcontext():
        assert check_study(params) is None


@pytest.mark.parametrize(("seeds", "warned"), [(3, True), ([3], False), (0, False)])
def test_one_bare_seed_for_tuning_is_warned_of(params, seeds, warned, capsys):
    params["probe"]["seeds"] = 3
    params["finetune"]["tuned"]["seeds"] = seeds
    check_study(params)
    assert ("finetune.tuned: `seeds: 3` is the one seed 3" in capsys.readouterr().err) == warned


def test_half_a_character_in_params_is_refused(params):
    params["report"]["title"] = "Cut \ud83d"
    with pytest.raises(ValueError, match=r"report\.title: .* half of a character"):
        check_params(params)
