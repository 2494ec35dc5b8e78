"""Each stage's time and peak memory on generated corpora, in the paper's proportions.

`python -m benchmarks.scale 12000 120000` picks other sizes.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import torch
import transformers

from benchmarks.studies import new_study, run_stage, set_params
from pipeline.corpora.sample.grammar import generate

SIZES = (12_000, 120_000, 1_200_000)
STAGES = {
    "prepare": "prepare main",
    "tasks": "tasks main",
    "tokenize": "tokenize only main",
    "embed": "embed only main",
    "probe": "probe only main",
    "similarity": "similarity main",
    "project": "project main",
    "score": "score",
    "report": "report",
}
OPTIONAL_STAGES = {
    "word_tasks": "tasks main word",
    "tokenize_words": "tokenize only main word",
    "embed_words": "embed only main word",
    "probe_words": "probe only main word",
    "finetune": "finetune tuned",
    "surprisal": "surprisal texts",
}


def save_small_model(folder: str) -> None:
    """Random weights cost as much to run as trained ones."""
    torch.manual_seed(0)
    config = transformers.BertConfig(
        hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=256
    )
    transformers.BertModel(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased").save_pretrained(
        folder
    )


def _save_small_causal_model(folder: Path) -> None:
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_embd=64, n_layer=2, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(folder)


def measure(model: str, sentences: int) -> dict[str, str]:
    with new_study(model, tasks={"max_examples": sentences // 10}) as study:
        (study / "data/sources/sample.yaml").write_text(f"generator: {{sentences: {sentences}}}\n")
        run_stage(study, "locate")
        run_stage(study, "locate")
        run_stage(study, "model", "only")
        cells = {}
        for stage, command in (STAGES | OPTIONAL_STAGES).items():
            if stage == "word_tasks":
                _ask_for_more(study, sentences)
            cells[stage] = str(run_stage(study, *command.split()))
            print(f"{sentences:,} sentences, {stage}: {cells[stage]}", file=sys.stderr)
            if stage == "prepare":
                run_stage(study, "tasks", "main", "word")
        return _counts(study) | cells


def _ask_for_more(study: Path, sentences: int) -> None:
    """A tenth as many words to probe, and texts to tune on and to score."""
    texts = [sentence.text for sentence in generate(sentences // 10, 0)]
    table = pd.DataFrame({"text": texts, "label": ["ab"[len(text) % 2] for text in texts]})
    table.to_csv(study / "texts.csv", index=False)
    _save_small_causal_model(study / "causal")
    set_params(
        study,
        models={"causal": {"source": "causal"}},
        words={"models": ["only"], "max_words": sentences // 10},
        finetune={"tuned": {"base": "only", "source": "texts.csv", "epochs": 1}},
        surprisal={"texts": {"model": "causal", "source": "texts.csv"}},
    )
    for command in ("locate", "model causal"):
        run_stage(study, *command.split())


def _counts(study: Path) -> dict[str, str]:
    texts, labels = (
        json.loads((study / f"data/{kind}/main/manifest.json").read_text())
        for kind in ("texts", "labels")
    )
    examples = sum(
        sum(task["examples"].values()) for task in labels["tasks"] if task["classes"] is not None
    )
    return {"Examples in the ten tasks": f"{examples:,}", "Embedded": f"{texts['sentences']:,}"}


def print_table(heading: str, columns: dict[int, dict[str, str]]) -> None:
    print(f"| {heading} |", " | ".join(f"{size:,}" for size in columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for row in next(iter(columns.values())):
        print(f"| {row} |", " | ".join(column[row] for column in columns.values()), "|")


def main(sizes: list[int]) -> None:
    with TemporaryDirectory() as model:
        save_small_model(model)
        print_table("Sentences", {size: measure(model, size) for size in sizes})


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:] or SIZES])
