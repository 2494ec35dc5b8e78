"""Only what is new is computed, and what was reused equals a fresh run's to the byte."""

import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from pipeline.analyses.probing.compute.baselines import Baselines
from pipeline.analyses.probing.compute.exact import ExactLinear
from pipeline.analyses.probing.compute.linear import Linear
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.corpora.sample.grammar import generate
from pipeline.errors import InputError
from pipeline.runtime import jobs
from pipeline.runtime.cores import torch_threads
from pipeline.runtime.forking import started_in_background
from pipeline.runtime.stage import Stage
from pipeline.store import entries, fingerprint
from pipeline.store.cache import NO_CACHE, Cache, content_key, forget_since, trim
from pipeline.store.folder import fresh
from pipeline.store.holds import hold, release_idle, release_orphans
from pipeline.vectors.sharding import cut_shards
from tests.in_process import run_stage, run_study, table_file, write_params
from tests.study import Study
from tests.unit.test_probes import fitted, planted_layers


def test_a_key_tells_apart_what_repr_or_bytes_would_not():
    long = np.zeros(5000, np.float32)
    other = long.copy()
    other[2500] = 1
    parts = [(long,), (other,), (long.view(np.int32),), (long.reshape(2, -1),), (1, 23), (12, 3)]
    assert len({content_key(*part) for part in parts}) == len(parts)
    assert content_key(long[::2]) == content_key(long[:2500])


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b"", lambda b: b[:-1] + b"\x01"])
def test_a_damaged_entry_is_computed_again(tmp_path, damage):
    entry = Cache(tmp_path).under("a")
    for _ in range(2):
        assert entry.get(lambda: {"x": np.ones(3)}, "things")["x"].sum() == 3
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert entry.get(lambda: {"x": np.zeros(3)}, "things")["x"].sum() == 0
    assert entry.summary() == "1 of 3 things"


def test_the_entries_used_longest_ago_go_first(tmp_path):
    cache_entries = [Cache(tmp_path).under(n) for n in range(4)]
    for age, entry in enumerate(cache_entries):
        entry.write({"x": np.zeros(1000, np.uint8)})
        os.utime(entry.path, (age, age))
    cache_entries[0].read()
    assert 2000 < trim(tmp_path, 2500) < 2500
    assert [entry.read() is not None for entry in cache_entries] == [True, False, False, True]


def test_trimming_leaves_all_that_is_not_an_entry(tmp_path):
    others = [tmp_path / name for name in ("results.csv", "0" * 32, "notes.partial")]
    for path in others:
        path.write_text("mine")
    folders = [tmp_path / name for name in ("folder", "mine.held", "0" * 32 + ".held")]
    for folder in folders:
        folder.mkdir()
    Cache(tmp_path).under("a").write({"x": np.ones(3)})
    assert trim(tmp_path, 0)
    forget_since(tmp_path, 0)
    release_orphans(tmp_path)
    release_idle(tmp_path)
    assert set(tmp_path.iterdir()) == {*others, *folders}


def test_the_limit_holds_while_entries_are_written(tmp_path):
    sizes = []
    for number in range(400):
        Cache(tmp_path, limit=100_000).under(number).write({"x": np.zeros(1000, np.uint8)})
        sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
    assert 95_000 < sizes[-1] <= max(sizes) < 140_000


def test_an_entry_that_cannot_be_written_is_only_not_kept(tmp_path):
    (tmp_path / "file").touch()
    entry = Cache(tmp_path / "file/kept").under("a")
    assert entry.get(lambda: {"x": np.ones(3)}, "things")["x"].sum() == 3
    assert entry.read() is None


OUTPUTS = {"texts": Path("out/texts"), "page": Path("out/page.html")}


def write_outputs():
    fresh(OUTPUTS["texts"] / "inner/a.txt").write_text("A dog.")
    (OUTPUTS["texts"] / "empty").mkdir()
    fresh(OUTPUTS["page"]).write_text("<p>")


def outputs_on_disk():
    return {path: path.is_file() and path.read_text() for path in Path("out").rglob("*")}


