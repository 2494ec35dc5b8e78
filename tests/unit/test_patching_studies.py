"""Each thing that the report can say of patching, on a circuit set by hand and on null cases."""

import contextlib
import html
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pipeline import api
from pipeline.analyses.patching.compute.table import read_pairs
from pipeline.analyses.patching.scoring.maps import PairSample
from pipeline.analyses.patching.settings import PatchOptions
from pipeline.analyses.patching.stored import why_no_ratio
from pipeline.errors import InputError
from tests import circuit_model
from tests.circuit_model import HEAD, NEGATIVE_HEAD, NOUNS, UNRELATED, VERBS
from tests.in_process import page, run_study, table_file
from tests.study import PROBES_ALONE
from tests.unit.test_patching import ByHand

INTERCHANGE = {"at": 2, "layers": 0, "control_words": UNRELATED}
HEADS_ALONE = {"sites": "heads", "directions": "denoising"}


def findings(title):
    """Return the text of the findings under a heading."""
    section = html.unescape(page()).split(title, 1)[1]
    return section[: section.index("</ul>")]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patching")
    with contextlib.chdir(folder):
        kinds = {"tiny": {}, "decoy": {"decoy": True}, "headless": {"with_heads": False}}
        models = {name: {"source": circuit_model.save(name, **how)} for name, how in kinds.items()}
        pairs = circuit_model.pairs(120)
        typed = [name.title() + "." if row % 3 else name for row, name in pairs["number"].items()]
        pairs.assign(number=typed).to_csv("pairs.csv", index=False)
        circuit_model.pairs(40, differ="nothing").to_csv("same.csv", index=False)
        circuit_model.pairs(40, after=0).to_csv("short.csv", index=False)
        for count in (4, 12, 24):
            pairs[:48].assign(frame=np.arange(48) % count).to_csv(f"{count}.csv", index=False)
        corpus = table_file("corpus.csv", text=pairs["clean"], number=pairs["number"])
        swapped = {"right_column": "wrong", "wrong_column": "right"}
        entries = {
            "main": {"top": 1, "class_column": "number", "interchange": INTERCHANGE},
            "decoyed": HEADS_ALONE | {"model": "decoy", "interchange": INTERCHANGE},
            "early": HEADS_ALONE | {"layers": 1, "interchange": INTERCHANGE | {"at": 1}},
            "wide": HEADS_ALONE | {"top": 4, "interchange": INTERCHANGE | {"layers": [0, 3]}},
            "same": {"source": "same.csv"},
            "direct": {"model": "headless", "source": "short.csv", "directions": "denoising"},
            "swapped": HEADS_ALONE | swapped,
        }
        for count in (4, 12, 24):
            by_frame = {"source": f"{count}.csv", "document_column": "frame", "sites": "residual"}
            entries[f"frames{count}"] = by_frame | {"directions": "denoising"}
        base = {"model": "tiny", "source": "pairs.csv"}
        params = {
            "models": models,
            "corpora": {"main": {"source": corpus}},
            "patch": {name: base | entry for name, entry in entries.items()},
            "report.paper": {
                name: {"figure": name, "runs": "main"} for name in ("patching", "interchange")
            },
        }
        run_study(PROBES_ALONE | params)
    return folder


@pytest.fixture
def study(planted, monkeypatch):
    monkeypatch.chdir(planted)
    return api.open_study()


def test_the_planted_head_is_chosen_and_confirmed_on_other_pairs(study):
    top = study.table("patching_top").query("run == 'main' and site == 'heads'")
    assert set(zip(top["layer"], top["head"], strict=True)) == {HEAD}
    sets = study.table("patching_sets").query("run == 'main' and site == 'heads'")
    assert sets["significant"].all() and (sets["pairs"] == 60).all()
    assert (sets["value"] > 1).all() and (sets["controls"].abs() < 0.1).all()
    text = findings("Patching tiny (main)")
    assert text.count("One half of the pairs chose layer 2 head 1.") == 2
    assert "restores over half of the gap at layer 2 head 1." in text
    assert "Layer {} head {} works most in the other direction".format(*NEGATIVE_HEAD) in text
    noun = pd.read_csv("pairs.csv")["clean"][0].split()[1]
    assert f"at position 2 '▁{noun}' in layer 1" in text
    assert "not swapped" not in text


