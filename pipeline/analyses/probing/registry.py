"""The kinds of probe."""

from typing import TYPE_CHECKING

from pipeline.registry import Registry

if TYPE_CHECKING:
    from pipeline.analyses.probing.compute.kind import Kind

PLAIN = "linear"
KINDS: Registry[type["Kind"]] = Registry(
    "pipeline.analyses.probing.compute",
    {
        "linear": "linear:Linear",
        "mlp": "mlp:ResidualMlp",
        "exact_linear": "exact:ExactLinear",
        "mass_mean": "mass_mean:MassMean",
    },
)
