"""A random 3B-parameter bfloat16 checkpoint through `dvc repro`, with each stage's peak memory."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from ruamel.yaml import YAML

from benchmarks.studies import new_study, run
from pipeline.corpora.sample.grammar import generate

# Llama 3.2 3B's.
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
# Stands for `python` in the stages that DVC runs, and notes each one's peak.
_METER = """#!{python}
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call([sys.executable, *sys.argv[1:]])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
with open("costs.txt", "a") as costs:
    print(sys.argv[2].rpartition(".")[2], time.perf_counter() - start, peak, file=costs)
sys.exit(status)
"""


def save_large_model(folder: Path) -> int:
    """Returns its bytes."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**SHAPE)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.save_pretrained(folder)
    return sum(file.stat().st_size for file in folder.glob("*.safetensors"))


def main() -> None:
    with TemporaryDirectory() as home, new_study(home) as study:
        size = save_large_model(Path(home))
        texts = [s.text for s in generate(1000, 0) if len(s.words) < 9][:SENTENCES]
        rows = (f"{'ab'[at % 2]}\t{text}\n" for at, text in enumerate(texts))
        (study / "texts.tsv").write_text("label\ttext\n" + "".join(rows))
        params = YAML().load(study / "params.yaml")
        params["models"]["only"].update(precision="bfloat16", template="chat", pooling="end")
        params["corpora"] = {"main": {"source": "texts.tsv"}}
        params["surprisal"] = {"words": {"model": "only", "source": "texts.tsv"}}
        params["probe"]["folds"], params["similarity"]["measures"] = 3, []
        YAML().dump(params, study / "params.yaml")
        (meter := study / "meter/python").parent.mkdir()
        meter.write_text(_METER.format(python=sys.executable))
        meter.chmod(0o755)
        run(study, "sh", "-c", 'PATH="$PWD/meter:$PATH" dvc repro')
        print(f"| Stage | Seconds | Peak GB | Of the checkpoint's {size / 1e9:.2f} GB |")
        print("|---|---|---|---|")
        for stage, seconds, peak in map(str.split, (study / "costs.txt").read_text().splitlines()):
            print(
                f"| {stage} | {float(seconds):.0f} |",
                f"{int(peak) / 1e9:.2f} | {int(peak) / size:.2f} |",
            )


if __name__ == "__main__":
    main()
