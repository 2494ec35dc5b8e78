"""A checkpoint gives the model that was saved, or is refused: quantised ones, and odd weights."""

import http.server
import json
import os
import subprocess
import sys
import threading

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from pipeline import api
from pipeline.models import inspecting
from pipeline.models.loading import Checkpoint
from tests.architectures import save
from tests.in_process import run_study, table_file
from tests.oracles import relative_error
from tests.study import PROBES_ALONE

TEXTS = ["The dog sat.", "A cat that we saw ran off."]
# The value of each four-bit code.
FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
FP8_PER_TENSOR = {"num_bits": 8, "type": "float", "strategy": "tensor", "symmetric": True}
CONFIGS = {
    "fp8": {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [8, 8]},
    "mxfp4": {"quant_method": "mxfp4"},
    "compressed-tensors": {
        "quant_method": "compressed-tensors",
        "format": "float-quantized",
        "quantization_status": "compressed",
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": FP8_PER_TENSOR}},
        "ignore": ["lm_head"],
    },
}


def edit_checkpoint(folder, weights=None, **config):
    """Sets keys of a checkpoint's config, and its weights. A weight that is None is removed."""
    config_file = folder / "config.json"
    config_file.write_text(json.dumps(json.loads(config_file.read_text()) | config))
    merged = load_file(folder / "model.safetensors") | (weights or {})
    tensors = {name: values.contiguous() for name, values in merged.items() if values is not None}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def fp8_weights(folder, scale_name, block):
    """Quantises the projections to FP8, with a random scale for each block or for each matrix.

    Returns:
        The quantised weights with their scales, and the plain weights that those stand for.
    """
    quantised = {}
    plain = {}
    for name, values in load_file(folder / "model.safetensors").items():
        if not name.endswith("_proj.weight"):
            continue
        rows, columns = values.shape
        grid = (rows // block, columns // block) if block else (1, 1)
        scales = (1 + torch.rand(grid)) / 400
        scale_of_each_weight = torch.kron(scales, torch.ones(rows // grid[0], columns // grid[1]))
        quantised[name] = (values / scale_of_each_weight).to(torch.float8_e4m3fn)
        quantised[name.replace("weight", scale_name)] = scales if block else scales[0]
        plain[name] = quantised[name].float() * scale_of_each_weight
    return quantised, plain


def mxfp4_weights(folder):
    """Draws the experts' weights in MXFP4, and returns them as `fp8_weights` does.

    Each 32 inputs share a power of two. Each byte holds two values, the first in its low bits.
    """
    quantised = {}
    plain = {}
    for name, values in load_file(folder / "model.safetensors").items():
        if not name.endswith(("experts.gate_up_proj", "experts.down_proj")):
            continue
        experts, inputs, outputs = values.shape
        codes = torch.randint(16, (experts, outputs, inputs // 32, 32))
        powers = torch.randint(-5, -3, codes.shape[:-1])
        quantised[name] = None
        quantised[f"{name}_blocks"] = (codes[..., ::2] + 16 * codes[..., 1::2]).byte()
        quantised[f"{name}_scales"] = (powers + 127).byte()
        plain[name] = (FP4[codes] * 2.0 ** powers[..., None]).flatten(2).transpose(1, 2)
    return quantised, plain


@pytest.mark.parametrize("method", CONFIGS)
def test_a_quantised_checkpoint_is_dequantised_without_a_kernel(method, tmp_path, monkeypatch):
    from transformers.integrations import hub_kernels

    family = "gpt_oss" if method == "mxfp4" else "llama"
    packed = save(family, tmp_path / "packed", hidden_size=32)
    plain = save(family, tmp_path / "plain", hidden_size=32)
    if method == "mxfp4":
        quantised, exact = mxfp4_weights(packed)
    elif method == "fp8":
        quantised, exact = fp8_weights(packed, "weight_scale_inv", block=8)
    else:
        quantised, exact = fp8_weights(packed, "weight_scale", block=None)
    edit_checkpoint(packed, quantised, quantization_config=CONFIGS[method])
    edit_checkpoint(plain, exact)
    # As on a machine where transformers would rather run a kernel.
    for name in ("kernels", "triton"):
        check = f"transformers.quantizers.quantizer_mxfp4.is_{name}_available"
        monkeypatch.setattr(check, lambda *_: True)
    monkeypatch.setattr(hub_kernels, "get_kernel", lambda *_, **__: pytest.fail("asked the hub"))

    assert relative_error(api.embed(packed, TEXTS), api.embed(plain, TEXTS)) < 1e-4
    actual = api.surprisal(packed, TEXTS)["surprisal"]
    expected = api.surprisal(plain, TEXTS)["surprisal"]
    assert list(actual) == pytest.approx(list(expected), rel=1e-4)
    assert "USE_HUB_KERNELS" not in os.environ
    monkeypatch.setattr(inspecting, "MAX_PARAMETERS_IN_MEMORY", 0)
    cards = [inspecting.inspect_checkpoint(Checkpoint(str(folder))) for folder in (packed, plain)]
    assert cards[0] == cards[1], "a large one is dequantised too, though it is read from disk"


@pytest.mark.parametrize("config", [None, {"quant_method": "fp8", "activation_scheme": "static"}])
@pytest.mark.parametrize("call", [api.embed, api.surprisal])
def test_scales_that_would_be_left_unused_are_refused(tmp_path, config, call):
    folder = save("llama", tmp_path)
    quantised, _ = fp8_weights(folder, "weight_scale", block=None)
    edit_checkpoint(folder, quantised, quantization_config=config)
    with pytest.raises(api.InputError, match=r"leave unused.*weight_scale.*quantised"):
        call(folder, TEXTS)


def test_blocks_that_do_not_divide_a_matrix_are_refused(tmp_path):
    folder = save("llama", tmp_path, intermediate_size=12)
    edit_checkpoint(folder, quantization_config=CONFIGS["fp8"])
    with pytest.raises(api.InputError, match=r"do not divide its layers\.0\.mlp"):
        api.embed(folder, TEXTS)


@pytest.mark.parametrize("method", ["gptq", "bitsandbytes", "modelopt"])
def test_another_quantisation_is_refused_by_name(tmp_path, method):
    folder = edit_checkpoint(save("llama", tmp_path), quantization_config={"quant_method": method})
    with pytest.raises(api.InputError, match=f"quantised with {method}"):
        api.embed(folder, TEXTS)


@pytest.mark.parametrize(
    ("family", "key", "is_refused"),
    [
        ("llama", "model.layers.1.self_attn.q_proj.bias", True),
        ("llama", "model.layers.0.self_attn.q_norm.weight", True),
        ("llama", "model.layers.0.mlp.up_proj.lora_A.default.weight", True),
        ("llama", "model.embed_tokens.weight_scale", True),
        ("bert", "bert.encoder.layer.2.output.adapters.down.weight", True),
        ("gemma3", "model.language_model.layers.0.mlp.extra.weight", True),
        ("llama", "score.weight", False),
        ("llama", "model.layers.3.eh_proj.weight", False),
        ("gpt2", "transformer.h.0.attn.masked_bias", False),
        ("gpt_neox", "gpt_neox.layers.0.attention.bias", False),
        ("gpt_neox", "gpt_neox.layers.0.attention.rotary_emb.inv_freq", False),
        ("bart", "model.decoder.layers.0.extra.weight", False),
    ],
)
def test_an_unused_weight_is_refused_only_in_a_part_that_runs(tmp_path, family, key, is_refused):
    folder = edit_checkpoint(save(family, tmp_path), {key: torch.ones(16)})
    if is_refused:
        with pytest.raises(api.InputError, match=f"leave unused.*{key.split('.', 2)[2]}"):
            api.embed(folder, TEXTS)
    else:
        assert api.embed(folder, TEXTS).shape == (4, 2, 16)


def test_the_warning_of_mistrals_regex_reaches_the_caller_and_the_report(here):
    # transformers looks for the faulty pattern only in a vocabulary of over 100,000 tokens.
    folder = save("mistral", here / "model", vocab_size=100_100)
    file = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = file["model"]["vocab"]
    vocabulary |= {f"filler{n}": n for n in range(len(vocabulary), 100_100)}
    (folder / "tokenizer.json").write_text(json.dumps(file))
    edit_checkpoint(folder, transformers_version="4.50.0")
    verbosity = transformers.logging.get_verbosity()
    for call in (api.embed, api.surprisal):
        with pytest.warns(UserWarning, match="incorrect regex pattern.*tokenizer_config.json"):
            call(folder, TEXTS)
    assert transformers.logging.get_verbosity() == verbosity

    texts = [f"The dog saw {n} birds." for n in range(60)]
    corpus = {"source": table_file("a.csv", text=texts, label=["a", "b"] * 30)}
    study = run_study(
        PROBES_ALONE | {"models": {"m": {"source": str(folder)}}, "corpora": {"a": corpus}}
    )
    (message,) = [text for text in study.table("warnings")["message"] if "regex" in text]
    assert str(here) not in message

    config_file = folder / "tokenizer_config.json"
    config = json.loads(config_file.read_text())
    config_file.write_text(json.dumps(config | {"fix_mistral_regex": True}))
    assert inspecting.inspect_checkpoint(Checkpoint(str(folder))).warnings == [], "the advice works"


class RefusingProxy(http.server.BaseHTTPRequestHandler):
    """A proxy that refuses every connection, and logs nothing."""

    def do_CONNECT(self):
        self.send_error(403)

    def log_message(self, *_):
        pass


def test_a_proxy_that_refuses_is_named(tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), RefusingProxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{proxy.server_port}"
        environment = {
            name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")
        }
        environment |= {"HTTPS_PROXY": f"http://{address}", "HF_ENDPOINT": f"https://{address}"}
        environment |= {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        data = table_file(tmp_path / "a.csv", text=TEXTS, label=["a", "b"])
        command = ["init", tmp_path / "study", "--data", data, "--model", "some/model"]
        process = subprocess.run(
            [sys.executable, "-m", "pipeline.cli", *command],
            env=environment,
            capture_output=True,
            text=True,
        )
        proxy.shutdown()
    assert "the proxy answered 403" in process.stderr
    assert "Traceback" not in process.stderr
