"""The script that a researcher would write: `python -m benchmarks.usual.script MODEL CSV OUT`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.usual.probes import scikit_learn
from benchmarks.usual.vectors import BATCH
from pipeline.stats.baselines.controls import permuted_labels
from pipeline.stats.splitting.splits import Splits


@torch.inference_mode()
def main(name: str, source: str, output: str) -> None:
    table = pd.read_csv(source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.eos_token
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    texts, parts = (tokenizer.bos_token + table["text"]).tolist(), []
    for start in range(0, len(texts), BATCH):
        batch = tokenizer(texts[start : start + BATCH], padding=True, return_tensors="pt")
        states = torch.stack(model(**batch, output_hidden_states=True).hidden_states)
        own = batch["attention_mask"][:, 1:, None]
        parts.append((states[:, :, 1:] * own).sum(2) / own.sum(1))
    rows = Splits(*(np.flatnonzero(table["split"] == split) for split in Splits._fields))
    labels = table["label"].to_numpy()
    conditions = {"task": labels, "control": permuted_labels(labels, table["split"].to_numpy(), 0)}
    scores = pd.DataFrame(
        {condition: scikit_learn(layer, y, rows) for condition, y in conditions.items()}
        for layer in torch.cat(parts, 1).numpy()
    )
    words = TfidfVectorizer().fit(table["text"][rows.train]).transform(table["text"])
    lexical = LogisticRegression().fit(words[rows.train], labels[rows.train])
    scores.assign(words=lexical.score(words[rows.test], labels[rows.test])).to_csv(Path(output))


if __name__ == "__main__":
    main(*sys.argv[1:])
