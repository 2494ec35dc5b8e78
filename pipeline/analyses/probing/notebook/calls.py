"""The public calls that score, fit and load probes.

Each imports its work when it is called, so that `import layerscope` loads no torch.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import ArrayLike

from pipeline.notebook.calls import PathArgument

if TYPE_CHECKING:
    from pipeline.analyses.probing.compute.fitted import Probe
    from pipeline.vectors.token_vectors import TokenVectors


def probe(
    features: "ArrayLike | TokenVectors",
    labels: ArrayLike,
    split: ArrayLike | None = None,
    *,
    mlp: bool = False,
    kinds: str | Sequence[str] = (),
    seeds: int | Sequence[int] = 3,
    protocol: str = "default",
    controls: bool = False,
    regression: bool | None = None,
    training: dict[str, Any] | None = None,
    device: str = "auto",
    metrics: str | Sequence[str] | None = None,
    groups: ArrayLike | None = None,
    fpr: float = 0.01,
    positive: object = None,
    window: int = 1,
) -> pd.DataFrame:
    """Test scores by layer, with 95% intervals. The column `chosen` marks the chosen layer.

    `features` is (layers, examples, width), or (examples, width) for one layer. `split` names
    each example's split. Without it, few examples are tested in 5 folds, and many are split
    70/10/20. Labels with fractions are regressed, unless `regression` says otherwise.
    Numeric labels of shape (examples, columns) are one task, whose R² is the mean over columns.
    Unbalanced classes get columns for AUROC. `metrics` adds rows for it or macro_f1.
    Examples that share a value of `groups` stay together in splits, folds and the bootstrap.

    `kinds` adds kinds of probe, as `probe.kinds` does. token_mean, token_max and attention need
    what `embed_tokens` gives, of which the other kinds read the mean. token_max averages `window`
    tokens first. The metric recall_at_fpr is the share of the `positive` class that is caught at
    the rate of false positives `fpr`.
    """
    from pipeline.analyses.probing.notebook.probing import probe_frame
    from pipeline.notebook.examples import ExampleArguments

    options: dict[str, object] = {
        "mlp": mlp,
        "kinds": kinds,
        "fpr": fpr,
        "window": window,
        "seeds": seeds,
        "protocol": protocol,
        "controls": controls,
        "training": training or {},
    }
    examples = ExampleArguments(labels, split, groups, regression)
    return probe_frame(features, examples, options, metrics, device, positive)


def fit_probe(
    features: "ArrayLike | TokenVectors",
    labels: ArrayLike,
    split: ArrayLike | None = None,
    kind: str = "linear",
    *,
    seeds: int | Sequence[int] = 3,
    protocol: str = "default",
    regression: bool | None = None,
    training: dict[str, Any] | None = None,
    device: str = "auto",
    groups: ArrayLike | None = None,
    fpr: float = 0.01,
    positive: object = None,
    window: int = 1,
) -> "Probe":
    """A probe for each layer, fitted and tuned on train and dev. Test rows are not used.

    `kind` is linear, mlp, mass_mean, token_mean, token_max, attention, or your own as
    `module:attribute`. The other arguments are those of `probe`.
    """
    from pipeline.analyses.probing.notebook.fitting import fit_probe_to_arrays
    from pipeline.notebook.examples import ExampleArguments

    options: dict[str, object] = {"seeds": seeds, "protocol": protocol, "training": training or {}}
    options |= {"fpr": fpr, "window": window}
    examples = ExampleArguments(labels, split, groups, regression)
    return fit_probe_to_arrays(features, examples, kind, options, device, positive)


def load_probe(path: PathArgument) -> "Probe":
    """From a file that a probe's `save`, or a study, wrote."""
    from pipeline.analyses.probing.compute.fitted import Probe
    from pipeline.notebook.arguments import as_path

    return Probe.load(as_path(path))
