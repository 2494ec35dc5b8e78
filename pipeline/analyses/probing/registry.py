"""The kinds of probe that `probe.kinds` and `words.kinds` can name."""

from typing import Any

from pipeline.registry import Registry

# The probe that every task gets, and that the others are compared with.
PLAIN = "linear"
# Each entry is a subclass of `compute.kind.Kind`, which is not imported here as it needs torch.
KINDS: Registry[Any] = Registry(
    "pipeline.analyses.probing.compute",
    {
        "linear": "linear:Linear",
        "mlp": "mlp:ResidualMlp",
        "exact_linear": "exact:ExactLinear",
        "mass_mean": "mass_mean:MassMean",
        "token_mean": "tokens.kinds:TokenMean",
        "token_max": "tokens.kinds:TokenMax",
        "attention": "tokens.kinds:Attention",
    },
    subclass_of="kind:Kind",
    # The results use these for other probes, and for the comparison of models.
    reserved=("hidden_head", "mlp_hidden_head", "structural", "distance", "depth", "models"),
)
