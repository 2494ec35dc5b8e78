"""Estimates the work of generating, steering and patching, for `layerscope plan`.

Each estimate counts passes of tokens through the model. Answers that end early, and tokens that
prompts share, make a real run shorter.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from pipeline.analyses.generation.settings import GenerateOptions, GenerateSettings
from pipeline.analyses.patching.compute.pairs import region_names
from pipeline.analyses.patching.compute.table import read_pairs
from pipeline.analyses.patching.settings import PatchSettings
from pipeline.analyses.steering.compute.choosing import dev_trials, held_out_trials
from pipeline.analyses.steering.compute.fitting import DEFAULT_DEPTHS
from pipeline.analyses.steering.compute.splitting import split_prompts
from pipeline.analyses.steering.settings import SteerSettings
from pipeline.analyses.steering.stored import ABLATE, ADD, Trial
from pipeline.commands.model_shape import ModelShape
from pipeline.corpora.prompt_files import Prompt, read_prompts
from pipeline.models.card import resolve_layers
from pipeline.models.site_kinds import HEADS
from pipeline.runtime.terminal import count_of
from pipeline.store.params import Params

# A patched pass starts at the patched layer, so on average it runs half of the blocks.
_SHARE_OF_BLOCKS_PATCHED = 0.5


class RunCost(NamedTuple):
    """The work of one entry of the params."""

    key: str
    description: str
    operations: float


def run_costs(params: Params, shapes: Mapping[str, ModelShape]) -> Iterator[RunCost]:
    """Yields the cost of each entry under `generate`, `steer` and `patch`."""
    for name, entry in params.get("generate", {}).items():
        yield _generating(f"generate.{name}", GenerateSettings.parse(entry), shapes[entry["model"]])
    for name, entry in params.get("steer", {}).items():
        yield _steering(f"steer.{name}", SteerSettings.parse(entry), shapes[entry["model"]])
    for name, entry in params.get("patch", {}).items():
        yield _patching(f"patch.{name}", PatchSettings.parse(entry), shapes[entry["model"]])


def _answering_operations(
    prompts: list[Prompt], settings: GenerateOptions, shape: ModelShape
) -> float:
    """Counts the operations of answering each prompt to its full length."""
    prompt_tokens = shape.count_tokens([prompt.text for prompt in prompts])
    new_tokens = len(prompts) * settings.max_new_tokens
    in_blocks = (prompt_tokens + new_tokens) * shape.operations_per_token
    return settings.samples * (in_blocks + new_tokens * shape.head_operations)


def _describe_answers(count: int, settings: GenerateOptions) -> str:
    length = count_of(settings.max_new_tokens, "token")
    return f"{count_of(count * settings.samples, 'answer')} of up to {length}"


def _generating(key: str, settings: GenerateSettings, shape: ModelShape) -> RunCost:
    prompts, _ = read_prompts(Path(settings.source), settings)
    operations = _answering_operations(prompts, settings, shape)
    return RunCost(key, _describe_answers(len(prompts), settings), operations)


def _steering(key: str, settings: SteerSettings, shape: ModelShape) -> RunCost:
    """Every trial answers all the prompts of its split. Only the number of trials matters here."""
    prompts, _ = read_prompts(Path(settings.source), settings)
    candidates = settings.layers or [(number,) for number in range(len(DEFAULT_DEPTHS))]
    chosen = [Trial(ADD), Trial(ABLATE)] if settings.ablate else [Trial(ADD)]
    trials = {"dev": dev_trials(settings, candidates), "test": held_out_trials(settings, chosen)}
    answers = 0
    operations = 0.0
    for split, of_split in split_prompts(prompts, settings.seed).items():
        answers += len(trials[split]) * len(of_split)
        operations += len(trials[split]) * _answering_operations(of_split, settings, shape)
    return RunCost(key, _describe_answers(answers, settings), operations)


def _patching(key: str, settings: PatchSettings, shape: ModelShape) -> RunCost:
    """Each cell of a map takes a pass of each pair, in each direction."""
    pairs, _ = read_pairs(Path(settings.source), settings)
    tokens = shape.count_tokens([pair.clean.text for pair in pairs])
    columns = len(region_names(pairs)) or round(tokens / len(pairs))
    layers_by_site = resolve_layers(shape.layers - 1, settings.sites, settings.layers or None)
    cells = 0
    for site, layers in layers_by_site.items():
        cells += len(set(layers)) * (shape.heads if site == HEADS else columns)
    in_blocks = tokens * shape.operations_per_token * _SHARE_OF_BLOCKS_PATCHED
    per_cell = len(settings.directions) * (in_blocks + len(pairs) * shape.head_operations)
    description = f"about {count_of(cells, 'cell')} of maps, each on {count_of(len(pairs), 'pair')}"
    return RunCost(key, description, cells * per_cell)
