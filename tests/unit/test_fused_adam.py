"""Adam's fused update, through torch's private kernel and through its public function."""

import pytest
import torch

from pipeline.analyses.probing.compute.solvers import fused


def make_weights():
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in ((2, 3, 17), (5,))]


@pytest.mark.parametrize("has_kernel", [True, False])
def test_both_routes_give_the_bits_of_torchs_optimiser(monkeypatch, has_kernel):
    monkeypatch.setattr(fused, "_has_kernel", lambda: has_kernel)
    ours = fused.FusedAdam(make_weights(), rate=0.01, penalty=0.1)
    expected = make_weights()
    theirs = torch.optim.Adam(expected, lr=0.01, weight_decay=0.1, fused=True)
    for _ in range(5):
        ours.step([weight.sin() for weight in ours.weights])
        for weight in expected:
            weight.grad = weight.sin()
        theirs.step()
    torch.testing.assert_close(ours.weights, expected, atol=0, rtol=0)


def test_a_kernel_that_is_gone_or_has_changed_is_noticed(monkeypatch):
    has_kernel = fused._has_kernel.__wrapped__
    assert has_kernel()
    monkeypatch.setattr(torch, "_fused_adam_", lambda only_argument: None)
    assert not has_kernel()
    monkeypatch.delattr(torch, "_fused_adam_")
    assert not has_kernel()
