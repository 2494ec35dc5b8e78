"""The kinds of probe."""

from typing import TYPE_CHECKING

from pipeline.registry import Registry

if TYPE_CHECKING:
    from pipeline.probes.kind import Kind

PLAIN = "linear"
KINDS: Registry[type["Kind"]] = Registry(
    "pipeline.probes",
    {
        "linear": "linear:Linear",
        "mlp": "mlp:ResidualMlp",
        "exact_linear": "exact:ExactLinear",
        "mass_mean": "mass_mean:MassMean",
    },
)
