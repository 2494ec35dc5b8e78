"""What stops a run at its start."""

import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
from dvc.repo import Repo
from networkx import ancestors
from ruamel.yaml import YAML

from pipeline.runtime.stage import Stage
from pipeline.stages.outputs import named_outputs, remove_unnamed_outputs
from pipeline.stages.preflight import check_params, check_study
from pipeline.store.params import read_params
from pipeline.store.sources import lies_in_private
from pipeline.store.switches import PRIVATE_STUDY
from tests.study import ROOT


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


def test_outputs_lie_in_the_owned_roots_follow_the_check_and_are_private_on_request(params):
    params["words"]["models"] = ["bert", "tuned"]
    params["transfer"] = {"main": {"trained_on": "all"}}
    params["concepts"] = {"tense": {"model": "gpt2", "corpus": "main", "task": "Tense"}}
    params["interventions"] = {"erased": {"concept": "tense", "source": "a.csv"}}
    params["report"]["paper"] = {"curves": {"figure": "scores"}}
    YAML().dump(params, Path("params.yaml"))
    shutil.copy(ROOT / "dvc.yaml", ".")
    with Repo.init(no_scm=True) as repo:
        outputs = {out.def_path for out in repo.index.outs}
        assert all(out.can_push for out in repo.index.outs)
        (locate,) = (stage for stage in repo.index.stages if stage.name == "locate")
        assert len(ancestors(repo.index.graph, locate)) == len(repo.index.stages) - 1
    assert outputs - {path.as_posix() for path in named_outputs(params)} == {
        *(f"data/derived/{name}" for name in ("pins", "scores", "shared")),
        *(f"reports/generated/{name}" for name in ("figures", "tables")),
        *(f"reports/{name}" for name in ("index.html", "curves.csv", "metrics.json")),
    }
    assert {path.as_posix() for path in named_outputs(params)} < outputs

    PRIVATE_STUDY.turn(True)
    with Repo() as repo:
        pushed = {out.stage.name for out in repo.index.outs if out.can_push and out.use_cache}
    assert pushed == {"report", "paper@curves"}


def test_outputs_that_the_params_no_longer_name_are_removed(params):
    stay = [
        "data/derived/README.md",
        "data/derived/embeddings/main/bert/index.parquet",
        "data/derived/scratch/kept/piece",
        "data/embeddings/main/removed/index.parquet",
        "elsewhere/removed/tokens.parquet",
        "reports/paper/removed.pdf",
    ]
    go = [
        "data/derived/embeddings/main/removed/index.parquet",
        "data/derived/results/probes/other/bert/manifest.json",
        "reports/generated/paper/removed.pdf",
    ]
    for name in stay + go:
        Path(touch(name)).chmod(0o444)
    Path("data/derived/tokens").symlink_to(Path("elsewhere").resolve())
    remove_unnamed_outputs(params)
    assert [name for name in stay + go if Path(name).exists()] == stay


@pytest.mark.parametrize(
    ("source", "is_private"),
    [
        ("data/private/a.csv", True),
        ("./data/shared/../private/a.csv", True),
        ("link_in.csv", True),
        ("data/private/link_out.csv", True),
        ("linked_files", True),
        ("../other/data/private/a.csv", True),
        ("data", True),
        ("data/private_2/a.csv", False),
        ("private/a.csv", False),
        ("a.csv", False),
    ],
)
def test_every_way_into_private_data_is_seen(source, is_private, tmp_path, monkeypatch):
    # The path that leads to a study does not make it private.
    monkeypatch.chdir(Path(touch(tmp_path / "data/private/study/a.csv")).parent)
    secret = Path(touch("data/private/a.csv")).resolve()
    Path("link_in.csv").symlink_to(secret)
    Path(touch("linked_files/x")).with_name("a.csv").symlink_to(secret)
    Path("data/private/link_out.csv").symlink_to(Path("a.csv").resolve())
    assert lies_in_private(Path(source)) == is_private


@pytest.mark.parametrize(
    "entry", ["models.bert", "corpora.main", "finetune.tuned", "surprisal.read"]
)
@pytest.mark.parametrize(
    "place",
    [
        "data/derived/models/gpt2",
        "data/derived/models/tuned",
        "data/derived/corpora/main",
        "data/derived/results/probes/main/bert",
        "data/derived/pins",
        "data/derived/anything",
        "reports/generated/tables",
    ],
)
def test_a_source_inside_an_output_is_refused(params, entry, place):
    group, name = entry.split(".")
    root = "/".join(place.split("/")[:2])
    params[group][name]["source"] = touch(f"{place}/deep/mine.csv")
    with pytest.raises(ValueError, match=f"{entry}.source: .* lies in {root}, which a run clears"):
        check_params(params)


@pytest.mark.parametrize(
    "source",
    [
        "data/derived/models/bert",
        "./data/private/../derived/models/bert/",
        "{home}/data/derived/models/bert",
        "~/data/derived/models/bert",
        "linked_folder",
        "linked_parent/bert",
        "linked_files",
        "data/derived/models/bert/link_out",
    ],
)
def test_every_way_into_an_output_is_seen(params, source, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("data/private/x", "linked_files/x"):
        touch(name)
    Path("linked_files/weights").symlink_to(tmp_path / touch("data/derived/models/bert/weights"))
    Path("linked_folder").symlink_to("data/derived/models/bert")
    Path("linked_parent").symlink_to("data/derived/models")
    Path("data/derived/models/bert/link_out").symlink_to(tmp_path / "data/private")
    params["models"]["bert"]["source"] = source.format(home=tmp_path)
    with pytest.raises(ValueError, match="which a run clears"):
        check_params(params)


def test_an_experiment_in_a_copy_guards_the_study_too(params, tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path / "study"))
    params["models"]["bert"]["source"] = str(tmp_path / "study/data/derived/models/bert")
    with pytest.raises(ValueError, match="which a run clears"):
        check_params(params)


@pytest.mark.parametrize(
    "source",
    [
        "data/results/ratings.csv",
        "data/models/bert/a.csv",
        "data/derived_2/a.csv",
        "reports/tables/a.csv",
    ],
)
def test_a_source_beside_the_outputs_is_welcome(params, source):
    touch("data/results/manifest.json")
    params["models"]["bert"]["source"] = "~no_such_user/bert"
    params["corpora"]["main"]["source"] = touch(source)
    assert check_params(params) is None


@pytest.mark.parametrize("key", ["transfer", "report.draws"])
def test_a_key_that_dvc_needs_is_asked_for(params, key):
    section, _, name = key.rpartition(".")
    shutil.copy(ROOT / "dvc.yaml", ".")
    del (params[section] if section else params)[name]
    with pytest.raises(ValueError, match=f"{key}: this key is required. `layerscope upgrade`"):
        check_params(params)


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
