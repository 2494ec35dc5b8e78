"""`layerscope predict`: a tuned model's scores for new sentences."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import guesses, read_source
from pipeline.errors import InputError, warn
from pipeline.finetune.checkpoint import read_tuned
from pipeline.finetune.prediction import predict
from pipeline.models.stored import MODEL, MODELS, read_tokenizer
from pipeline.models.tokenizing import Frame
from pipeline.report.export import csv_text, write_text
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.folder import fresh


def write_predictions(
    model: str, source: Path, output: Path | None, text_column: str | None, device: str
) -> None:
    """A row a sentence, or a row a word if the model has a word-level head."""
    if output and output.exists() and output.resolve().is_relative_to(source.resolve()):
        raise InputError(f"The output would replace the input, {source}.")
    stream, info = read_source(source, ReadOptions(label_columns=(), text_column=text_column))
    sentences = list(stream)
    for guess in guesses(info):
        warn(guess)
    folder = MODELS / model if (MODELS / model).is_dir() else Path(model)
    tuned = read_tuned(folder, RuntimeSettings.parse({"device": device}))
    answers = predict(
        tuned, read_tokenizer(folder), Frame.of(MODEL.read(folder), bos=True), sentences
    )

    by_word = any(target.unit == "word" for target in tuned.targets)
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
    if output:
        write_text(fresh(output), csv_text(table))
    else:
        sys.stdout.write(csv_text(table))
