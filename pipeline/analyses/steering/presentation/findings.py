"""Says in sentences whether a direction steers, how that compares with asking, and its cost."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.steering.stored import (
    ADD,
    ASK,
    BEHAVIOUR,
    KL,
    NONE,
    PERPLEXITY,
    REPETITION,
    STEERING_RESULTS,
    SteeringManifest,
)
from pipeline.report.blocks import Finding
from pipeline.report.correction import stricter_test_note
from pipeline.report.estimate import Estimate
from pipeline.runtime.terminal import count_of
from pipeline.stats.conventions import ALPHA
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_BEYOND_LIMITS = "No dev trial kept within the limits on damage, so this is the mildest."


def steering_findings(study: StudyResults, tables: Tables) -> Iterator[Finding]:
    """Gives the findings of each entry, for the trials that the dev prompts chose."""
    for name, results in study[STEERING_RESULTS].items():
        manifest = results.manifest
        model = manifest.settings.model
        heading = (
            f"Steering {model} toward '{manifest.toward}' of {manifest.settings.task} ({name})"
        )
        effects = tables["steering"].query("run == @name")
        search = tables["steering_search"].query("run == @name and chosen").set_index("action")
        plain = effects[effects["action"] == NONE].set_index("measure")
        asked = effects[effects["action"] == ASK].set_index("measure")
        for action, rows in effects.query("chosen").groupby("action", sort=False):
            chosen = rows.set_index("measure")
            texts = [_describe_effect(manifest, chosen.loc[BEHAVIOUR], plain.loc[BEHAVIOUR])]
            if not search["within_limits"][action]:
                texts[0] += f" {_BEYOND_LIMITS}"
            if action == ADD:
                texts.append(_describe_asking(manifest, chosen.loc[BEHAVIOUR], asked))
            texts.append(_describe_damage(manifest, chosen, plain))
            for text in texts:
                yield Finding(heading, text, (model,))


def describe_change(row: Any) -> str:
    """Names a trial, as the subject of a sentence."""
    noun = "layer" if row["layers"].isdecimal() else "layers"
    if row["action"] == ADD:
        strength = f"{row['strength']:g}".replace("-", "−")
        return f"Adding the direction at {noun} {row['layers']} with strength {strength}"
    return f"Ablating the direction of layer {row['layers']} everywhere"


def _plain(row: pd.Series, column: str = "value") -> Estimate:
    return Estimate.from_row(row, column).without_interval()


def _difference(row: pd.Series, column: str) -> Estimate:
    return Estimate.from_row(row, column, is_difference=True)


def _describe_effect(manifest: SteeringManifest, row: pd.Series, plain: pd.Series) -> str:
    """Gives the verdict on the behaviour, beside the random directions."""
    subject = describe_change(row)
    scores = f"from {_plain(plain)} to {_plain(row)}"
    sample = f"{row['items']:,} answers to held-out prompts"
    kind = "of the same length" if row["action"] == ADD else "that are ablated"
    random = (
        f"Random directions {kind} give {_plain(row, 'controls')}, and the difference from them is "
        f"{_difference(row, 'excess')}."
    )
    corrected_p = "p < 0.001" if row["q"] < 0.001 else f"p = {row['q']:.3f}"
    random = f"{random} The corrected test gives {corrected_p}."
    if not row["significant"]:
        text = (
            f"{subject} is not shown to change the behaviour more than a random direction does. In "
            f"{sample} it goes {scores}, by {_difference(row, 'change')}. {random}"
        )
        correction = stricter_test_note(_difference(row, "excess"))
        if correction:
            text += f"{correction} More prompts or controls may settle it."
        return text
    verb = "raises" if row["change"] > 0 else "lowers"
    text = f"{subject} {verb} the behaviour {scores}, by {_difference(row, 'change')}, in {sample}."
    is_meant_to_rise = (manifest.settings.aim == "more") == (row["action"] == ADD)
    if is_meant_to_rise != (row["change"] > 0):
        text += " That is the opposite of the aim."
    return f"{text} {random}"


def _describe_asking(manifest: SteeringManifest, row: pd.Series, asked: pd.DataFrame) -> str:
    """Compares steering with the instruction."""
    if asked.empty:
        return "Steering was not compared with asking for the behaviour in the prompt."
    instructed = asked.loc[BEHAVIOUR]
    relation = "is not shown to differ from"
    if row["over_asking_p"] < ALPHA:
        is_better = (row["over_asking"] > 0) == (manifest.settings.aim == "more")
        relation = "does better than" if is_better else "does worse than"
    doubt = "" if instructed["p"] < ALPHA else " that the test does not confirm"
    return (
        f"Asking for it in the prompt gives {_plain(instructed)}, a change of "
        f"{_difference(instructed, 'change')}{doubt}. Steering {relation} asking: "
        f"{_difference(row, 'over_asking')}. Under asking, repetition in the answers is "
        f"{_plain(asked.loc[REPETITION])}."
    )


def _describe_damage(manifest: SteeringManifest, chosen: pd.DataFrame, plain: pd.DataFrame) -> str:
    """Gives the three measures of damage, each beside that of the random directions."""

    def before_and_after(measure: str) -> str:
        row = chosen.loc[measure]
        return (
            f"from {_plain(plain.loc[measure])} to {_plain(row)}, by {_difference(row, 'change')}, "
            f"and to {_plain(row, 'controls')} under random directions"
        )

    behaviour = chosen.loc[BEHAVIOUR]
    cause = "With the direction added" if behaviour["action"] == ADD else "With it ablated"
    text = (
        f"{cause}, the perplexity of neutral text goes {before_and_after(PERPLEXITY)}. The KL "
        f"divergence from the plain model is {Estimate.from_row(chosen.loc[KL])} bits a token, and "
        f"{_plain(chosen.loc[KL], 'controls')} under random directions. Repetition in the answers "
        f"goes {before_and_after(REPETITION)}."
    )
    plain_cut_off = plain.loc[BEHAVIOUR, "cut_off"]
    if behaviour["cut_off"] or plain_cut_off:
        verb = "was" if behaviour["cut_off"] == 1 else "were"
        text += (
            f" Of these answers, {behaviour['cut_off']:,} {verb} cut off at the limit of "
            f"{count_of(manifest.settings.max_new_tokens, 'token')}, against {plain_cut_off:,} of "
            "the plain model's."
        )
    return text