def test_the_residual_stream_is_reported_by_its_strongest_real_cell(study):
    cells = study.table("patching").query("run == 'main' and site == 'residual'")
    is_before_noun = cells["position"] < 2
    assert (cells["trivial"] == (cells["layer"].isin([0, 3]) | is_before_noun)).all()
    assert not cells[cells["trivial"]][["chosen", "significant"]].any(axis=None)
    assert "residual" not in set(study.table("patching_sets")["site"])

    folder = Path("data/derived/results/patching/main")
    pairs = pd.read_parquet(folder / "pairs.parquet")
    maps = pd.read_parquet(folder / "maps.parquet")
    real = maps.query("site == 'residual' and direction == 'denoising' and 0 < layer < 3")
    best = max(real.itertuples(), key=lambda cell: cell.effects[~pairs["held_out"]].mean())
    gaps = pairs["clean"] - pairs["corrupt"]
    share = best.effects[pairs["held_out"]].mean() / gaps[pairs["held_out"]].mean()
    text = findings("Patching tiny (main)")
    assert f"the strongest was layer {best.layer} at position {best.unit}" in text
    assert f"On the 60 held-out pairs it restores {share:.3f} (" in text
    assert "in layers 0" not in text and "layer 3 at" not in text
    (caption,) = Path().rglob("paper/**/patching.tex")
    for shown in (page(), " ".join(caption.read_text().split())):
        assert "A cross marks a trivial cell, which is not tested: a patch of layer 0" in shown


def test_prompts_that_differ_only_at_their_end_give_no_residual_cell(study):
    text = findings("Patching headless (direct)")
    assert (
        "every cell is trivial" in text
        and "swaps the whole run" in text
        and "the strongest" not in text
    )
    assert "restores over half" not in text


def test_a_choice_of_fewer_than_top_is_explained(study):
    assert "The choice was of 4 and not 5, since" in findings("Patching tiny (swapped)")
    assert "The choice was of" not in findings("Patching tiny (wide)")


@pytest.mark.parametrize(
    ("frames", "units", "said"),
    [
        (4, 48, ["all pairs treat the 48 pairs as independent", "The halves share groups"]),
        (12, 12, ["each of their 12 groups", "held-out pairs treat the 24 pairs as independent"]),
        (24, 24, ["lies in one half", "held-out pairs count each of their 12 groups"]),
    ],
)
def test_the_methods_say_what_the_tests_counted(study, frames, units, said):
    run = f"frames{frames}"
    methods = page().split(f"For the patching {run},")[1].split("</p>")[0]
    assert all(words in methods for words in said)
    pairs = pd.read_parquet(f"data/derived/results/patching/{run}/pairs.parquet")
    is_apart = pairs.groupby(np.arange(48) % frames)["held_out"].nunique().max() == 1
    assert is_apart == ("lies in one half" in methods)
    gaps = (pairs["clean"] - pairs["corrupt"]).groupby(np.arange(48) % units).mean()
    low = study.table("patching_gaps").set_index("run").loc[run, "ci_low"]
    assert low == pytest.approx(stats.ttest_1samp(gaps, 0).confidence_interval().low, rel=1e-5)
    assert (run in set(study.table("warnings")["task"])) == (frames < 24)


def test_an_effect_too_small_to_matter_gets_no_dot(study):
    cells = study.table("patching").query("run == 'main'")
    confirmed = cells[cells["significant"]]
    large = (confirmed["value"].abs() >= 0.01).sum()
    assert 0 < large < len(confirmed)
    (svg,) = Path().rglob("paper/**/patching.svg")
    assert len(re.findall(r'<path[^>]* fill="black" stroke="white"', svg.read_text())) == large
    assert "its size is below 0.01 of the gap" in findings("Patching tiny (main)")


def test_a_chosen_head_that_does_nothing_alone_is_pointed_out(study):
    idle = findings("Patching tiny (wide)").split("no such effect for ")[1].split(" alone")[0]
    assert idle.count("head") == 3 and "layer {} head {}".format(*HEAD) not in idle
    assert "no such effect" not in findings("Patching tiny (main)")


def test_the_stage_and_the_call_agree(study):
    pairs = pd.read_csv("pairs.csv", keep_default_na=False)
    table = api.patch("tiny", pairs["clean"], pairs["corrupt"], pairs[["right", "wrong"]])
    stored = study.table("patching").query("run == 'main' and site == 'residual'")
    columns = ["layer", "position", "value", "ci_low", "ci_high"]
    stored = stored.query("direction == 'denoising'")[columns].astype(float)
    np.testing.assert_allclose(stored, table[columns], atol=1e-4)


