"""`layerscope doctor` passes a sound machine, and fails one that computes wrongly."""

import pytest
import torch
from typer.testing import CliRunner

from benchmarks.cuda_stand_in import as_if_cuda
from pipeline.cli import app
from pipeline.doctor import checks, examination, speed
from pipeline.doctor.random_models import SMALL_DECODER, SMALL_ENCODER
from pipeline.models import pack_attention


def doctor(*flags):
    """Run the command on the CPU."""
    return CliRunner().invoke(app, ["doctor", "--device", "cpu", *flags])


@pytest.mark.slow
def test_every_path_passes_on_the_cpu_and_is_timed(here, monkeypatch):
    monkeypatch.setattr(speed, "BERT_BASE", SMALL_ENCODER)
    monkeypatch.setattr(speed, "DECODER_8B", SMALL_DECODER)
    monkeypatch.setattr(speed, "_SECONDS_OF_PRODUCTS", 0.01)
    result = doctor()
    assert result.exit_code == 0, result.output
    assert result.output.count("  ok  ") == len(checks.CHECKS) + 4
    assert result.output.count("tokens/s") == 3
    assert not list(here.iterdir())


def test_a_wrong_answer_a_fallback_and_a_crash_each_fail(here, monkeypatch):
    def crash(setting):
        raise RuntimeError("CUDA error: no kernel image")

    wrong = checks.Check("wrong", lambda setting: torch.ones(3) + setting.runtime.fast_paths, 0.1)
    some_checks = [wrong, checks.CHECKS[2], checks.Check("crash", crash, 0.1)]
    monkeypatch.setattr(examination, "CHECKS", some_checks)
    unmasked = pack_attention._Group(slice(None), torch.arange(2), torch.ones(1, 1, 1, 1))
    monkeypatch.setattr(pack_attention, "_Group", lambda part, *_: unmasked._replace(queries=part))
    result = doctor("--no-speed", "--no-study")
    assert result.exit_code == 1
    for finding in ("error 1.0e+00", "runs plainly", "no kernel image", "3 checks failed"):
        assert finding in result.output


def test_the_checks_of_vectors_and_a_timing_pass_on_the_path_for_cuda(here, monkeypatch):
    monkeypatch.setattr(examination, "CHECKS", checks.CHECKS[:7])
    monkeypatch.setattr(speed, "BERT_BASE", SMALL_ENCODER)
    monkeypatch.setattr(speed, "DECODER_8B", SMALL_DECODER)
    monkeypatch.setattr(speed, "product_rate", lambda *_: 1e8)
    with as_if_cuda():
        result = doctor("--no-study")
    assert result.exit_code == 0, result.output
    assert "BERT-base, TF32" in result.output
    assert result.output.count("× transformers in sorted batches") == 3
