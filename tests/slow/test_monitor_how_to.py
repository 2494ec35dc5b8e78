"""The how-to on monitors, followed to the letter with SmolLM2, on fewer rows."""

import pandas as pd
import pytest

from benchmarks import chat_files
from tests.manual import add_keys, blocks
from tests.study import Study

pytestmark = pytest.mark.slow
PAGE = "how-to/monitors.md"


def test_the_how_to_gives_a_calibrated_monitor(mirror, tmp_path):
    chat_files.write_chats(tmp_path / "chats.jsonl", chat_files.city_chats(mirror)[:200])
    chat_files.write_chats(tmp_path / "spanish.jsonl", chat_files.spanish_chats(mirror)[:30])
    chat_files.write_chats(tmp_path / "everyday.jsonl", chat_files.ordinary_chats(mirror)[:110])
    home = Study.at(tmp_path).forking()
    study = Study(tmp_path / "monitor", home.environment)
    make, run, watch = blocks(PAGE, "sh")

    home.run("sh", "-ec", make)
    add_keys(study, *blocks(PAGE, "yaml"))
    assert "token" in study.run("sh", "-ec", run)
    study.run("sh", "-ec", watch)

    points = study.table("operating_points").query("is_saved").set_index(["probe", "tested_on"])
    assert set(points["threshold_from"]) == {"everyday"}
    assert set(points["positive"]) == {"wrong"}
    assert points["recall"].notna().sum() == 4 * 2
    flags = pd.read_csv(study.folder / "flags.csv")
    is_wrong = pd.read_json(tmp_path / "spanish.jsonl", lines=True)["label"] == "wrong"
    recall = points["recall"]["attention", "spanish"]
    assert flags["flagged"][is_wrong].mean() == pytest.approx(recall, abs=0.1)
    assert (study.folder / "flags.html").read_text().count("mean?") == 30

    (notebook,) = blocks(PAGE, "python")
    home.run("python", "-c", notebook + "assert where['score'].notna().all()")
