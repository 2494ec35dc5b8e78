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

TEXTS = ["The dog sat.", "A cat that we saw ran off."]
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


def edit(folder, weights=None, **config):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | config))
    stored = load_file(folder / "model.safetensors") | (weights or {})
    kept = {name: values.contiguous() for name, values in stored.items() if values is not None}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})
    return folder


def fp8_weights(folder, scale_name, block):
    """The projections in FP8 with their scales, and the plain weights that those stand for."""
    quantised, plain = {}, {}
    for name, values in load_file(folder / "model.safetensors").items():
        if name.endswith("_proj.weight"):
            grid = (len(values) // block, values.shape[1] // block) if block else (1, 1)
            scales = (1 + torch.rand(grid)) / 400
            spread = torch.kron(
                scales, torch.ones(values.shape[0] // grid[0], values.shape[1] // grid[1])
            )
            quantised[name] = (values / spread).to(torch.float8_e4m3fn)
            quantised[name.replace("weight", scale_name)] = scales if block else scales[0]
            plain[name] = quantised[name].float() * spread
    return quantised, plain


def mxfp4_weights(folder):
    """Each 32 inputs share a power of two, and each byte holds two values, the first one low."""
    quantised, plain = {}, {}
    for name, values in load_file(folder / "model.safetensors").items():
        if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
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
    packed, plain = (save(family, tmp_path / name, hidden_size=32) for name in "ab")
    if method == "mxfp4":
        quantised, exact = mxfp4_weights(packed)
    elif method == "fp8":
        quantised, exact = fp8_weights(packed, "weight_scale_inv", block=8)
    else:
        quantised, exact = fp8_weights(packed, "weight_scale", block=None)
    edit(packed, quantised, quantization_config=CONFIGS[method])
    edit(plain, exact)
    # As on a machine where transformers would rather run a kernel.
    for name in ("kernels", "triton"):
        check = f"transformers.quantizers.quantizer_mxfp4.is_{name}_available"
        monkeypatch.setattr(check, lambda *_: True)
    monkeypatch.setattr(hub_kernels, "get_kernel", lambda *_, **__: pytest.fail("asked the hub"))

    assert relative_error(api.embed(packed, TEXTS), api.embed(plain, TEXTS)) < 1e-4
    found, expected = (api.surprisal(folder, TEXTS)["surprisal"] for folder in (packed, plain))
    assert list(found) == pytest.approx(list(expected), rel=1e-4)
    assert "USE_HUB_KERNELS" not in os.environ
    monkeypatch.setattr(inspecting, "HELD_PARAMETERS", 0)
    cards = [inspecting.inspected(Checkpoint(str(folder))) for folder in (packed, plain)]
    assert cards[0] == cards[1], "a large one is dequantised too, though it is read from disk"


@pytest.mark.parametrize("config", [None, {"quant_method": "fp8", "activation_scheme": "static"}])
@pytest.mark.parametrize("call", [api.embed, api.surprisal])
def test_scales_that_would_be_left_unused_are_refused(tmp_path, config, call):
    folder = save("llama", tmp_path)
    edit(folder, fp8_weights(folder, "weight_scale", block=None)[0], quantization_config=config)
    with pytest.raises(api.InputError, match=r"leave unused.*weight_scale.*quantised"):
        call(folder, TEXTS)


def test_blocks_that_do_not_divide_a_matrix_are_refused(tmp_path):
    folder = save("llama", tmp_path, intermediate_size=12)
    edit(folder, quantization_config=CONFIGS["fp8"])
    with pytest.raises(api.InputError, match=r"do not divide its layers\.0\.mlp"):
        api.embed(folder, TEXTS)


@pytest.mark.parametrize("method", ["gptq", "bitsandbytes", "modelopt"])
def test_another_quantisation_is_refused_by_name(tmp_path, method):
    folder = edit(save("llama", tmp_path), quantization_config={"quant_method": method})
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
    folder = edit(save(family, tmp_path), {key: torch.ones(16)})
    if is_refused:
        with pytest.raises(api.InputError, match=f"leave unused.*{key.split('.', 2)[2]}"):
            api.embed(folder, TEXTS)
    else:
        assert api.embed(folder, TEXTS).shape == (4, 2, 16)


def test_the_warning_of_mistrals_regex_reaches_the_caller_and_the_report(here):
    folder = save("mistral", here / "model", vocab_size=100_100)
    file = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = file["model"]["vocab"]
    vocabulary |= {f"filler{n}": n for n in range(len(vocabulary), 100_100)}
    (folder / "tokenizer.json").write_text(json.dumps(file))
    edit(folder, transformers_version="4.50.0")
    verbosity = transformers.logging.get_verbosity()
    for call in (api.embed, api.surprisal):
        with pytest.warns(UserWarning, match="incorrect regex pattern.*tokenizer_config.json"):
            call(folder, TEXTS)
    assert transformers.logging.get_verbosity() == verbosity

    texts = [f"The dog saw {n} birds." for n in range(60)]
    corpus = {"source": table_file("a.csv", text=texts, label=["a", "b"] * 30)}
    study = run_study({"models": {"m": {"source": str(folder)}}, "corpora": {"a": corpus}})
    (message,) = [text for text in study.table("warnings")["message"] if "regex" in text]
    assert str(here) not in message

    settings = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(
        json.dumps(settings | {"fix_mistral_regex": True})
    )
    assert inspecting.inspected(Checkpoint(str(folder))).warnings == [], "the advice works"


class Refusing(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_error(403)

    def log_message(self, *_):
        pass


def test_a_proxy_that_refuses_is_named(tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{proxy.server_port}"
        environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        environment |= {"HTTPS_PROXY": f"http://{address}", "HF_ENDPOINT": f"https://{address}"}
        environment |= {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        data = table_file(tmp_path / "a.csv", text=TEXTS, label=["a", "b"])
        command = ["init", tmp_path / "study", "--data", data, "--model", "some/model"]
        done = subprocess.run(
            [sys.executable, "-m", "pipeline.cli", *command],
            env=environment,
            capture_output=True,
            text=True,
        )
        proxy.shutdown()
    assert "the proxy answered 403" in done.stderr
    assert "Traceback" not in done.stderr
