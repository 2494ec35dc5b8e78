"""Every kind of entry for the paper, compiled in a two-column page."""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from pipeline.report.paper.settings import PaperSettings
from tests import agreement_model
from tests.browsing import run, type_sizes
from tests.in_process import run_study
from tests.synthetic_results import ROWS, PlantedStudy
from tests.unit.test_baselines import reviews
from tests.unit.test_transfer import params_of
from tests.unit.test_usage import planted_params

pytestmark = pytest.mark.slow
# The ACL's page: two columns of 7.7 cm.
PAGE = r"""\documentclass[11pt,a4paper,twocolumn]{article}
\usepackage[margin=2.5cm]{geometry}
\setlength{\columnsep}{0.6cm}
\usepackage{booktabs,graphicx%s}
\begin{document}
%s
\end{document}
"""
AWKWARD = {"third": '[50%] & "naïve" <a_b> #1 ~$^\\{}|`', "a": "Llama-3.1-8B-Instruct (WWW, 8 bit)"}


def at_both_widths(entries):
    return {
        f"{key}_{entry[key]}_{width}": entry | {"width": width}
        for entry in entries
        for key in entry.keys() & {"figure", "table"}
        for width in ("acl_column", "acl_page")
    }


def planted_entries():
    long = "regular_plural_subject_verb_agreement_1"
    study = PlantedStudy().set_tasks({"even": ROWS % 2, "third": ROWS % 3, long: ROWS // 2 % 2})
    study.measures = ["cka"]
    for seed, model in enumerate("abc"):
        vectors = np.random.default_rng(seed).normal(size=(13, len(ROWS), 5))
        rise = np.sin(np.linspace(0, 2 + seed / 2, 13))[:, None, None]
        vectors += (1 + seed / 2) * rise * np.c_[np.eye(2)[ROWS % 2], np.eye(3)[ROWS % 3]]
        study.add_vectors(model, vectors, mlp=True, seeds=2, training={"width": 8, "max_epochs": 3})
    study.add("tuned", [0, 1], controls=False).models.pop()
    study.add_tuned("tuned", reviews(False), np.arange(300)[None] % 10 > 0, "a").table("probes")
    few = {"layers": [0, 6, 12]}
    entries = [{"figure": kind} for kind in ("scores", "mlp", "similarity")]
    entries += [{"figure": "overview", "tasks": ["even", "third"]}]
    entries += [
        {"figure": "confusion", "tasks": "third"},
        {"figure": "components", "tasks": "third", "models": "c", **few},
    ]
    entries += [{"table": kind} for kind in ("best_layers", "models", "finetune")]
    entries += [{"table": kind, "models": ["a", "b"], **few} for kind in ("scores", "mlp")]
    Path("reports/generated/paper").mkdir(parents=True)
    for name, entry in at_both_widths(entries).items():
        for suffix, content in study.paper(name, **entry, labels=AWKWARD).items():
            Path("reports/generated/paper", name + suffix).write_bytes(content)


def usage_entries():
    entries = [
        {key: "usage", "runs": ["number_pairs", "colour_words"]} for key in ("figure", "table")
    ]
    entries += [{"figure": "lens"}, {"table": "pairs"}]
    params = planted_params(agreement_model.save(Path("model").resolve()))
    run_study(params | {"report.paper": at_both_widths(entries)})


def transfer_entries():
    params = params_of({"other": lambda y: 3 * y})
    kept = {key: params[key] for key in ("models", "corpora", "transfer")}
    run_study(kept | {"report.paper": at_both_widths([{"table": "transfer"}])})


def test_every_kind_fits_its_column_with_legible_embedded_text(here):
    if not (shutil.which("pdflatex") and shutil.which("pdffonts")):
        pytest.skip("needs pdflatex and poppler's tools on PATH")
    for make in (planted_entries, usage_entries, transfer_entries):
        (here / make.__name__).mkdir()
        with chdir(make.__name__):
            make()
            shutil.copytree("reports/generated/paper", here, dirs_exist_ok=True)
    names = sorted(path.stem for path in here.glob("*.tex"))
    for key in ("figure", "table"):
        kinds = get_args(get_args(PaperSettings.model_fields[key].annotation)[0])
        assert {f"{key}_{kind}_acl_page" for kind in kinds} <= set(names)

    for name in names:
        fonts = run("pdffonts", f"{name}.pdf").splitlines()[2:]
        assert {line.split()[-5] for line in fonts} == {"yes"}
        words = re.findall(
            r'<word xMin="(.*?)".*?xMax="(.*?)"', run("pdftotext", "-bbox", f"{name}.pdf", "-")
        )
        width = float(re.search(r"Page size: +([\d.]+)", run("pdfinfo", f"{name}.pdf"))[1])
        assert all(-0.5 < float(left) < float(right) < width + 0.5 for left, right in words), name

    body = "\n".join(
        rf"Text.\input{{{name}}}" + r"\clearpage" * (at % 4 == 3) for at, name in enumerate(names)
    )
    for job, font in (("modern", ""), ("times", ",times")):
        Path(f"{job}.ltx").write_text(PAGE % (font, body))
        log = run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", f"{job}.ltx")
        assert not re.findall(r"Overfull.*|Float too large.*", log)
        assert min(type_sizes(f"{job}.pdf")) >= 7
