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
    """Trains a probe on each layer, and gives its test scores with 95% intervals.

    Args:
        features: (layers, examples, width), (examples, width) for one layer, or what
            `embed_tokens` gives. Probes that do not read tokens then read their mean.
        labels: A class or a number for each example. Numbers of shape (examples, columns) are one
            task, whose R² is the mean over the columns.
        split: train, dev or test for each example. Without it, few examples are tested in five
            folds, and many are split 70/10/20.
        mlp: Whether to train the MLP probe beside the linear one.
        kinds: Further kinds of probe, as under `probe.kinds`. token_mean, token_max and attention
            need tokens.
        seeds: The seeds of the probes that Adam trains, or their number.
        protocol: default, or paper for that of Zhou et al. 2024.
        controls: Whether to add a control task with permuted labels.
        regression: Whether the labels are numbers. By default, floats are numbers if they have
            fractions or over 20 values.
        training: Any of the keys under `probe.training`.
        device: Where the probes are trained.
        metrics: Further metrics to give as rows: auroc, macro_f1 or recall_at_fpr.
        groups: Examples that share a value stay together in splits, folds and the bootstrap.
        fpr: The rate of false positives for recall_at_fpr.
        positive: Of two classes, the one to catch.
        window: The number of tokens over which token_max averages.

    Returns:
        Rows of `probe, condition, layer, metric, value, ci_low, ci_high, chosen`. Unbalanced
        classes also get columns for AUROC or macro-F1. `attrs["best"]` is the score to quote: a
        dict of the linear probe's `value`, `ci_low`, `ci_high` and chosen `layers`.
        `attrs["metric"]` names its metric, and `attrs["folds"]` is the number of folds, or 0.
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
