"""What `import layerscope` gives, and what it loads."""

import subprocess
import sys

import pytest
import torch

import layerscope
from pipeline.analyses.probing.compute.data import Basis, Solution, affine
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.similarity.compute.layer import Measure, Undefined
from pipeline.analyses.usage.compute.eraser import Eraser
from pipeline.notebook.intervening import FittedIntervention
from tests.study import ROOT


def test_importing_it_loads_no_heavy_library():
    script = "import sys; from layerscope import *; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "layerscope" in modules
    assert not {"torch", "transformers", "sklearn", "scipy", "pydantic"} & set(modules)


@pytest.mark.parametrize("definition", [Kind, Solution, affine, Basis, Measure, Undefined])
def test_it_gives_what_a_users_probe_or_measure_is_written_with(definition):
    assert getattr(layerscope, definition.__name__) is definition


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="module 'layerscope' has no attribute 'Knid'"):
        _ = layerscope.Knid


def test_an_eraser_is_told_from_a_plain_function():
    """Taken for a plain function, it would run unchecked and would alter special tokens too."""
    eraser = Eraser(torch.zeros(4), torch.zeros(4, 1), torch.zeros(4, 1))
    assert isinstance(eraser, FittedIntervention)
    assert not isinstance(torch.nn.Linear(4, 4), FittedIntervention)
