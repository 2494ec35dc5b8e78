"""A direction in a model's states: a value that is fitted, saved, added and ablated.

Its file is a safetensors file with one tensor. The metadata holds a `DirectionHeader` as JSON.
"""

import os
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from torch import Tensor

from pipeline.errors import InputError
from pipeline.models.hooks import AnswerHook, AnyHook
from pipeline.models.site_checks import parse_site, require_width
from pipeline.models.site_kinds import RESIDUAL
from pipeline.models.sites import Site
from pipeline.store.folder import replace_file
from pipeline.store.manifest import Record
from pipeline.vectors.stored import Origin, View

if TYPE_CHECKING:
    from pipeline.models.language_model import LanguageModel

_METADATA_KEY = "layerscope_direction"
_BLOCK_PARTS = ("attention", "mlp")


class DirectionHeader(Record):
    """Where a direction came from."""

    version: Literal[1] = 1
    method: Literal["means", "probe"]
    toward: str
    """The class to which it points."""
    examples: int
    origin: Origin | None = None
    layer: int | None = None


def class_difference(
    vectors: NDArray, is_toward: NDArray, along: NDArray | None = None
) -> NDArray[np.float64]:
    """Return the mean of one class less that of the other rows, as (width,).

    Args:
        vectors: As (examples, width).
        is_toward: Marks the examples of the class.
        along: A probe's weights. The difference is then projected on them, which keeps their
            direction and gives it the length by which the classes lie apart there.
    """
    toward_mean = vectors[is_toward].mean(0, dtype=np.float64)
    difference: NDArray[np.float64] = toward_mean - vectors[~is_toward].mean(0, dtype=np.float64)
    if along is not None and along.any():
        difference = along * (difference @ along) / (along @ along)
    elif along is not None:
        raise InputError("The probe's weights are all zero, so it has no direction.")
    if not difference.any():
        raise InputError("The classes have the same mean, so there is no direction between them.")
    return difference


@dataclass(frozen=True, repr=False, eq=False)
class Direction:
    """A `vector` of the shape (width,), in the model's own units and at its own length."""

    vector: NDArray[np.float64]
    header: DirectionHeader

    def __repr__(self) -> str:
        toward = self.header.toward
        return f"Direction(toward={toward!r}, layer={self.layer}, length={self.length:.3g})"

    @property
    def length(self) -> float:
        """How far apart the means of the classes lie along it."""
        return float(np.linalg.norm(self.vector))

    @property
    def origin(self) -> Origin | None:
        """What made the vectors that it was fitted on, if that is known."""
        return self.header.origin

    @property
    def layer(self) -> int | None:
        """Their layer, if that is known."""
        return self.header.layer

    def add(self, strength: float = 1, layers: Any = None, tokens: str = "all") -> "Addition":
        """Return the intervention that adds `strength` times the vector.

        Args:
            strength: At 1, the mean of one class is moved to that of the other.
            layers: One or several. By default it is the layer that the direction was fitted at.
            tokens: `all`, or `generated` to leave the prompt as it is.
        """
        if isinstance(strength, bool) or not (isinstance(strength, Real) and np.isfinite(strength)):
            raise InputError(f"strength must be a finite number, and is {strength!r}.")
        if tokens not in ("all", "generated"):
            raise InputError(f"tokens must be all or generated, and is {tokens!r}.")
        named_layers = () if layers is None else tuple(np.ravel(layers).tolist())
        step = torch.from_numpy(float(strength) * self.vector).float()
        return Addition(self, step, named_layers, tokens == "generated")

    def ablate(self) -> "Ablation":
        """Return the intervention that keeps the direction out of the whole residual stream."""
        return Ablation(self, torch.from_numpy(self.vector / self.length).float())

    def require_fit(self, model: "LanguageModel", sites: list[Site]) -> None:
        """Refuse another model than its own, and sites of another width."""
        running = Origin.from_card(model.card, "word", View(RESIDUAL, "mean"), added_bos=False)
        difference = self.origin.model_difference(running) if self.origin else None
        if difference:
            raise InputError(f"The direction was fitted on another model: {difference}.")
        for site in sites:
            require_width("direction", len(self.vector), site, model)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file. It replaces no file but an empty one or another direction."""
        file = Path(path)
        if file.exists() and (file.is_dir() or file.stat().st_size):
            try:
                self.load(file)
            except InputError:
                raise InputError(f"{path} exists and is no direction. Name another file.") from None
        metadata = {_METADATA_KEY: self.header.model_dump_json()}
        replace_file(file, save({"vector": np.ascontiguousarray(self.vector)}, metadata))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote."""
        if not Path(path).is_file():
            raise InputError(f"{path}: no such file.")
        try:
            with safe_open(path, "np") as file:
                header = DirectionHeader.model_validate_json((file.metadata() or {})[_METADATA_KEY])
                return cls(file.get_tensor("vector"), header)
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"{path} is not a direction that this Layerscope can read.") from error


@dataclass(frozen=True, eq=False)
class Addition:
    """Maps states h (..., width) to h + `step`."""

    direction: Direction
    step: Tensor
    layers: tuple[int, ...]
    only_generated: bool

    def __call__(self, states: Tensor) -> Tensor:
        return states + self.step.to(states.device)

    def hooks(self, model: "LanguageModel", site: Site | None = None) -> dict[Site, AnyHook]:
        """Check the model, and return the hooks at one site, or else at its own layers."""
        direction = self.direction
        if site and self.layers:
            raise InputError("Name the layers in `add` or as the key, and not in both.")
        layers = self.layers or (direction.layer,)
        if not site and None in layers:
            raise InputError("This direction knows no layer. Name one, as in `add(2, layers=6)`.")
        kind = direction.origin.site if direction.origin else RESIDUAL
        sites = [site] if site else [parse_site((kind, layer), model.card) for layer in layers]
        direction.require_fit(model, sites)
        on_device = Addition(direction, self.step.to(model.device), (), False)
        return dict.fromkeys(sites, AnswerHook(on_device) if self.only_generated else on_device)


@dataclass(frozen=True, eq=False)
class Ablation:
    """Maps states h (..., width) to h − (h · `unit`) `unit`, as in Arditi et al. 2024."""

    direction: Direction
    unit: Tensor

    def __call__(self, states: Tensor) -> Tensor:
        unit = self.unit.to(states.device)
        wide = states.float()
        return torch.addcmul(wide, (wide @ unit)[..., None], unit, value=-1)

    def hooks(self, model: "LanguageModel", site: Site | None = None) -> dict[Site, AnyHook]:
        """Check the model, and return the hook at one site, or else at all that feed the stream."""
        sites = [site] if site else _writing_sites(model)
        self.direction.require_fit(model, sites)
        return dict.fromkeys(sites, Ablation(self.direction, self.unit.to(model.device)))


def _writing_sites(model: "LanguageModel") -> list[Site]:
    """List the embeddings, and the output of every attention and MLP.

    The stream itself is added where a block's parts are not both known. So it is where a norm lies
    in the stream, since that would bring the direction back.
    """
    card = model.card
    sites = [Site(RESIDUAL, 0)]
    for layer in range(1, card.layers + 1):
        parts = [Site(kind, layer) for kind in _BLOCK_PARTS]
        known_parts = [part for part in parts if part in model.layout.places]
        sites += known_parts
        if known_parts != parts or not card.final_norm:
            sites.append(Site(RESIDUAL, layer))
    return sites