def test_folders_come_back_as_they_were_written_and_cost_no_copy(here):
    assert not NO_CACHE.folders(OUTPUTS, write_outputs, "sets")
    expected = outputs_on_disk()
    cache = Cache(here / "kept").under("a")
    for is_reused in (False, True):
        (OUTPUTS["texts"] / "stale.txt").touch()
        assert cache.folders(OUTPUTS, write_outputs, "sets") == is_reused
        assert outputs_on_disk() == expected
    assert OUTPUTS["page"].stat().st_nlink == 2
    assert cache.summary() == "1 of 2 sets"
    assert trim(here / "kept", 0)
    assert not list((here / "kept").iterdir())
    assert outputs_on_disk() == expected


@pytest.mark.parametrize("name", ["a.txt", "checksums.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("A cat.")])
def test_damaged_folders_are_written_and_stored_again(here, name, damage):
    cache = Cache(here / "kept").under("a")
    cache.folders(OUTPUTS, write_outputs, "sets")
    expected = outputs_on_disk()
    damage(next((here / "kept").rglob(name)))
    for is_reused in (False, True):
        assert cache.folders(OUTPUTS, write_outputs, "sets") == is_reused
        assert outputs_on_disk() == expected


def test_folders_that_are_evicted_while_they_are_stored_are_not_reused(here, monkeypatch):
    link = entries.link_or_copy

    def trim_and_link(source, target):
        trim(here / "kept", 0)
        link(source, target)

    cache = Cache(here / "kept").under("a")
    with monkeypatch.context() as patch:
        patch.setattr(entries, "link_or_copy", trim_and_link)
        cache.folders(OUTPUTS, write_outputs, "sets")
    assert not cache.folders(OUTPUTS, write_outputs, "sets")


def test_folders_over_the_limit_evict_nothing(here):
    cache = Cache(here / "kept", limit=1000)
    cache.under("small").write({"x": np.ones(3)})
    cache.under("large").folders({"a": here / "a"}, lambda: (here / "a").write_text("a" * 2000), "")
    assert list((here / "kept").iterdir()) == [cache.under("small").path]


def write_large_file(folder):
    (folder / "vectors").write_bytes(bytes(10_000))


def fail_after_one_shard(folder, key):
    """Returns the shard that a failed stage leaves."""
    with pytest.raises(KeyboardInterrupt), hold(folder, "embed", key) as cache:
        shard = cache.under("first")
        shard.write_shard(write_large_file)
        raise KeyboardInterrupt
    return shard


def test_a_hold_outlasts_eviction_and_a_failure_but_not_a_success(here):
    folder = here / "kept"
    fail_after_one_shard(folder, "inputs")
    trim(folder, 0)
    release_orphans(folder)
    with hold(folder, "embed", "inputs") as cache:
        assert release_idle(folder) == 0
        assert cache.under("first").has_shard("first")
    assert not list(folder.iterdir())


def test_a_hold_ends_with_other_inputs_or_when_it_is_cleared(here):
    folder = here / "kept"
    abandoned = fail_after_one_shard(folder, "inputs")
    fail_after_one_shard(folder, "other inputs")
    assert not abandoned.path.exists()
    assert release_idle(folder) > 10_000
    assert not list(folder.iterdir())


def test_an_experiment_has_its_own_hold_until_its_copy_is_gone(here, monkeypatch):
    folder = here / "kept"
    (here / "copy").mkdir()
    with hold(folder, "embed", "inputs") as cache:
        cache.under("first").write_shard(write_large_file)
        with monkeypatch.context() as patch:
            patch.chdir(here / "copy")
            of_experiment = fail_after_one_shard(folder, "other inputs")
        release_orphans(folder)
        assert of_experiment.has_shard("first")
        shutil.rmtree(here / "copy")
        release_orphans(folder)
        assert not of_experiment.path.parent.exists()
        assert cache.under("first").has_shard("first")


def test_a_step_is_keyed_by_its_own_code_alone(changes):
    write_params(changes)
    stage = Stage("embed")
    by_folder = stage.cache_for(["pipeline/vectors"]).key
    assert stage.cache_for(lambda path: path.startswith("pipeline/vectors/")).key == by_folder
    assert stage.cache.key != by_folder
    with pytest.raises(AssertionError, match="does not list"):
        stage.cache_for(["pipeline/vector"])


@pytest.mark.parametrize("base", [Linear, ExactLinear])
def test_a_users_kind_is_not_reused_under_other_seeds_or_training(base):
    kind = type("Own", (base,), {})
    changes = ({}, {"seeds": [7]}, {"training": {"rate": 0.5}})
    for probe_kind, distinct_keys in ((kind, 3), (base, 1)):
        probes = [probe_kind("own", ProbeSettings(**change)) for change in changes]
        assert len({repr(probe.decided_by()) for probe in probes}) == distinct_keys


def test_data_beside_the_code_counts_as_code(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "PACKAGE", tmp_path / "pipeline")
    (tmp_path / "pipeline/__pycache__").mkdir(parents=True)
    for name in ("a.py", "a.json", ".a.py.swp", "a.py~", "__pycache__/a.pyc"):
        (tmp_path / "pipeline" / name).touch()
    assert list(fingerprint.code_digests()) == ["pipeline/a.json", "pipeline/a.py"]


def test_a_worker_that_imported_older_code_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "_job_code_digest", lambda: "edited since")
    with pytest.raises(ValueError, match="again after any change"):
        jobs._run_on_worker("first", Path.touch, Cache(tmp_path), "edited since", None)


def new_rows(before, after):
    """Counts the rows in the shards of `after` that `before` lacks. A sentence is its digest."""
    shards = []
    for digests in (before, after):
        ones = np.ones(len(digests), int)
        shards.append(
            {tuple(digests[part]) for part in cut_shards(digests, ones, 15 * ones, 10**4)}
        )
    return sum(map(len, shards[1] - shards[0]))


def test_an_edit_changes_only_the_shards_around_it():
    costs = []
    for seed in range(100):
        random = np.random.default_rng(seed)
        digests = random.permutation(5100)
        start = random.integers(5000)
        assert new_rows(digests[:5000], digests) <= 500
        costs.append(new_rows(np.delete(digests, range(start, start + 100)), digests))
    assert np.median(costs) <= 500


@pytest.fixture
def changes(models, here):
    texts = [s.text for s in generate(400, 0) if len(s.text) < 60]
    labels = {"long": [len(t) > 40 for t in texts], "odd": ["ab"[len(t) % 2] for t in texts]}
    return {
        "models": {"bert": {"source": str(models / "bert")}},
        "corpora": {
            "a": {"source": table_file("a.csv", text=texts, **labels), "label_columns": [*labels]}
        },
        "probe.tasks": ["long"],
        "probe.folds": 0,
        "probe.seeds": 1,
        "probe.baselines": ["length"],
        "probe.training": {"width": 8, "max_epochs": 3},
        "embed.layers": [1, 2],
        "embed.pooling": "mean",
        "similarity.measures": ["rsa"],
        "similarity.standardise": False,
    }


def reuse_after(changes, *stages):
    """Runs these stages under the changed params, and returns what the last one reused."""
    write_params(changes)
    for command in stages:
        stage = run_stage(*command.split())
    return stage.cache.summary()


@pytest.mark.slow
def test_each_change_computes_its_new_cells_and_gives_a_fresh_runs_bytes(changes, models):
    run_study(changes)
    probe = "probe bert a"
    for change, stages, probes in (
        ({"probe.mlp": True}, [], "4 of 6 probes, 1 of 1"),
        ({"probe.seeds": 2}, [], "6 of 8 probes, 1 of 1"),
        ({"probe.tasks": "all"}, [], "8 of 16 probes, 1 of 2"),
        ({"embed.layers": None}, ["locate", "embed bert a"], "16 of 24 probes, 2 of 2"),
        (
            {"embed.pooling": ["cls", "mean"]},
            ["locate", "embed bert a"],
            "24 of 48 probes, 4 of 4",
        ),
        ({"probe.training": {"width": 6, "max_epochs": 3}}, [], "24 of 48 probes, 4 of 4"),
        ({"probe.l2": [1, 0.1]}, [], "0 of 48 probes, 4 of 4"),
    ):
        changes |= change
        reused = re.sub(r"\d of 1 projections, ", "", reuse_after(changes, *stages, probe))
        assert reused == f"{probes} sets of baselines", change
    # Six pairs and three floors, of which layers 1 and 2 had three and two.
    assert reuse_after(changes, "similarity a") == "5 of 9 similarities"
    changes["similarity.measures"] = ["rsa", "pwcca"]
    assert reuse_after(changes, "similarity a") == "9 of 18 similarities"
    changes["models"] |= {"albert": {"source": str(models / "roberta")}}
    stages = ["locate", "model albert", "tokenize albert a", "embed albert a"]
    assert reuse_after(changes, *stages, "similarity a") == "18 of 60 similarities"
    run_study(changes)
    results = Study(Path(), {}).contents("data/derived/results")
    run_study(changes | {"runtime.max_kept": 0})
    assert not list(Path("data/derived/scratch/kept").iterdir())
    assert Study(Path(), {}).contents("data/derived/results") == results


def test_other_labels_or_another_runtime_reuse_no_probe(changes):
    run_study(changes)
    assert reuse_after(changes | {"runtime.fast_paths": False}, "probe bert a").startswith("0 of 4")
    assert reuse_after(changes | {"runtime.workers": 9}, "probe bert a").startswith("4 of 4")
    Path("a.csv").write_text(Path("a.csv").read_text().replace("True", "False", 9))
    stages = ["prepare a", "probe bert a"]
    reused = reuse_after(changes, *stages)
    assert reused == "0 of 4 probes, 0 of 1 projections, 0 of 1 sets of baselines"


def test_only_the_figures_that_changed_are_drawn(changes):
    changes["report.figures"] = ["svg"]
    run_study(changes)
    figures = Study(Path(), {}).contents("reports/generated/figures")
    total = len(figures)
    reused = reuse_after(changes | {"report.title": "Another"}, "report")
    assert reused == f"{total} of {total} figures, 1 of 1 sets of scores"
    assert Study(Path(), {}).contents("reports/generated/figures") == figures
    stages = ["similarity a", "report"]
    changes["similarity.measures"] = "cka"
    assert reuse_after(changes, *stages) == f"{total - 1} of {total} figures, 0 of 1 sets of scores"


def test_a_window_leaves_distant_pairs_to_the_cheap_measures(changes):
    changes |= {"embed.layers": None, "similarity.measures": ["cka", "svcca"]}
    keys = ["condition", "measure", "layer_a", "layer_b"]
    whole = run_study(changes).table("similarity").set_index(keys)["value"]
    shutil.rmtree("data/derived/scratch")
    part = run_study(changes | {"similarity.cca_window": 1}).table("similarity").set_index(keys)
    empty = part[part["value"].isna()]
    assert set(empty.index) == {("observed", "svcca", 0, 2), ("observed", "svcca", 2, 0)}
    assert empty["reason"].str.contains("cca_window").all()
    assert part["value"].dropna().equals(whole.drop(empty.index))


def test_probes_have_the_same_bits_on_any_number_of_cores():
    planted = planted_layers(width=40)
    options = {"mlp": True, "training": {"max_epochs": 3}}
    with torch_threads(1):
        expected = fitted(*planted, 3, **options).tested
    with torch_threads(3):
        for key, tested in fitted(*planted, 3, **options).tested.items():
            np.testing.assert_array_equal(tested.bits, expected[key].bits)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_baselines_run_beside_the_probes_and_give_the_same_bytes(changes, monkeypatch):
    changes |= {"probe.tasks": "all", "probe.baselines": ["surface"], "runtime.max_kept": 0}
    reuse_after(changes, "locate", "model bert", "prepare a", "tokenize bert a", "embed bert a")
    compute = Baselines._compute
    fitted_here = []
    monkeypatch.setattr(Baselines, "_compute", lambda self: fitted_here.append(1) or compute(self))
    results = []
    for threads in (2, 1):
        with torch_threads(threads):
            reuse_after(changes, "probe bert a")
        assert len(fitted_here) == (0 if threads == 2 else 2)
        files = Path("data/derived/results/probes").rglob("*_predictions.parquet")
        results.append({file.name: file.read_bytes() for file in files})
    assert results[0] == results[1] != {}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_an_error_ends_the_work_in_the_background_and_one_there_is_raised():
    def work(seconds):
        time.sleep(seconds)
        raise InputError("No such word list.")

    with (
        pytest.raises(InputError, match="word list"),
        started_in_background(work, [0, 600], 2) as results,
    ):
        results[0]()
    assert not multiprocessing.active_children()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_workers_end_with_a_stage_that_is_killed():
    script = (
        "import os, time; from pipeline.runtime.forking import map_forked; parent = os.getpid(); "
        "list(map_forked(lambda n: (os.kill(parent, 9) if n else None, time.sleep(600)), "
        "[0, 1], 2))"
    )
    # A worker that lived on would hold the pipe open.
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60).returncode
        == -9
    )
