"""A small study of a random model, which goes through every stage by `dvc repro`."""

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from pipeline.corpora.sample.grammar import generate
from pipeline.doctor.random_models import SMALL_DECODER, VOCABULARY, random_model
from pipeline.studies.project import create_study, study_params

_ROWS = 300
_PAIRS = 12
_SPECIAL_TOKENS = {"unk_token": "[UNK]", "bos_token": "[BOS]"}


class StudyRun(NamedTuple):
    """The stages that `dvc repro` started, whether all ended well, and all that they printed."""

    stages: list[str]
    succeeded: bool
    output: str


def run_small_study(device: str) -> StudyRun:
    """Makes the study in a temporary folder, and runs it on this device."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as home:
        folder = Path(home).resolve()
        create_study(folder / "study", "doctor's", _write_inputs(folder, device))
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "DVC_NO_ANALYTICS": "1",
            "DVC_SITE_CACHE_DIR": str(folder / "dvc"),
            "LAYERSCOPE_CACHE": str(folder / "cache"),
        }
        process = subprocess.run(
            [sys.executable, "-m", "dvc", "repro"],
            cwd=folder / "study",
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    stages = re.findall(r"Running stage '(.*?)'", process.stdout)
    return StudyRun(stages, not process.returncode, process.stdout)


def _write_inputs(folder: Path, device: str) -> Any:
    """Writes a model and two labelled corpora into the folder, and returns the study's params."""
    texts = list(dict.fromkeys(sentence.text for sentence in generate(3 * _ROWS, 0)))[: 2 * _ROWS]
    table = pd.DataFrame({"text": texts, "label": [" the " in text for text in texts]})
    table[:_ROWS].to_csv(folder / "main.csv", index=False)
    table[_ROWS:].to_csv(folder / "other.csv", index=False)
    tokenizer = _train_tokenizer(texts)
    network, _ = random_model(SMALL_DECODER, head=True)
    network.save_pretrained(folder / "decoder")
    tokenizer.save_pretrained(folder / "decoder")

    main = str(folder / "main.csv")
    other = str(folder / "other.csv")
    params = study_params("sample")
    params["models"] = {"decoder": {"source": str(folder / "decoder")}}
    params["corpora"] = {"main": {"source": main}, "other": {"source": other, "test_only": True}}
    params["probe"].update(mlp=True, seeds=1, folds=0, training={"width": 8, "max_epochs": 3})
    params["finetune"] = {"tuned": {"base": "decoder", "source": main, "epochs": 1}}
    params["surprisal"] = {"texts": {"model": "decoder", "source": other}}
    params["transfer"] = {"other": {"trained_on": "main"}}
    concept = {"model": "decoder", "corpus": "main", "task": "label", "mlp": False, "layers": [2]}
    params["concepts"] = {"article": concept}
    params["interventions"] = {"texts": {"concept": "article", "source": other}}
    asking = {"model": "decoder", "source": other, "max_new_tokens": 4}
    params["generate"] = {"texts": asking | {"temperature": 1}}
    direction = {"corpus": "main", "task": "label", "layers": [2], "strengths": [1], "ablate": True}
    behaviour = {"behaviour": {"pattern": "the"}, "ask": None, "controls": 3}
    params["steer"] = {"article": asking | direction | behaviour}
    params["patch"] = {"pairs": {"model": "decoder", "source": _write_pairs(folder, texts)}}
    params["embed"]["sites"] = ["residual", "heads"]
    params["components"] = {"main": {}}
    params["geometry"] = {"main": {}}
    params["report"].update(draws=100, figures=[], paper={"curves": {"figure": "scores"}})
    params["runtime"]["device"] = device
    return params


def _write_pairs(folder: Path, texts: list[str]) -> str:
    """Writes prompts for patching, each of which gets another first word, and returns the path."""
    clean = [f"[[first: the]] {text}" for text in texts[:_PAIRS]]
    corrupt = [f"[[first: a]] {text}" for text in texts[:_PAIRS]]
    table = pd.DataFrame({"clean": clean, "corrupt": corrupt, "right": "the", "wrong": "a"})
    table.to_csv(folder / "pairs.csv", index=False)
    return str(folder / "pairs.csv")


def _train_tokenizer(texts: list[str]) -> Any:
    """Builds a tokenizer with a token for each common word of the texts."""
    backend = Tokenizer(models.WordLevel(unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    special_tokens = list(_SPECIAL_TOKENS.values())
    trainer = trainers.WordLevelTrainer(
        vocab_size=VOCABULARY, special_tokens=special_tokens, show_progress=False
    )
    backend.train_from_iterator(texts, trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **_SPECIAL_TOKENS)
