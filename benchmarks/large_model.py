"""A random 3B-parameter bfloat16 checkpoint through `dvc repro`, with each stage's peak memory."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from ruamel.yaml import YAML

from benchmarks.studies import new_study, run
from pipeline.corpora.sample.grammar import generate

# This is the shape of Llama 3.2 3B.
SHAPE = {
    "vocab_size": 128_256,
    "hidden_size": 3072,
    "intermediate_size": 8192,
    "num_hidden_layers": 28,
    "num_attention_heads": 24,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}
SENTENCES = 60
# This script stands for `python` in DVC's stages, and notes each one's time and peak memory.
_METER = """#!{python}
import os, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call([sys.executable, *sys.argv[1:]])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
with open("costs.txt", "a") as costs:
    stage = os.environ["DVC_STAGE"].partition("@")[0]
    print(stage, time.perf_counter() - start, peak, file=costs)
sys.exit(status)
"""


def save_large_model(folder: Path) -> int:
    """Saves a model with random weights, and returns their size in bytes."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**SHAPE)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.save_pretrained(folder)
    return sum(file.stat().st_size for file in folder.glob("*.safetensors"))


def _set_up(study: Path) -> None:
    """Has the study embed a few short sentences in the chat template, and score them."""
    texts = [sentence.text for sentence in generate(1000, 0) if len(sentence.words) < 9]
    lines = ["label\ttext\n"]
    for number, text in enumerate(texts[:SENTENCES]):
        lines.append(f"{'ab'[number % 2]}\t{text}\n")
    (study / "texts.tsv").write_text("".join(lines))
    params = YAML().load(study / "params.yaml")
    params["models"]["only"].update(precision="bfloat16", template="chat", pooling="end")
    params["corpora"] = {"main": {"source": "texts.tsv"}}
    params["surprisal"] = {"words": {"model": "only", "source": "texts.tsv"}}
    params["probe"]["folds"] = 3
    params["similarity"]["measures"] = []
    YAML().dump(params, study / "params.yaml")


def _run_with_meter(study: Path) -> list[str]:
    """Runs the study, and gives a line for each stage with its name, seconds and peak bytes."""
    meter = study / "meter/python"
    meter.parent.mkdir()
    meter.write_text(_METER.format(python=sys.executable))
    meter.chmod(0o755)
    run(study, "sh", "-c", 'PATH="$PWD/meter:$PATH" dvc repro')
    return (study / "costs.txt").read_text().splitlines()


def main() -> None:
    """Prints each stage's cost, as a Markdown table."""
    with TemporaryDirectory() as home, new_study(home) as study:
        size = save_large_model(Path(home))
        _set_up(study)
        costs = _run_with_meter(study)
    print(f"| Stage | Seconds | Peak GB | Of the checkpoint's {size / 1e9:.2f} GB |")
    print("|---|---|---|---|")
    for line in costs:
        stage, seconds, peak = line.split()
        memory = f"{int(peak) / 1e9:.2f} | {int(peak) / size:.2f}"
        print(f"| {stage} | {float(seconds):.0f} | {memory} |")


if __name__ == "__main__":
    main()
