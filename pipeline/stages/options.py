"""Copies optional params to files, since dvc.yaml cannot name a key that params.yaml may lack.

A stage that depends on such a file does not rerun for the rest of the key's section.
"""

import json

from pipeline.models.stored import REMINDER
from pipeline.stages.model_options import model_options
from pipeline.stages.params import OPTIONS, model_option_file, write_option
from pipeline.stages.runner import Stage, run
from pipeline.store.folder import fresh


def main(stage: Stage) -> None:
    # DVC sees that `locate` has lost its reminder, and runs it next.
    REMINDER.unlink(missing_ok=True)
    for key in OPTIONS:
        write_option(key, stage.param(key))
    params = {key: stage.param(key) for key in ("models", "finetune", "embed")}
    for name in (*params["models"], *params["finetune"]):
        for part, values in model_options(params, name).items():
            fresh(model_option_file(name, part)).write_text(json.dumps(values), encoding="utf-8")


if __name__ == "__main__":
    run("options", main)
