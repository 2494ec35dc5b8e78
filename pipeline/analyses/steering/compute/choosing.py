"""Plans the trials, and chooses a layer and a strength from those on the dev prompts."""

from collections.abc import Mapping, Sequence
from math import log2

from pipeline.analyses.steering.compute.trials import Measurement
from pipeline.analyses.steering.settings import SteerOptions
from pipeline.analyses.steering.stored import ABLATE, ADD, ASK, REAL, Trial


def dev_trials(settings: SteerOptions, candidates: Sequence[tuple[int, ...]]) -> list[Trial]:
    """List the plain model, every candidate at every strength, and every layer's ablation."""
    trials = [Trial()]
    for layers in candidates:
        trials += [Trial(ADD, layers, strength) for strength in sorted(settings.strengths)]
    if settings.ablate:
        single_layers = sorted({layer for layers in candidates for layer in layers})
        trials += [Trial(ABLATE, (layer,)) for layer in single_layers]
    return trials


def held_out_trials(settings: SteerOptions, chosen: Sequence[Trial]) -> list[Trial]:
    """List the chosen layers at every strength, each with its random controls, and asking."""
    trials = [Trial()]
    for trial in chosen:
        for strength in sorted(settings.strengths) if trial.action == ADD else [0]:
            for draw in (REAL, *range(settings.controls)):
                trials.append(trial._replace(strength=strength, draw=draw))
    if settings.ask:
        trials.append(Trial(ASK))
    return trials


def is_within_limits(settings: SteerOptions, changed: Measurement, plain: Measurement) -> bool:
    """Tell whether a change leaves the model fluent enough to be chosen."""
    added_bits = changed.bits_per_token() - plain.bits_per_token()
    added_repetition = changed.answers["repetition"].mean() - plain.answers["repetition"].mean()
    is_fluent = added_bits <= log2(settings.max_perplexity)
    return bool(is_fluent and added_repetition <= settings.max_repetition)


def choose(settings: SteerOptions, dev: Mapping[Trial, Measurement]) -> list[Trial]:
    """Choose one trial of each action.

    Within the limits on damage, it is the one that moves the behaviour furthest the intended way.
    Ablation is meant to do the opposite of adding. Among equals, and where no trial is within the
    limits, the one that diverges least from the plain model is taken.
    """
    chosen = []
    for action in (ADD, ABLATE):
        sign = 1 if (settings.aim == "more") == (action == ADD) else -1
        ranks = {}
        for trial, measured in dev.items():
            if trial.action == action:
                is_allowed = is_within_limits(settings, measured, dev[Trial()])
                effect = sign * measured.answers["behaviour"].mean() if is_allowed else 0
                ranks[trial] = (is_allowed, effect, -measured.bits_per_token("divergence"))
        if ranks:
            chosen.append(max(ranks, key=ranks.__getitem__))
    return chosen
