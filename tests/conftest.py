import os

# Test processes run side by side, and two threads each would only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["DVC_NO_ANALYTICS"] = "1"
# Without bytecode, every stage of every study would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

import gc
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from pipeline.api import read_corpus
from pipeline.runtime import stage
from tests import tiny_models
from tests.study import Study, made_once, offline_hub

LONGEST = {
    "test_any_history_gives_the_tables_of_a_fresh_run",
    "test_bert_gives_a_published_blimp_score",
    "test_every_path_passes_on_the_cpu_and_is_timed",
    "test_a_new_environment_gives_a_report_from_a_wheel_and_a_study_from_git",
    "test_the_how_to_gives_a_calibrated_monitor",
    "test_a_model_is_probed_for_its_wrong_answers",
    "test_a_model_is_steered_into_french",
    "test_agreement_in_gpt2_goes_from_a_table_to_maps",
}


def pytest_collection_modifyitems(items):
    """The longest tests go first, or one worker would run one of them alone at the end."""
    items.sort(key=lambda item: item.originalname not in LONGEST)


@pytest.fixture(scope="session", autouse=True)
def less_overhead():
    """Garbage is collected as rarely as in a stage, and dvc.yaml is parsed once for each stage."""
    gc.freeze()
    stage.collect_garbage_rarely()
    stage.listed_code = cache(stage.listed_code)


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def user_cache(shared_folder):
    """Predictions leave a mark in the user's cache, which tests must not fill."""
    os.environ.setdefault("LAYERSCOPE_CACHE", str(shared_folder / "user_cache"))


@pytest.fixture(scope="session")
def models(shared_folder):
    """A folder with a tiny random model of each family."""
    folder = shared_folder / "models"
    with FileLock(shared_folder / "models.lock"):
        if not folder.exists():
            tiny_models.save_all(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_hub(shared_folder, models):
    """The variables under which commands find the tiny models on the hub."""
    with FileLock(shared_folder / "hub.lock"):
        return offline_hub(models, shared_folder / "hub")


@pytest.fixture(scope="session")
def mirror():
    folder = os.environ.get("LAYERSCOPE_MIRROR", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real corpora: point LAYERSCOPE_MIRROR at a folder of them")
    return Path(folder).resolve()


def finish_study(folder, hub, tasks):
    def make(home):
        study = Study.create(home / "study", hub).shrink(bert="tiny/bert", gpt2="tiny/gpt2")
        study.set({"probe.tasks": tasks})
        study.run("dvc", "repro")
        study.commit()
        return study

    return made_once(folder, make)


@pytest.fixture(scope="session")
def finished(shared_folder, tiny_hub):
    """A study of two tiny hub models that has run and been committed. Tests work on copies."""
    return finish_study(shared_folder / "finished", tiny_hub, "all")


@pytest.fixture(scope="session")
def finished_with_two_tasks(shared_folder, tiny_hub):
    return finish_study(shared_folder / "two_tasks", tiny_hub, ["SentLen", "Tense"])


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_corpus(tmp_path / name, **options)

    return read


@pytest.fixture
def planted(tmp_path, monkeypatch):
    from tests.synthetic_results import PlantedStudy

    monkeypatch.chdir(tmp_path)
    return PlantedStudy()


@pytest.fixture
def study(tmp_path, request):
    """A copy of `finished`. A slow test runs many stages, so its copy has two tasks and forks."""
    if request.node.get_closest_marker("slow"):
        return request.getfixturevalue("finished_with_two_tasks").copy(tmp_path / "study").forking()
    return request.getfixturevalue("finished").copy(tmp_path / "study")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
