"""What `layerscope check` says of the files of prompts, and of the graders that read them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pipeline.analyses.generation.grading.graders import Grading
from pipeline.analyses.generation.presentation.wording import shown_prompt
from pipeline.analyses.generation.settings import GenerateSettings, Grader, GradeSettings
from pipeline.analyses.patching.compute.pairs import region_names
from pipeline.analyses.patching.compute.table import read_pairs
from pipeline.analyses.patching.settings import PatchSettings
from pipeline.analyses.steering.compute.splitting import split_prompts
from pipeline.analyses.steering.settings import SteerSettings
from pipeline.corpora.prompt_files import Prompt, read_prompts
from pipeline.corpora.sources import notes_to_warn_of
from pipeline.corpora.stored import CorpusInfo
from pipeline.store.params import Params

_PROMPTS_SHOWN = 3
_CHARACTERS_SHOWN = 120


def prompt_lines(params: Params) -> Iterator[str]:
    """Yields the lines on each entry that has prompts, and refuses unfit graders."""
    graders = {f"grade.{name}": GradeSettings.parse(rule) for name, rule in params["grade"].items()}
    for name, entry in params["generate"].items():
        settings = GenerateSettings.parse(entry)
        prompts, info = read_prompts(Path(settings.source), settings)
        own_graders = {key: rule for key, rule in graders.items() if rule.answers in (None, name)}
        yield from _file_lines(f"generate.{name}", prompts, info, own_graders)
    for name, entry in params["steer"].items():
        key = f"steer.{name}"
        steering = SteerSettings.parse(entry)
        prompts, info = read_prompts(Path(steering.source), steering)
        yield from _file_lines(key, prompts, info, {f"{key}.behaviour": steering.behaviour})
        by_split = split_prompts(prompts, steering.seed)
        yield f"  Dev has {len(by_split['dev']):,} of them, and test {len(by_split['test']):,}."
    for name, entry in params["patch"].items():
        yield from _pair_lines(f"patch.{name}", PatchSettings.parse(entry))


def _pair_lines(key: str, settings: PatchSettings) -> Iterator[str]:
    pairs, info = read_pairs(Path(settings.source), settings)
    yield f"\n{key}: {len(pairs):,} pairs, read as {', '.join(info.formats)}"
    yield from _note_lines(info)
    yield f"  Regions: {', '.join(region_names(pairs)) or 'none'}."
    for pair in pairs[:_PROMPTS_SHOWN]:
        prompts = [
            shown_prompt(side.text)[:_CHARACTERS_SHOWN] for side in (pair.clean, pair.corrupt)
        ]
        answers = " against ".join(repr(answer) for answer in (pair.right, pair.wrong) if answer)
        yield f"  {prompts[0]!r} or {prompts[1]!r}, then {answers}"


def _note_lines(info: CorpusInfo) -> Iterator[str]:
    for note in info.notes:
        yield f"  Warning: {note}" if note in notes_to_warn_of(info) else f"  {note}"


def _file_lines(
    key: str, prompts: list[Prompt], info: CorpusInfo, graders: Mapping[str, Grader]
) -> Iterator[str]:
    yield f"\n{key}: {len(prompts):,} prompts, read as {', '.join(info.formats)}"
    yield from _note_lines(info)
    texts = [prompt.text for prompt in prompts]
    for text in texts[:_PROMPTS_SHOWN]:
        yield f"  {shown_prompt(text)[:_CHARACTERS_SHOWN]!r}"
    for grader_key, grader in graders.items():
        for warning in Grading(grader, grader_key, texts, [p.cells for p in prompts]).warnings():
            yield f"  Warning: {warning}"
