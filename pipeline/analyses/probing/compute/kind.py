"""What a kind of probe has to provide, and which kinds a run's settings ask for."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from pipeline.analyses.probing.compute.data import (
    Basis,
    Features,
    Solution,
    Targets,
    Weights,
    affine_outputs,
)
from pipeline.analyses.probing.registry import KINDS, PLAIN
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import EXACT, ProbeInfo
from pipeline.errors import InputError
from pipeline.registry import is_user_name, short_name

# These settings choose which fits there are, or reach a fit only through its data.
_SETTINGS_OUTSIDE_A_FIT = {
    "tasks",
    "profile",
    "mlp",
    "kinds",
    "metric",
    "fpr",
    "window",
    "beyond_layer",
    "keep",
    "folds",
    "baselines",
    "controls",
    "code_length",
    "clustering",
    "cluster_layer",
}


class Kind(ABC):
    """A kind of probe. Subclass it, and name the subclass in params as `module:attribute`.

    A kind sees train and dev alone. Testing, controls, folds, statistics and saving are done for
    it. A linear kind defines `describe` and `fit`, and any other kind also `outputs`. The
    attributes below may be set in the body of the class.

    Example:
        class ClassMeans(Kind):
            regresses = False

            def describe(self):
                return "The class means probe takes the product with each class's mean."

            def fit(self, features, targets):
                members = torch.nn.functional.one_hot(targets.train, targets.classes).float()
                means = members.T @ features.train / members.sum(0).clamp_min(1)[:, None]
                return Solution(affine(means, torch.zeros_like(means[..., 0])))

    Attributes:
        title: What the report calls it, after "the". By default `ClassMeans` is the "class means
            probe".
        regresses: Whether it takes numeric labels. If not, such tasks go without it.
        takes_joint_labels: Whether it also takes labels of several numbers, as (rows, columns),
            and gives an output for each column. If not, such tasks go without it.
        compared_with: The kind that the paired tests compare it with, as params would name it.
        basis: The coordinates of the features that `fit` and `outputs` are given.
        uses_seeds: Whether `fit` draws random numbers. It must then fit one probe for each of
            `self.seeds`, which may be fewer than the settings hold.
        extends_plain: Whether `fit` is given the linear probe's weights, as `features.plain`.
    """

    title: str = ""
    regresses: bool = True
    takes_joint_labels: bool = False
    compared_with: str = PLAIN
    basis: Basis = Basis.PROTOCOL
    uses_seeds: bool = False
    extends_plain: bool = False
    reads_tokens: bool = False

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        self.key = key
        """How params name it."""
        self.name = short_name(key)
        """What the `probe` column of every table calls it."""
        self.settings = settings
        self.is_plain = key == PLAIN
        self.title = self.title or f"{self.name.replace('_', ' ')} probe"
        self.seeds: Sequence[int | None] = settings.seeds if self.uses_seeds else [None]
        """One for each fit of a layer. It is None where no seed could change the result."""

    def takes_values(self, columns: Sequence[str]) -> bool:
        """Tell whether it can regress a label. Only a joint label has `columns`."""
        return self.regresses and (self.takes_joint_labels or not columns)

    @abstractmethod
    def describe(self) -> str:
        """Return its sentences for the report's methods."""

    @abstractmethod
    def fit(self, features: Features, targets: Targets) -> Solution:
        """Fit an independent probe to each layer.

        Args:
            features: `features.train` and `features.dev`, each as (layers, rows, width).
            targets: `targets.train` and `targets.dev`, each as (rows,), and `targets.classes`.
        """

    def outputs(self, weights: Weights, x: Tensor) -> Tensor:
        """Apply fitted probes. This default reads the weights that `affine` makes.

        Args:
            weights: Those of the `Solution`, perhaps for only some of its layers.
            x: Features, as (layers, rows, width).

        Returns:
            Logits, or standardised values, as (layers, seeds, rows, `targets.outputs`).
        """
        return affine_outputs(weights, x)

    @property
    def has_default_outputs(self) -> bool:
        """Whether its saved probes can predict without its code."""
        return type(self).outputs is Kind.outputs

    def decided_by(self) -> object:
        """Return the settings that can change one seed's fit, which is reused while they stay."""
        excluded = set(_SETTINGS_OUTSIDE_A_FIT)
        if None not in self.seeds:
            # The fit's own seed is in its cache key, and the others do not matter to it.
            excluded.add("seeds")
        return self.settings.resolved().model_dump(exclude=excluded)

    def layers_at_once(self, features: Features, targets: Targets) -> int:
        """Return how many layers one call of `fit` should take at most."""
        return len(features.train)

    def info(self) -> ProbeInfo:
        """Return all that scoring and the report know of this kind."""
        rival = make_kind(self.compared_with, self.settings)
        return ProbeInfo(
            name=self.name,
            kind=short_name(self.key),
            title=self.title,
            compared_with=None if self.is_plain else rival.name,
            description=self.describe(),
        )


def make_kind(key: str, settings: ProbeSettings) -> Kind:
    """Make the kind that params name by `key`. This imports the module of a user's kind."""
    kind_class = KINDS[key]
    if inspect.isabstract(kind_class):
        missing = " and ".join(f"`{name}`" for name in sorted(kind_class.__abstractmethods__))
        raise InputError(f"{key} must define {missing}.")
    kind: Kind = kind_class(key, settings)
    if is_user_name(key):
        _check_options(kind)
    return kind


def _check_options(kind: Kind) -> None:
    """Refuse a user's kind whose attributes cannot work together."""
    try:
        KINDS.known(kind.compared_with)
    except InputError as error:
        raise InputError(f"{kind.key}: `compared_with`: {error}") from None
    if not isinstance(kind.basis, Basis):
        raise InputError(f"{kind.key}: `basis` must be a layerscope.Basis, not {kind.basis!r}.")
    if kind.basis is Basis.PRINCIPAL and not kind.has_default_outputs:
        raise InputError(f"{kind.key} defines `outputs`, and Basis.PRINCIPAL is for linear probes.")
    if kind.extends_plain and not kind.settings.exact:
        raise InputError(
            f"{kind.key} extends the exact linear probe, which needs the default `probe.protocol` "
            "and no `head_width`."
        )


def chosen_kinds(settings: ProbeSettings) -> list[Kind]:
    """List the kinds that were asked for, and those that they are compared with.

    The plain probe comes first, then the other built-in kinds, then the user's by name.
    """
    keys = {PLAIN, *settings.kinds}
    if settings.mlp:
        keys.add("mlp")
    if settings.protocol == "paper":
        # That protocol can leave the plain probe far from its optimum, so the optimum is shown too.
        keys.add(EXACT)
    elif settings.exact:
        keys.discard(EXACT)

    kinds: dict[str, Kind] = {}
    waiting = sorted(keys)
    while waiting:
        key = waiting.pop()
        if key not in kinds:
            kinds[key] = make_kind(key, settings)
            waiting.append(kinds[key].compared_with)

    built_in = [key for key in KINDS if key in kinds and key != PLAIN]
    user_keys = sorted(filter(is_user_name, kinds), key=short_name)
    ordered = KINDS.distinct((PLAIN, *built_in, *user_keys))
    return [kinds[key] for key in ordered]
