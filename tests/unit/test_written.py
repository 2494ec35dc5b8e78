"""Layerscope deletes only what it can show that it wrote."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from pipeline.report.stored import show_to_dvc
from pipeline.similarity.settings import SimilaritySettings
from pipeline.similarity.table import write_similarity
from pipeline.store.written import WRITTEN, prune, publish
from tests.synthetic_results import CPU

RESULTS = Path("results")


@pytest.fixture(autouse=True)
def in_a_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    return Path(folder)


def held(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix() for path in files if path.name != WRITTEN.file}


def results(name):
    write_similarity(RESULTS / name, [], SimilaritySettings(), CPU, Path())
    return RESULTS / name


def test_pruning_takes_outdated_outputs_and_says_so(capsys):
    wanted, _ = results("probes/main/bert"), results("probes/other/bert")
    prune(RESULTS, [wanted])
    assert held(RESULTS) == {
        "probes/main/bert/manifest.json",
        "probes/main/bert/similarity.parquet",
    }
    assert not (RESULTS / "probes/other").exists()
    said = capsys.readouterr().out
    assert all(part in said for part in ("probes/other/bert", "manifest.json, similarity.parquet"))


def test_pruning_leaves_all_that_is_the_users():
    old = results("old")
    shutil.copytree(old, RESULTS / "copy")
    results("before").rename(RESULTS / "renamed")
    (RESULTS / "link").symlink_to(results("../elsewhere").resolve())
    (RESULTS / "empty").mkdir()
    put(RESULTS, {"notes.txt": "", "old/notes.txt": "", "old/similarity.parquet": "edited"})
    put(RESULTS, {"umap/manifest.json": "{}", f"umap/{WRITTEN.file}": "damaged"})
    before = held(RESULTS)
    prune(RESULTS, [])
    assert before - held(RESULTS) == {"old/manifest.json"}
    assert len(held("elsewhere")) == 2
    assert (RESULTS / "empty").is_dir()


def test_publishing_replaces_its_own_files_and_keeps_every_other(capsys):
    tables = Path("tables")
    publish(put("first", dict.fromkeys(["a", "edited", "outdated", "same"], "1")), tables)
    put(tables, {"mine": "mine", "edited": "my edit", "clash": "mine too", "clash.orig": "older"})
    publish(put("second", {"a": "2", "edited": "2", "clash": "2", "same": "1"}), tables)
    assert {name: (tables / name).read_text() for name in held(tables)} == {
        **dict.fromkeys(["a", "edited", "clash"], "2"),
        "same": "1",
        "mine": "mine",
        "edited.orig": "my edit",
        "clash.orig": "older",
        "clash.orig.orig": "mine too",
    }
    said = capsys.readouterr()
    assert "outdated" in said.out
    assert "edited.orig" in said.err


def test_read_only_links_are_removed_under_windows_rule_and_never_written_through(monkeypatch):
    unlink = os.unlink

    def as_on_windows(path, **options):
        if not Path(path).stat().st_mode & stat.S_IWRITE:
            raise PermissionError(13, "Access is denied")
        unlink(path, **options)

    results("old")
    publish(put("first", {"a": "1", "b": "1"}), RESULTS / "tables")
    Path("cache").hardlink_to(RESULTS / "tables/a")
    for path in (*RESULTS.glob("old/*"), *RESULTS.glob("tables/*")):
        path.chmod(0o444)
    monkeypatch.setattr(os, "unlink", as_on_windows)
    publish(put("second", {"a": "2"}), RESULTS / "tables")
    prune(RESULTS, [RESULTS / "tables"])
    assert held(RESULTS) == {"tables/a"}
    assert ((RESULTS / "tables/a").read_text(), Path("cache").read_text()) == ("2", "1")


def test_a_new_kind_of_table_is_shown_to_dvc():
    rules = "/tables/*\n!/tables/mlp_*.csv\n"
    listing = put("reports", {".dvcignore": rules}) / ".dvcignore"
    for _ in range(2):
        show_to_dvc(put("new", {"tables/mlp_a.csv": "", "tables/errors.csv": "", "index.html": ""}))
        assert listing.read_text() == f"{rules}!/tables/errors.csv\n"
