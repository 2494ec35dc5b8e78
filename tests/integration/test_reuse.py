"""Work is reused across real DVC runs, from where DVC keeps it."""

import re
import shutil

import pandas as pd
import pytest

from pipeline.corpora.sample.grammar import generate

DUMP = "data/derived/embeddings/main/bert"


def embed(study):
    """Embeds through DVC, and returns how many sentences were reused and of how many, if any."""
    output = study.run("dvc", "repro", "embed@bert-main")
    counts = re.search(r"reused (\S+) of (\S+) sentences", output)
    return [int(count.replace(",", "")) for count in counts.groups()] if counts else None


@pytest.mark.slow
def test_new_rows_embed_their_own_shards_and_give_a_fresh_runs_bytes(study):
    texts = list(dict.fromkeys(s.text for s in generate(12_000, 0) if len(s.text) < 60))[:5100]
    rows = pd.DataFrame({"text": texts, "label": ["ab"[len(text) % 2] for text in texts]})
    study.set({"corpora.main.source": "rows.csv", "tasks.max_examples": "auto"})
    study.write({"rows.csv": rows[:5000].to_csv(index=False)})
    assert embed(study) is None
    study.write({"rows.csv": rows.to_csv(index=False)})
    reused, total = embed(study)
    assert total == 5100
    assert total - reused <= 500
    grown = study.contents(DUMP)

    assert "of kept work" in study.run("layerscope", "clear")
    assert not study.contents("data/derived/scratch/kept")
    assert "reused" not in study.stage("embed", "bert", "main")
    assert study.contents(DUMP) == grown
    scratch = study.contents("data/derived/scratch")
    assert sum(map(len, scratch.values())) < 0.1 * sum(map(len, grown.values()))


@pytest.mark.slow
def test_a_dump_that_dvc_has_lost_or_that_is_damaged_costs_only_time(study):
    before = study.contents(DUMP)
    assert re.search(r"reused (\S+) of \1 sentences", study.stage("embed", "bert", "main"))
    cached = (path for path in (study.folder / ".dvc/cache/files").rglob("*") if path.is_file())
    file = next(path for path in cached if path.read_bytes() == before[f"{DUMP}/mean_01.npy"])
    file.chmod(0o644)
    file.write_bytes(file.read_bytes()[:-2] + b"\x00\x3c")
    for _ in range(2):
        assert "reused" not in study.stage("embed", "bert", "main")
        assert study.contents(DUMP) == before
        shutil.rmtree(study.folder / ".dvc/cache", ignore_errors=True)


@pytest.mark.slow
def test_experiments_in_a_copy_share_the_studys_work(study):
    changes = ("-S", "probe.mlp=true", "-S", "probe.tasks=[Tense]")
    output = study.run("dvc", "exp", "run", "--temp", *changes)
    assert "probe@gpt2-main-sentence: reused 6 of 12 probes" in output
    study.run("dvc", "exp", "run", "--queue", "-n", "queued", *changes, "-S", "probe.seeds=3")
    assert "probe@gpt2-main-sentence: reused 12 of 15 probes" in study.run(
        "dvc", "exp", "run", "--run-all"
    )
    study.set({"probe.mlp": True, "probe.tasks": ["Tense"], "probe.seeds": 3})
    assert "reused 15 of 15 probes" in study.stage("probe", "gpt2", "main")
