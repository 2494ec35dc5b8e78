"""The public call that lets a model answer prompts.

It imports its work when it is called, so that `import layerscope` loads no torch.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from pipeline.notebook.calls import Interventions, PathArgument


def generate(
    model: PathArgument,
    prompts: Sequence[str] | Sequence[Sequence[Mapping[str, Any]]],
    max_new_tokens: int = 64,
    temperature: float = 0,
    seed: int = 0,
    *,
    samples: int = 1,
    top_p: float = 1,
    stop: str | Sequence[str] = (),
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
    """A row an answer: `sentence` (its prompt's index), `text`, `tokens` and `logprob`.

    `text` is the new text alone. `tokens` counts its tokens, and `logprob` is the natural logarithm
    of their joint probability. The token that ends an answer is in neither. `cut_off` marks an
    answer that had not ended after `max_new_tokens`, and `ids` lists the tokens.

    A `temperature` of 0 is greedy. Above that, each prompt gets `samples` answers, which depend on
    it and on `seed`, and not on the other prompts. A prompt may be a list of chat messages.
    `top_p` samples among the likeliest tokens that together have that probability. An answer ends
    before any string in `stop`. The other arguments are those of `embed`.
    """
    from pipeline.analyses.generation.notebook.answering import Speaker
    from pipeline.models.settings import Decoding, PromptSettings

    lengths = {"max_new_tokens": max_new_tokens, "stop": stop}
    sampling = {"temperature": temperature, "seed": seed, "samples": samples, "top_p": top_p}
    decoding = Decoding.parse(lengths | sampling)
    prompt = {"template": template, "system": system, "chat_template_kwargs": chat_template_kwargs}
    settings = PromptSettings.parse(prompt)
    speaker = Speaker(model, revision, trust_remote_code, device, precision)
    return speaker.answer(prompts, decoding, settings, bos, interventions)