def test_heads_that_do_nothing_are_not_named(study):
    text = findings("Patching headless (direct)")
    assert "none of the 12 heads has an effect" in text and " head " not in text
    text = findings("Patching tiny (early)")
    assert "One half of the pairs chose" not in text and "other direction" not in text
    assert "restores over half" not in text


def test_pairs_without_a_real_difference_get_no_ratio_and_no_component(study):
    assert "reliably enough, so no share of it is given" in findings("Patching tiny (same)")
    assert "no share of it" not in findings("Patching tiny (main)")
    cells = study.table("patching").query("run == 'same'")
    assert cells["value"].isna().all() and not cells[["significant", "chosen"]].any(axis=None)


def test_a_large_gap_that_is_uncertain_is_not_called_small():
    gaps = pd.DataFrame({"item": range(6), "clean": [9, 8, 7, 6, -1, 1], "corrupt": 0})
    sample = PairSample(gaps.assign(group=gaps["item"]))
    assert not sample.has_ratio
    assert why_no_ratio(sample.gap.difference).endswith("do not differ reliably enough")
    assert why_no_ratio(-0.05).endswith("hardly differ")


def test_swapped_answers_are_pointed_out(study):
    assert "Check that the columns are not swapped" in findings("Patching tiny (swapped)")


def test_a_probes_direction_is_used_unless_it_is_a_decoy(study):
    used = findings("Patching tiny (main)")
    assert "and its direction moves the answer more than random ones do" in used
    assert "DAS exceeds that by" in used and "its own making" not in used
    decoyed = findings("Patching decoy (decoyed)")
    assert "accuracy of 100.0%" in decoyed and "but its direction is not shown to move" in decoyed
    assert "which is more than the probe's direction" in decoyed
    before_the_noun = findings("Patching tiny (early)")
    assert "The probe is not shown to read the class there" in before_the_noun
    assert "its own making" in before_the_noun and "DAS exceeds" not in before_the_noun
    perfect = study.table("interchange_tests").query("run == 'decoyed' and against == 'chance'")
    assert 0.4 < perfect["ci_low"].item() < perfect["difference"].item() == 0.5
    all_right = stats.chisquare([perfect["pairs"].item(), 0])
    assert perfect["p"].item() == pytest.approx(all_right.pvalue, rel=1e-3, abs=0)


def test_an_average_over_layers_comes_with_their_range(study):
    """After the last block, nothing reads the noun's state."""
    assert "runs from 0.000 at layer 3 (where it is trivial) to " in findings(
        "Patching tiny (wide)"
    )
    assert "runs from" not in findings("Patching tiny (main)")


def test_interchange_along_the_difference_of_means_equals_hooks(study):
    hand = ByHand("tiny", "gpt2")
    pairs = pd.read_parquet("data/derived/results/patching/main/pairs.parquet")
    embeddings = hand.network.transformer.wte.weight.detach()
    direction = 0
    for pair in pairs[~pairs["held_out"]].itertuples():
        clean, corrupt = (hand.ids(text)[2] for text in (pair.clean_text, pair.corrupt_text))
        direction += (embeddings[clean] - embeddings[corrupt]) * (-1) ** VERBS.index(pair.right)
    unit = direction / direction.norm()

    def take(states, source):
        states[2] += (source[2] - states[2]) @ unit * unit

    effects = []
    for pair in pairs[pairs["held_out"]].itertuples():
        sides = [hand.ids(pair.clean_text), hand.ids(pair.corrupt_text)]
        answers = [hand.ids(word)[-1] for word in (pair.right, pair.wrong)]
        effects += [hand.effect("residual", 0, *sides[::n], answers[::n], take) for n in (1, -1)]
    scores = study.table("interchange").query("run == 'main' and layer == 0").set_index("method")
    assert scores.loc["means", "value"] == pytest.approx(np.mean(effects), rel=1e-4)
    assert scores.loc["das", "value"] > 0.8 * scores.loc["whole", "value"]
    assert abs(scores.loc["random", "value"]) < 0.15 * scores.loc["whole", "value"]


