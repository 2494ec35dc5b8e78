"""The public call for activation patching.

It imports its work when it is called, so that `import layerscope` loads no torch.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from pipeline.notebook.calls import Interventions, PathArgument


def patch(
    model: PathArgument,
    clean: Sequence[str] | Sequence[Sequence[Mapping[str, Any]]],
    corrupt: Sequence[str] | Sequence[Sequence[Mapping[str, Any]]],
    answers: Sequence[Sequence[str]],
    site: str = "residual",
    layers: int | Sequence[int] | None = None,
    *,
    direction: str = "denoising",
    add_space: bool = True,
    bos: bool = True,
    template: str | None = None,
    system: str | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    precision: str = "float32",
    interventions: Interventions = None,
) -> pd.DataFrame:
    """A row a cell: `layer`, `position` or `head`, `value`, `ci_low` and `ci_high`.

    Each corrupt prompt runs with one state from its clean one. `answers` holds each clean prompt's
    right and wrong continuation. `value` is (patched − corrupt) ÷ (clean − corrupt), on the mean
    logit differences. With `direction="noising"` the clean prompt is patched, and the numerator is
    clean − patched. Where that gap is tiny or uncertain, `value` is NaN, with a warning.

    `site="heads"` patches each head at all positions. Positions count from 0, with any BOS token.
    Prompts of different lengths need regions, marked as in "The [[subject: keys]] to the cabinet".

    `effect` is the numerator alone. `q` is its p, corrected over all cells, and `significant` says
    whether that is below 0.05. `attrs` has the mean logit differences `clean` and `corrupt`.
    In the residual stream, `trivial` marks the cells whose values follow from the method, such as
    those of layer 0 and of the last layer. They have no `q`.

    With `add_space=False`, an answer is taken as written, and gets no space before it. The other
    arguments are those of `embed`.
    """
    from pipeline.analyses.generation.notebook.answering import Speaker
    from pipeline.analyses.patching.notebook.patching import patch_prompts, read_arguments
    from pipeline.models.settings import PromptSettings

    pairs, options = read_arguments(clean, corrupt, answers, site, layers, direction, add_space)
    prompt = {"template": template, "system": system, "chat_template_kwargs": chat_template_kwargs}
    settings = PromptSettings.parse(prompt)
    speaker = Speaker(model, revision, trust_remote_code, device, precision, purpose="be patched")
    return patch_prompts(speaker, pairs, options, speaker.prompting(settings, bos), interventions)
