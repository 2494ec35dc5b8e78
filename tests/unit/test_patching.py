"""`layerscope.patch` against plain hooks, one prompt and one cell at a time."""

import numpy as np
import pytest
import torch
import transformers
from scipy import stats

from pipeline import api
from pipeline.errors import InputError
from tests import architectures, circuit_model
from tests.architectures import FAMILIES, last_projections
from tests.circuit_model import FILLERS, NOUNS, VERBS

pytestmark = pytest.mark.filterwarnings("ignore:.*so there is no ratio")
A, B, C, D, E, F = FILLERS[:6]
CLEAN = [f"{A} {B} {NOUNS[0]} {C} {D}", f"{A} {E} {NOUNS[2]} {F} {C}"]
CORRUPT = [f"{A} {B} {NOUNS[1]} {C} {D}", f"{A} {E} {NOUNS[3]} {F} {D}"]
ANSWERS = [VERBS, VERBS[::-1]]


class ByHand:
    """A model in which one place is hooked at a time."""

    def __init__(self, folder, name):
        loader = transformers.AutoModelForCausalLM
        if name in ("gemma3", "mistral3", "llama4"):
            loader = transformers.AutoModelForImageTextToText
        self.network = loader.from_pretrained(folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.name = name
        self.family = FAMILIES[name]
        path = self.family.blocks.replace("language_model.model", "language_model")
        modules = self.network.named_modules()
        self.blocks = next(
            module for key, module in modules if key.endswith((self.family.blocks, path))
        )

    def ids(self, text):
        return [2, *self.tokenizer(text, add_special_tokens=False)["input_ids"]]

    def hook(self, site, layer, change):
        def on_input(_, args, kwargs):
            if args:
                return (change(args[0]), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}

        if site == "residual":
            module = self.blocks[layer]
        elif site in ("heads", "neurons"):
            module = last_projections(self.name, self.blocks[layer - 1])[site]
        else:
            module = self.blocks[layer - 1].get_submodule(getattr(self.family, site))
            return module.register_forward_hook(lambda _, args, output: change(output))
        return module.register_forward_pre_hook(on_input, with_kwargs=True)

    @torch.no_grad()
    def difference(self, ids, answers):
        logits = self.network(input_ids=torch.tensor([ids]), use_cache=False).logits[0, -1]
        return (logits[answers[0]] - logits[answers[1]]).item()

    def effect(self, site, layer, source, target, answers, take):
        """`take(states, those of the source)` patches in place. Both are (tokens, width)."""
        seen = []
        with self.hook(site, layer, lambda states: seen.append(states.clone()) or states):
            self.difference(source, answers)

        def change(states):
            states = states.clone()
            take(states.view(len(target), -1), seen[0].view(len(source), -1))
            return states

        with self.hook(site, layer, change):
            patched = self.difference(target, answers)
        return patched - self.difference(target, answers)

    def effects(self, cells, site, direction="denoising", prompts=(CLEAN, CORRUPT, ANSWERS)):
        """Return the effects of the rows of a table from `patch`, as (cells, pairs)."""
        by_pair = []
        for clean, corrupt, words in zip(*prompts, strict=True):
            answers = [self.ids(f"{clean} {word}")[len(self.ids(clean))] for word in words]
            sides = [self.ids(clean), self.ids(corrupt)]
            sign = 1 if direction == "denoising" else -1
            by_pair.append(
                [
                    sign * self.effect(site, cell.layer, *sides[::sign], answers, taker(cell))
                    for cell in cells.itertuples()
                ]
            )
        return np.transpose(by_pair)


def taker(cell, head_width=8):
    def take(states, source):
        where = (
            np.s_[:, cell.head * head_width : (cell.head + 1) * head_width]
            if hasattr(cell, "head")
            else cell.position
        )
        states[where] = source[where]

    return take


@pytest.fixture(scope="module")
def circuit(tmp_path_factory):
    return circuit_model.save(tmp_path_factory.mktemp("circuit"))


DISTINCT = "gpt2 gpt_neox bloom mistral olmo2 mamba".split()
CAUSAL = [name for name, family in FAMILIES.items() if family.kind == "causal"]


@pytest.mark.parametrize(
    "name",
    [name if name in DISTINCT else pytest.param(name, marks=pytest.mark.slow) for name in CAUSAL],
)
def test_an_architecture_is_patched_as_by_hooks(name, tmp_path):
    folder = architectures.save(name, tmp_path)
    hand = ByHand(folder, name)
    # This tokenizer cuts some words up, so the prompts are of single letters.
    prompts = (["a,b,c,d", "a,e,f,g"], ["a,b,x,d", "a,e,y,z"], [("q", "the"), ("the", "q")])
    for site in ["residual", *last_projections(name, hand.blocks[0]).keys() & {"heads"}]:
        table = api.patch(folder, *prompts, site, layers=[1, 2])
        expected = hand.effects(table, site, prompts=prompts).mean(1)
        assert np.abs(expected).max() > 1e-4
        np.testing.assert_allclose(table["effect"], expected, atol=1e-5)


@pytest.mark.parametrize("direction", ["denoising", "noising"])
@pytest.mark.parametrize("site", ["residual", "mlp", "heads", "neurons"])
def test_each_site_and_direction_equals_hooks(models, site, direction):
    layers = [0, 1] if site == "residual" else [1, 2]
    table = api.patch(models / "llama", CLEAN, CORRUPT, ANSWERS, site, layers, direction=direction)
    expected = ByHand(models / "llama", "llama").effects(table, site, direction)
    np.testing.assert_allclose(table["effect"], expected.mean(1), atol=1e-5)


def test_values_intervals_and_tests_follow_from_the_pairs(circuit):
    pairs = circuit_model.pairs(12)
    prompts = (pairs["clean"], pairs["corrupt"], pairs[["right", "wrong"]].to_numpy())
    table = api.patch(circuit, *prompts, "heads")
    hand = ByHand(circuit, "gpt2")
    effects = hand.effects(table, "heads", prompts=prompts)
    gaps = []
    for clean, corrupt, words in zip(*prompts, strict=True):
        answers = [hand.ids(word)[-1] for word in words]
        gaps.append(-np.diff([hand.difference(hand.ids(t), answers) for t in (clean, corrupt)])[0])

    np.testing.assert_allclose(table["value"], effects.mean(1) / np.mean(gaps), atol=1e-5)
    q = stats.false_discovery_control(stats.ttest_1samp(effects, 0, axis=1).pvalue)
    is_clear = table["effect"].abs() > 1e-3
    np.testing.assert_allclose(table["q"][is_clear], q[is_clear], rtol=0.1)
    best = table["value"].idxmax()
    assert tuple(table.loc[best, ["layer", "head"]]) == circuit_model.HEAD
    # Fieller's ends are the ratios that a t-test only just rejects.
    for end in table.loc[best, ["ci_low", "ci_high"]]:
        test = stats.ttest_1samp(effects[best] - end * np.array(gaps), 0)
        assert test.pvalue == pytest.approx(0.05, abs=1e-3)


def test_regions_of_different_lengths_are_paired_from_their_ends(models):
    clean = f"{A} [[subject: {B} {NOUNS[0]}]] {C} {D}"
    corrupt = f"{A} [[subject: {NOUNS[1]}]] {E} {F} {C} {D}"
    table = api.patch(models / "llama", [clean], [corrupt], [VERBS], layers=1)
    assert list(table["region"]) == ["before subject", "subject", "after subject", "last token"]

    hand = ByHand(models / "llama", "llama")
    sides = [
        hand.ids(text.replace("[[subject: ", "").replace("]]", "")) for text in (clean, corrupt)
    ]
    answers = [hand.ids(verb)[-1] for verb in VERBS]
    for effect, (target, source) in zip(
        table["effect"], [(1, 1), (2, 3), (5, 4), (6, 5)], strict=True
    ):

        def take(states, source_states, target=target, source=source):
            states[target] = source_states[source]

        assert effect == pytest.approx(hand.effect("residual", 1, *sides, answers, take), abs=1e-5)


def test_a_region_that_ends_the_prompt_says_so(models):
    prompts = [[f"{A} [[subject: {noun}]] [[object: {B}]]"] for noun in NOUNS[:2]]
    table = api.patch(models / "llama", *prompts, [VERBS], layers=2)
    assert table["region"].iloc[-1] == "object (with the last token)"
    assert table["value"].iloc[-1] == pytest.approx(1, abs=1e-4)


def test_cells_that_are_1_in_any_model_are_trivial_and_not_tested(circuit):
    for after, real_layers in ((2, {1, 2}), (0, set())):
        pairs = circuit_model.pairs(12, after=after)
        # Without words after the noun, the model is one whose verb follows the last token.
        model = circuit if after else circuit_model.save(circuit / "direct", with_heads=False)
        table = api.patch(model, pairs["clean"], pairs["corrupt"], pairs[["right", "wrong"]])
        is_exactly_1 = (table["value"] - 1).abs() < 1e-6
        assert is_exactly_1.sum() >= 2 and table["trivial"][is_exactly_1].all()
        assert table["q"].isna().equals(table["trivial"])
        assert set(table["layer"][table["significant"]]) == real_layers


def test_answers_that_begin_alike_are_told_apart_where_they_differ(models):
    longer = [[f"{E} {word}" for word in words] for words in ANSWERS]
    table = api.patch(models / "llama", CLEAN, CORRUPT, longer, "heads")
    prompts = [[f"{text} {E}" for text in texts] for texts in (CLEAN, CORRUPT)]
    expected = api.patch(models / "llama", *prompts, ANSWERS, "heads")
    np.testing.assert_allclose(table["effect"], expected["effect"], atol=1e-5)


def test_spaces_around_an_answer_change_nothing(models):
    prompts = (["a,b,c"], ["a,x,c"])
    expected = api.patch(models / "gpt2", *prompts, [(" the", " a")], add_space=False)
    for ending, answers in (("", ("the", "a")), (" ", ("the ", " a"))):
        table = api.patch(models / "gpt2", *([texts[0] + ending] for texts in prompts), [answers])
        assert table.equals(expected)


def test_prompts_that_hardly_differ_get_no_ratio(circuit):
    pairs = circuit_model.pairs(20, differ="nothing")
    with pytest.warns(UserWarning, match="do not differ reliably enough, so there is no ratio"):
        table = api.patch(circuit, pairs["clean"], pairs["corrupt"], pairs[["right", "wrong"]])
    assert table[["value", "ci_low", "ci_high"]].isna().all(axis=None)
    assert not table["significant"].any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"corrupt": [CORRUPT[0], f"{A} {B}"]}, "Row 1 .* has 6 tokens, and the corrupt one 3"),
        ({"clean": [CLEAN[0], A], "corrupt": [CORRUPT[0], B]}, "Row 1 .* positions mean different"),
        ({"clean": [f"[[x: {CLEAN[0]}]]", CLEAN[1]]}, "Row 0 .* corrupt prompt marks the regions"),
        ({"clean": [f"[[x: {CLEAN[0]}]", CLEAN[1]]}, "Row 0 .* clean prompt lacks its `]]`"),
        ({"answers": [VERBS, [A, A]]}, "Row 1 .* no token tells the answers"),
        ({"answers": [VERBS, [A]]}, r"answers\[1\] must be a right and a wrong"),
        ({"answers": [VERBS]}, "There are 2, 2 and 1"),
        ({"clean": CLEAN[0]}, "clean"),
        ({"site": "head"}, "heads"),
        ({"site": "heads", "layers": 0}, "layer"),
        ({"direction": "both"}, "denoising or noising"),
        ({"model": "bert"}, "be patched"),
    ],
)
def test_bad_input_is_refused_with_its_cause(models, changes, message):
    arguments = {"clean": CLEAN, "corrupt": CORRUPT, "answers": ANSWERS} | changes
    with pytest.raises(InputError, match=message):
        api.patch(models / arguments.pop("model", "llama"), **arguments)
