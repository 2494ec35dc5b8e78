import os

# Test processes run side by side, and two threads each would only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["DVC_NO_ANALYTICS"] = "1"
# Without bytecode, every stage of every study would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

from pathlib import Path

import pytest
from filelock import FileLock

from pipeline.api import read_corpus
from tests import tiny_models
from tests.study import Study, made_once, offline_hub


def pytest_collection_modifyitems(items):
    """The longest test goes first, or one worker would run it alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_random_edits.py")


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


@pytest.fixture(scope="session")
def finished(shared_folder, tiny_hub):
    """A study of two tiny hub models that has run and been committed. Tests work on copies."""

    def make(home):
        study = Study.create(home / "study", tiny_hub)
        study.shrink(bert="tiny/bert", gpt2="tiny/gpt2").run("dvc", "repro")
        study.commit()
        return study

    return made_once(shared_folder / "finished", make)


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
def study(finished, tmp_path, request):
    """A copy of `finished`. Only the slow tests run enough stages to gain by forking them."""
    study = finished.copy(tmp_path / "study")
    return study.forking() if request.node.get_closest_marker("slow") else study


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
