"""`layerscope predict`: what a tuned model or a kept probe says of new text."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.analyses.finetuning.compute.checkpoint import HEADS, read_tuned
from pipeline.analyses.finetuning.compute.prediction import predict
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.commands.own_outputs import require_free, write_output
from pipeline.commands.probe_answers import probe_answers
from pipeline.corpora.formats.registry import SUFFIXES, UNREAD
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import guesses, read_source
from pipeline.corpora.word_splitting import split_alike
from pipeline.errors import InputError, suggest, warn
from pipeline.models.stored import MODEL, MODELS, read_tokenizer
from pipeline.models.tokenizing import Frame
from pipeline.notebook.study import Study
from pipeline.report.export import csv_text
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.layout import stored_at
from pipeline.store.params import PARAMS, read_params

_OTHER_FORMATS = {*SUFFIXES, *UNREAD} - {".csv", ".txt"}


def write_predictions(
    model: str,
    source: Path,
    output: Path | None,
    reading: Mapping[str, Any],
    device: str,
    which: Mapping[str, Any],
) -> None:
    """`reading` are corpus options, and `which` say which of a study's probes; None is unset."""
    if output and output.exists():
        for kept in (source, Path(model)) if model.endswith(".safetensors") else (source,):
            if output.resolve().is_relative_to(kept.resolve()):
                raise InputError(f"The output would replace the input, {kept}.")
    if output:
        require_free(output)
    if output and output.suffix.lower() in _OTHER_FORMATS:
        warn(f"{output} will hold CSV, whatever its name says. Call it {output.stem}.csv.")
    probe = _probe(model, dict(which))
    options: dict[str, object] = {"label_columns": ()}
    if probe and (study := probe.header.study):
        options |= {"target_column": study.target_columns, "target_as": study.target_as}
        options |= {"second_text_column": study.second_text_column}
    if probe and probe.origin and probe.origin.template == "raw":
        options["trim"] = False
    stream, info = read_source(source, ReadOptions.parse({**options, **reading}))
    sentences = list(stream)
    for guess in guesses(info):
        warn(guess)
    if probe:
        table = probe_answers(probe, sentences, device)
    else:
        table = _tuned_answers(model, sentences, device)
    if output:
        write_output(output, csv_text(table).encode())
    else:
        sys.stdout.write(csv_text(table))


def _probe(model: str, which: dict[str, Any]) -> Probe | None:
    """Of one layer. None where `model` is a tuned one and nothing asks for its probe."""
    layer = which.pop("layer")
    if model.endswith(".safetensors"):
        if asked := [name for name, value in which.items() if value]:
            raise InputError(f"--{asked[0]} chooses among a study's probes, and this is one file.")
        probe = Probe.load(model)
    elif any(which.values()) or layer is not None or model in _names("models"):
        probe = Study(Path()).probe(model=model, **which)
    elif stored_at(Path(), MODELS / model).is_dir() or Path(model).is_dir():
        return None
    else:
        known = _names("models") + _names("finetune")
        advice = suggest(model, known) if known else "Run this in a study's folder."
        raise InputError(
            f"'{model}' is not a probe's file, a tuned model or a model that has run. {advice}"
        )
    if layer is None:
        layer = probe.chosen_layer if probe.chosen_layer in probe.layers else probe.layers[-1]
    print(f"Using the {probe.header.kind} probe of layer {layer}.", file=sys.stderr)
    return probe.at(layer)


def _names(group: str) -> list[str]:
    return list(read_params().get(group) or ()) if PARAMS.exists() else []


def _tuned_answers(model: str, sentences: Sequence[Sentence], device: str) -> pd.DataFrame:
    """A row a sentence, or a row a word if the model has a word-level head."""
    if sentences[0].targets or sentences[0].second is not None:
        raise InputError("A tuned model takes no target or second text. For its probe, see --task.")
    in_study = stored_at(Path(), MODELS / model)
    folder = in_study if in_study.is_dir() else Path(model)
    tuned = read_tuned(folder, RuntimeSettings.parse({"device": device}))
    by_word = any(target.unit == "word" for target in tuned.targets)
    if by_word:
        splitting = HEADS.read(folder).word_splitting
        sentences = [split_alike(sentence, splitting) for sentence in sentences]
    answers = predict(
        tuned, read_tokenizer(folder), Frame.of(MODEL.read(folder), bos=True), sentences
    )
    units = [sentence.words if by_word else [sentence.text] for sentence in sentences]
    table = pd.DataFrame(
        [(number, text) for number, texts in enumerate(units) for text in texts],
        columns=["sentence", "word" if by_word else "text"],
    )
    for name, rows in answers.items():
        values = np.concatenate(
            [np.broadcast_to(row, len(texts)) for row, texts in zip(rows, units, strict=True)]
        )
        table[f"predicted_{name}" if name in table else name] = values
    return table