def test_maps_stand_beside_the_probes_curve_and_go_into_a_paper(study):
    figure = page().split("Patching the residual stream of tiny (main)")[1].split("</figure>")[0]
    assert "number: a probe of each layer" in figure
    for name in ("patching", "interchange"):
        (pdf,) = Path().rglob(f"{name}.pdf")
        assert pdf.read_bytes().startswith(b"%PDF")
    (svg,) = Path().rglob("paper/**/patching.svg")
    assert "Residual stream" in svg.read_text() and "Attention heads" in svg.read_text()


def test_the_whole_state_shows_behind_a_line_that_lies_on_it(study):
    (svg,) = Path().rglob("paper/**/interchange.svg")
    drawing = svg.read_text()
    assert drawing.index('v4.5h-20Z" fill="#b8b8b8"') < drawing.index("mark-symbol")
    assert "source's answer" not in svg.with_suffix(".tex").read_text() + html.unescape(page())


def test_a_private_study_shows_no_word_of_its_prompts(planted, here):
    Path("data/private").mkdir(parents=True)
    source = shutil.copy(planted / "pairs.csv", "data/private")
    entry = {"model": "tiny", "source": source, "directions": "denoising"}
    models = {"tiny": {"source": str(planted / "tiny")}}
    run_study({"models": models, "corpora": {}, "patch": {"main": entry}})
    first = pd.read_csv(source)["clean"][0]
    assert "at position 2 in layer 1" in page()
    for file in [Path("reports/index.html"), *Path("reports").rglob("*.csv")]:
        text = html.unescape(file.read_text())
        assert first not in text and "▁" not in text


def test_minimal_pairs_give_prompts_by_their_context_or_by_their_answer(here):
    good = ["The keys are here.", "The key is here.", "Some cats sleep now."]
    bad = ["The keys is here.", "The key are here.", "Some cat sleep now."]
    path = Path(table_file("pairs.csv", sentence_good=good, sentence_bad=bad))

    def read(reading):
        pairs, info = read_pairs(path, PatchOptions(model="", minimal_pairs=reading))
        return [(p.clean.text, p.corrupt.text, p.right, p.wrong) for p in pairs], info.notes

    pairs, notes = read("answer")
    assert pairs == [("The keys", "The key", " are", " is"), ("The key", "The keys", " is", " are")]
    assert any("Only 2 of 3 pairs" in note for note in notes)
    assert read("context")[0][2] == ("Some cats", "Some cat", " sleep now.", None)
    with pytest.raises(InputError, match="set `minimal_pairs`"):
        read(None)


def test_the_measure_of_minimal_pairs_is_the_log_probability_of_what_follows(planted, here):
    good, bad = ([f"{noun} {VERBS[0]} {UNRELATED[0]}" for noun in NOUNS[n:20:2]] for n in (0, 1))
    source = table_file("pairs.csv", sentence_good=good, sentence_bad=bad)
    entry = HEADS_ALONE | {"model": "tiny", "source": source, "minimal_pairs": "context"}
    models = {"tiny": {"source": str(planted / "tiny")}}
    study = run_study({"models": models, "corpora": {}, "patch": {"main": entry}})
    for side, sentences in (("clean", good), ("corrupt", bad)):
        bits = api.surprisal(planted / "tiny", sentences)["surprisal"].to_numpy().reshape(-1, 3)
        expected = -bits[:, 1:].sum(1).mean() * np.log(2)
        assert study.table("patching_gaps")[side].item() == pytest.approx(expected, rel=1e-4)


def test_intervals_cover_the_true_ratio_even_with_few_pairs():
    random = np.random.default_rng(0)
    covered = []
    for _ in range(300):
        gaps = random.normal(4, 1, 8)
        pairs = pd.DataFrame({"item": range(8), "group": range(8), "clean": gaps, "corrupt": 0})
        scores = PairSample(pairs).score(0.3 * gaps + random.normal(0, 0.5, (10, 8)))
        covered += list((scores["ci_low"] < 0.3) & (scores["ci_high"] > 0.3))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.012)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*so there is no ratio", "ignore:In ")
def test_under_5_percent_of_null_runs_report_any_component(models):
    """In a random model every word matters, and clean and corrupt are drawn alike."""
    reports = []
    for seed in range(100):
        pairs = circuit_model.pairs(20, seed, differ="nothing")
        prompts = (pairs["clean"], pairs["corrupt"], pairs[["right", "wrong"]])
        reports.append(api.patch(models / "llama", *prompts, "heads")["significant"].any())
    assert np.mean(reports) < 0.05
