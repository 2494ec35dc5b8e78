"""The tables of steering: the effects on held-out prompts, the search on dev, and examples."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.base import Scorer
from pipeline.analyses.steering.scoring.effects import Effect, effects
from pipeline.analyses.steering.scoring.measures import SplitMeasures, measure_split
from pipeline.analyses.steering.stored import ADD, ASK, BEHAVIOUR, MEASURES, NONE, STEERING_RESULTS
from pipeline.errors import layer_ranges
from pipeline.stats.conventions import ALPHA
from pipeline.stats.inference.cautions import Doubt, few_groups, warnings_table
from pipeline.stats.inference.significance import family_q_values
from pipeline.stats.splitting.splits import seeded_rank
from pipeline.store.scores import Headlines, Tables
from pipeline.store.study_results import StudyResults

_EXAMPLES = 8
_KEYS = ["run", "model"]
_SEARCH_COLUMNS = [
    *_KEYS, "action", "layers", "strength", *MEASURES, "within_limits", "chosen", "metric", "items",
]  # fmt: skip
_EXAMPLE_COLUMNS = [*_KEYS, "example", "prompt", "action", "is_random", "answer", "cut_off"]


class SteeringScorer(Scorer):
    def tables(self, study: StudyResults, draws: int) -> Tables:
        effect_rows = []
        search_rows = []
        example_rows = []
        doubts = []
        for name, results in study[STEERING_RESULTS].items():
            keys = (name, results.manifest.settings.model)
            test = measure_split(results, "test", draws)
            effect_rows += [keys + row for row in effects(test)]
            search_rows += [keys + row for row in _search(measure_split(results, "dev", draws=1))]
            example_rows += [keys + row for row in _draw_examples(test)]
            for message in (*results.manifest.warnings, few_groups(test.measures[0].bootstrap)):
                if message:
                    doubts.append(Doubt("steering", None, keys[1], name, message))
        return {
            "steering": _with_verdicts(
                pd.DataFrame(effect_rows, columns=[*_KEYS, *Effect._fields])
            ),
            "steering_search": pd.DataFrame(search_rows, columns=_SEARCH_COLUMNS),
            "steering_examples": pd.DataFrame(example_rows, columns=_EXAMPLE_COLUMNS),
            "warnings": warnings_table(doubts),
        }

    def headlines(self, study: StudyResults, tables: Tables) -> Headlines:
        headlines: Headlines = {}
        for row in tables["steering"].itertuples():
            if row.chosen and row.measure == BEHAVIOUR:
                numbers = headlines.setdefault("steering", {}).setdefault(row.run, {})
                numbers[row.action] = round(row.change, 4)
        return headlines


def _with_verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """Corrects the tests of the behaviour at the chosen trials. No other row gets a verdict."""
    tested = table[table["chosen"].astype(bool) & (table["measure"] == BEHAVIOUR)]
    q = family_q_values(tested, ["run"]).reindex(table.index).astype(float)
    return table.assign(q=q, significant=q < ALPHA)


def _search(dev: SplitMeasures) -> Iterator[tuple[Any, ...]]:
    """Yields each dev trial with its measures."""
    behaviour = dev.measures[0]
    for trial in dev.trials.itertuples():
        values = [measure.scores.draws[0, trial.Index] for measure in dev.measures]
        change = (trial.action, layer_ranges(list(trial.layers)), trial.strength)
        yield *change, *values, trial.within_limits, trial.chosen, behaviour.metric, behaviour.items


def _draw_examples(test: SplitMeasures) -> Iterator[tuple[Any, ...]]:
    """Draws prompts at random, without a look at their answers, and yields each one's first.

    The answers are those of the plain model, the chosen trials, the first random direction at the
    chosen strength, and the instruction.
    """
    trials = test.trials
    strengths = trials.loc[trials["chosen"] & (trials["action"] == ADD), "strength"]
    is_control = (trials["action"] == ADD) & (trials["draw"] == 0)
    is_shown = trials["chosen"] | trials["action"].isin([NONE, ASK])
    shown = trials[is_shown | (is_control & trials["strength"].isin(strengths))]
    answers = test.answers.drop_duplicates(["trial", "prompt"]).set_index(["trial", "prompt"])
    for number in sorted(test.prompts.index, key=lambda row: seeded_rank(row, "examples"))[
        :_EXAMPLES
    ]:
        for trial in shown.itertuples():
            answer = answers.loc[trial.Index, number]
            prompt = test.prompts["text"][number]
            yield number, prompt, trial.action, trial.draw >= 0, answer["text"], answer["cut_off"]


SCORER = SteeringScorer()
