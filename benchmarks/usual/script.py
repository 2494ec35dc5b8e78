"""The script that a researcher would write: `python -m benchmarks.usual.script MODEL CSV OUT`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.usual.probes import scikit_learn
from benchmarks.usual.vectors import BATCH
from pipeline.stats.baselines.controls import permuted_labels
from pipeline.stats.splitting.splits import Splits


@torch.inference_mode()
def mean_vectors(name: str, sentences: pd.Series) -> NDArray:
    """Averages each sentence's tokens but for the BOS, as (layers, sentences, width)."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.eos_token
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    texts = (tokenizer.bos_token + sentences).tolist()
    parts = []
    for start in range(0, len(texts), BATCH):
        batch = tokenizer(texts[start : start + BATCH], padding=True, return_tensors="pt")
        states = torch.stack(model(**batch, output_hidden_states=True).hidden_states)
        mask = batch["attention_mask"][:, 1:, None]
        parts.append((states[:, :, 1:] * mask).sum(2) / mask.sum(1))
    return torch.cat(parts, 1).numpy()


def main(name: str, source: str, output: str) -> None:
    """Writes each layer's accuracy on the task and on a control, beside a bag of words'."""
    table = pd.read_csv(source)
    rows = Splits(*(np.flatnonzero(table["split"] == split) for split in Splits._fields))
    labels = table["label"].to_numpy()
    control = permuted_labels(labels, table["split"].to_numpy(), 0)
    # A fold that divides a city's true and false statements scores below chance.
    cities, _ = pd.factorize(table["city"])
    layers = mean_vectors(name, table["text"])
    scores = pd.DataFrame()
    scores["task"] = [scikit_learn(layer, labels, rows, cities) for layer in layers]
    scores["control"] = [scikit_learn(layer, control, rows, cities) for layer in layers]
    words = TfidfVectorizer().fit(table["text"][rows.train]).transform(table["text"])
    lexical = LogisticRegression().fit(words[rows.train], labels[rows.train])
    scores["words"] = lexical.score(words[rows.test], labels[rows.test])
    scores.to_csv(Path(output))


if __name__ == "__main__":
    main(*sys.argv[1:])
