"""A study of two small hand-set models that has every analysis which needs no further training."""

from pathlib import Path

import numpy as np

from tests import circuit_model
from tests.in_process import run_study, table_file

# The second name is long, and holds the first, so that neither can be found by its letters alone.
FIRST, SECOND = "circuit", "a_decoy_of_the_circuit_8b_instruct"
LONG_TASK = "regular_plural_subject_verb_agreement_1"


def full_params():
    pairs = circuit_model.pairs(240)
    random = np.random.default_rng(0)
    labels = {
        LONG_TASK: pairs["number"],
        "coin": random.choice(["heads", "tails", '"edge", 1% & <rare>'], len(pairs)),
        "size": (pairs["number"] == "plural") + random.normal(0, 0.3, len(pairs)),
    }
    others = circuit_model.pairs(60, seed=1)
    pairs[:40].to_csv("patch.csv", index=False)
    good, bad = (others["clean"] + " " + others[verb].str.strip() for verb in ("right", "wrong"))
    minimal_pairs = {"source": table_file("pairs.csv", good=good, bad=bad), "pairs": True}
    Path("neutral.txt").write_text("\n".join(good[:10]))
    steering = {
        "source": table_file("prompts.csv", prompt=others["clean"]),
        "neutral": "neutral.txt",
        "max_new_tokens": 1,
        "behaviour": {"pattern": circuit_model.VERBS[1]},
        "layers": 2,
        "strengths": [1, 2],
        "ask": None,
    }
    task = {"model": SECOND, "corpus": "main", "task": LONG_TASK}
    other_corpus = table_file("other.csv", text=others["clean"], **{LONG_TASK: others["number"]})
    return {
        "models": {
            FIRST: {"source": circuit_model.save(FIRST)},
            SECOND: {"source": circuit_model.save(SECOND, decoy=True)},
        },
        "corpora": {
            "main": {
                "source": table_file("main.csv", text=pairs["clean"], **labels),
                "label_columns": list(labels),
            },
            "other": {"source": other_corpus, "label_columns": [LONG_TASK], "test_only": True},
        },
        "embed.pooling": "last",
        "embed.sites": ["residual", "heads"],
        "probe.l2": 0.01,
        "probe.folds": 0,
        "probe.keep": "all",
        "probe.seeds": 1,
        "probe.mlp": True,
        "probe.training": {"width": 8, "max_epochs": 2},
        "probe.baselines": ["majority", "length"],
        "probe.controls": False,
        "similarity.measures": ["cka"],
        "similarity.standardise": False,
        "transfer": {"other": {"trained_on": "main"}},
        "geometry": {"main": {}},
        "components": {"main": {"top": 2}},
        "surprisal": {"agreement": {"model": FIRST, "lens": True} | minimal_pairs},
        "concepts": {"number": task | {"mlp": False}},
        "interventions": {"erasing": {"concept": "number"} | minimal_pairs},
        "steer": {"plural": task | steering},
        "patch": {"verb": {"model": FIRST, "source": "patch.csv", "sites": "heads"}},
    }


def write_full_report():
    """Runs the study in the working directory, and returns the folder of its report."""
    run_study(full_params())
    return Path("reports").resolve()
