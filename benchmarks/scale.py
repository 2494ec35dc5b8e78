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
from pipeline.store.manifest import MANIFEST
from pipeline.tasks.stored import labels_folder, texts_folder

SIZES = (12_000, 120_000, 1_200_000)
# By stage, its arguments.
STAGES: dict[str, tuple[str, ...]] = {
    "prepare": ("main",),
    "tokenize": ("only", "main"),
    "embed": ("only", "main"),
    "probe": ("only", "main"),
    "similarity": ("main",),
    "report": (),
}
# By the title of its row, each stage that runs after `_ask_for_more`, with its arguments.
OPTIONAL_STAGES = {
    # The corpus and its sentence tasks come from the cache, so this builds only the word tasks.
    "prepare, for words": ("prepare", "main"),
    "tokenize_words": ("tokenize_words", "only", "main", "word"),
    "embed_words": ("embed_words", "only", "main", "word"),
    "probe_words": ("probe_words", "only", "main", "word"),
    "finetune": ("finetune", "tuned"),
    "surprisal": ("surprisal", "texts"),
}


def save_small_model(folder: str) -> None:
    """Saves a two-layer BERT. Its random weights cost as much to run as trained ones."""
    torch.manual_seed(0)
    config = transformers.BertConfig(
        hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=256
    )
    transformers.BertModel(config).save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    tokenizer.save_pretrained(folder)


def _save_small_causal_model(folder: Path) -> None:
    """Saves a GPT-2 of the same size."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_embd=64, n_layer=2, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(folder)


def measure(model: str, sentences: int) -> dict[str, str]:
    """Runs each stage on a corpus of this size, and gives the table's cells by row."""
    with new_study(model, tasks={"max_examples": sentences // 10}) as study:
        (study / "data/sources/sample.yaml").write_text(f"generator: {{sentences: {sentences}}}\n")
        run_stage(study, "locate")
        run_stage(study, "model", "only")
        cells = {}

        def add_row(title: str, *command: str) -> None:
            cells[title] = str(run_stage(study, *command))
            print(f"{sentences:,} sentences, {title}: {cells[title]}", file=sys.stderr)

        for stage, arguments in STAGES.items():
            add_row(stage, stage, *arguments)
        _ask_for_more(study, sentences)
        for title, command in OPTIONAL_STAGES.items():
            add_row(title, *command)
        return _counts(study) | cells


def _ask_for_more(study: Path, sentences: int) -> None:
    """Adds words to probe and texts to tune on and to score, a tenth as many as the sentences."""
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
    run_stage(study, "locate")
    run_stage(study, "model", "causal")


def _counts(study: Path) -> dict[str, str]:
    """Counts the examples of the sentence tasks, and the distinct texts that they need."""
    texts = json.loads((study / texts_folder("main", "sentence") / MANIFEST).read_bytes())
    labels = json.loads((study / labels_folder("main", "sentence") / MANIFEST).read_bytes())
    examples = 0
    for task in labels["tasks"]:
        if task["classes"] is not None:
            examples += sum(task["examples"].values())
    return {"Examples in the ten tasks": f"{examples:,}", "Embedded": f"{texts['sentences']:,}"}


def print_table(heading: str, columns: dict[int, dict[str, str]]) -> None:
    """Prints a Markdown table from each size's cells, which are by the title of their row."""
    print(f"| {heading} |", " | ".join(f"{size:,}" for size in columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for row in next(iter(columns.values())):
        print(f"| {row} |", " | ".join(column[row] for column in columns.values()), "|")


def main(sizes: list[int]) -> None:
    """Prints a column for each number of sentences."""
    with TemporaryDirectory() as model:
        save_small_model(model)
        print_table("Sentences", {size: measure(model, size) for size in sizes})


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:] or SIZES])
