"""Divides the prompts into those that choose a layer and a strength, and those that test it."""

from collections.abc import Sequence

from pipeline.corpora.prompt_files import Prompt
from pipeline.errors import InputError
from pipeline.stats.splitting.grouping import group_rows
from pipeline.stats.splitting.splits import split_groups

_SHARES = {"dev": 1 / 3, "test": 2 / 3}
_LEAST_PROMPTS = {"dev": 5, "test": 10}


def split_prompts(prompts: Sequence[Prompt], seed: int) -> dict[str, list[Prompt]]:
    """Return the dev and the test prompts, each with its group as its document.

    A file's own test rows are kept. Its dev rows choose, or else all its others do. No group that
    is tested takes part in the choice.
    """
    texts = [prompt.text for prompt in prompts]
    groups = group_rows(texts, [prompt.document for prompt in prompts]).names
    splits = [prompt.split or "train" for prompt in prompts]
    if "test" not in splits:
        splits = split_groups(groups, [""] * len(groups), seed, _SHARES)
    choosing = "dev" if "dev" in splits else "train"
    tested_groups = {group for group, split in zip(groups, splits, strict=True) if split == "test"}

    by_split: dict[str, list[Prompt]] = {"dev": [], "test": []}
    for prompt, group, split in zip(prompts, groups, splits, strict=True):
        if split == "test":
            by_split["test"].append(prompt._replace(document=group))
        elif split == choosing and group not in tested_groups:
            by_split["dev"].append(prompt._replace(document=group))
    counts = {split: len({prompt.text for prompt in rows}) for split, rows in by_split.items()}
    if any(counts[split] < least for split, least in _LEAST_PROMPTS.items()):
        raise InputError(
            f"Steering needs at least {_LEAST_PROMPTS['dev']} different prompts to choose on and "
            f"{_LEAST_PROMPTS['test']} to test on, and there are {counts['dev']} and "
            f"{counts['test']}."
        )
    return by_split
