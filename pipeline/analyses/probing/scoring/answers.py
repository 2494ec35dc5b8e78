"""Single answers of the linear probe at its chosen layer: examples, confusions and errors."""

import numpy as np
import pandas as pd

from pipeline.analyses.probing.scoring.probed import Keys, Probed
from pipeline.store.scores import Tables

MAX_ERRORS = 1000
_EXAMPLES = 6
COLUMNS = {
    "examples": ["corpus", "unit", "task", "label", "text"],
    "confusion": [*Keys._fields[:-1], "gold", "predicted", "examples"],
    "errors": [*Keys._fields[:-1], *"layer example gold predicted gold_probability text".split()],
}


def answer_tables(group: list[Probed]) -> Tables:
    """For one task, from each model's results. Trees have their own table."""
    if group[0].task.kind not in ("classification", "regression"):
        return {}
    answers = [_answers(probed) for probed in group]
    tables = {"examples": _examples(answers[0]), "errors": pd.concat(map(_errors, answers))}
    if group[0].task.kind == "classification":
        counted = pd.concat(answers).groupby(COLUMNS["confusion"][:-1], sort=False).size()
        tables["confusion"] = counted.reset_index(name="examples")
    for name, table in tables.items():
        # Classes and values share these columns.
        labels = dict.fromkeys({"label", "gold", "predicted"} & set(COLUMNS[name]), "str")
        tables[name] = table[COLUMNS[name]].astype(labels)
    return tables


def _answers(probed: Probed) -> pd.DataFrame:
    """A row a test example, from the first seed, at the layer that its own fold chose."""
    (examples, runs, predictions), probe = probed.tables, probed.probes[0]
    own = runs[(runs["probe"] == probe) & (runs["condition"] == "task")].drop_duplicates("layer")
    folds = np.asarray(examples.get("fold", np.zeros(len(examples), int)))
    layers = np.asarray(probed.main_curve(probe).chosen)[folds]
    run = pd.Series(own.index, own["layer"].astype(int)).loc[layers].to_numpy()
    rows = predictions.iloc[run * len(examples) + np.arange(len(examples))]
    if probed.task.kind == "regression":
        gold, predicted = (rows[name].to_numpy(float) for name in ("gold", "predicted"))
        miss, probability = abs(gold - predicted), np.nan
        # A label stays as it is. An answer has only float32's digits.
        predicted = np.array([float(f"{value:.6g}") for value in predicted])
    else:
        gold, predicted = (rows[name].to_numpy(str) for name in ("gold", "predicted"))
        miss = rows["bits"].to_numpy(float)
        probability = np.exp2(-miss)
    # Results of 0.1.0 have the word without its passage.
    text = examples["passage" if "passage" in examples else "text"].reset_index(drop=True)
    answers = {"gold": gold, "predicted": predicted, "gold_probability": probability, "miss": miss}
    places = {"layer": layers, "example": examples["example"].to_numpy(), "text": text}
    return pd.DataFrame(probed.keys._asdict() | places | answers)


def _errors(answers: pd.DataFrame) -> pd.DataFrame:
    wrong = answers[answers["gold"] != answers["predicted"]]
    return wrong.sort_values("miss", ascending=False, kind="stable").head(MAX_ERRORS)


def _examples(answers: pd.DataFrame) -> pd.DataFrame:
    """Drawn without regard to how the probe did, with the labels taking turns."""
    drawn = answers.sample(frac=1, random_state=0).rename(columns={"gold": "label"})
    turns = drawn.groupby("label").cumcount().to_numpy()
    return drawn.iloc[np.argsort(turns, kind="stable")[:_EXAMPLES]].sort_values("label")
