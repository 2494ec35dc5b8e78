"""A study's stages in this process and folder, without the seconds that DVC and imports take."""

import re
from importlib import import_module
from itertools import product
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML

from pipeline import api
from pipeline.runtime.stage import Stage
from pipeline.studies.project import study_params
from tests.study import stage_module

QUICK = {
    "report.figures": [],
    "report.draws": 200,
    "similarity.measures": [],
    "embed.pooling": "auto",
}


def run_stage(name, *arguments):
    stage = Stage(name)
    with stage.cleanup:
        import_module(stage_module(name)).main(stage, *arguments)
    return stage


def write_params(changes):
    params = study_params("sample")
    for key, value in (QUICK | changes).items():
        section, _, name = key.partition(".")
        (params[section] if name else params)[name or section] = value
    YAML().dump(params, Path("params.yaml"))
    return params


def run_study(changes):
    params = write_params(changes)
    run_stage("locate")
    for model in params["models"]:
        run_stage("model", model)
    for name, stage in product(params["generate"], ("generate", "grade")):
        run_stage(stage, name)
    units = {"sentence": params["models"], "word": params["words"]["models"]}
    for corpus in params["corpora"]:
        run_stage("prepare", corpus)
        for unit, models in units.items():
            for model, stage in product(models, ("tokenize", "embed", "probe")):
                run_stage(stage, model, corpus, unit)
        run_stage("similarity", corpus)
    for corpus in params.get("transfer", {}):
        run_stage("transfer", corpus)
    stages = {"surprisal": "surprisal", "concepts": "erase", "interventions": "intervene"}
    stages |= {name: name for name in ("steer", "components", "patch", "geometry")}
    for group, stage in stages.items():
        for name in params.get(group, {}):
            run_stage(stage, name)
    run_stage("report")
    for name in params["report"].get("paper", {}):
        run_stage("paper", name)
    return api.open_study()


def table_file(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def page():
    """Without its scripts."""
    return re.sub(r"<script.*?</script>", "", Path("reports/index.html").read_text(), flags=re.S)
