"""The variants of a model that an intervention asks for, each with its controls."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from pipeline.analyses.usage.compute.layer_tools import LayerTools, chosen_layers
from pipeline.analyses.usage.compute.steering import steered
from pipeline.analyses.usage.settings import InterventionOptions
from pipeline.analyses.usage.stored import ERASE, NONE, REAL, STEER, ConceptManifest
from pipeline.errors import InputError, layers_named, suggest
from pipeline.models.language_model import LanguageModel
from pipeline.models.sites import Hook, Site
from pipeline.models.variants import Variant
from pipeline.store.cache import content_key
from pipeline.store.results import Results


class Label(NamedTuple):
    action: str
    layer: int = -1
    strength: float = 0
    draw: int = REAL


class Action(NamedTuple):
    label: Label
    variant: Variant
    key: str
    """Of all that the variant does."""


class Actions:
    """All is checked when it is made, so before the model is loaded."""

    def __init__(self, concept: Results[ConceptManifest], options: InterventionOptions) -> None:
        self.concept, self.options, manifest = concept, options, concept.manifest
        whose = f"the concept '{options.concept}'"
        self.layers = chosen_layers(list(manifest.ranks), options.layers, whose)
        self.steered = [n for n in self.layers if options.steer and n in manifest.steerable]
        lacking = [layer for layer in self.layers if layer not in self.steered]
        if options.steer and lacking and (options.layers or not self.steered):
            raise InputError(
                f"steer: {whose} has no direction at {layers_named(lacking)}, as "
                f"{manifest.unsteerable}."
            )
        self.toward = self._toward(manifest.classes) if options.steer else None

    def _toward(self, classes: list[str] | None) -> str | None:
        toward = self.options.toward
        if not classes:
            if toward:
                raise InputError("toward: the task is a regression, and is steered up or down.")
            return None
        if toward is None and len(classes) == 2:
            return classes[1]
        if toward not in classes:
            cause = f"there is no class '{toward}'" if toward else "name a class to steer toward"
            raise InputError(f"toward: {cause}. {suggest(toward or '', classes)}")
        return toward

    def each(self, model: LanguageModel) -> Iterator[Action]:
        """The first leaves the model as it is."""
        manifest, device = self.concept.manifest, model.device

        def action(label: Label, function: Hook, *tensors: torch.Tensor) -> Action:
            site = Site(manifest.settings.site, label.layer)
            key = content_key(
                label.action, site, manifest.spares, *(own.numpy() for own in tensors)
            )
            function = model.sparing(function) if manifest.spares else function
            return Action(label, Variant({site: function}), key)

        yield Action(Label(NONE), Variant(), NONE)
        for layer in self.layers:
            tools = LayerTools.load(self.concept.folder, manifest, layer)
            erasers = [tools.eraser, *tools.controls] if self.options.erase else []
            for draw, own in enumerate(erasers, start=REAL):
                label = Label(ERASE, layer, draw=draw)
                yield action(label, own.to(device), own.mean, own.read, own.write)
            for strength in self.options.steer if layer in self.steered else ():
                for draw, step in enumerate(strength * self._steps(tools, layer), start=REAL):
                    label = Label(STEER, layer, strength, draw)
                    yield action(label, partial(steered, step.to(device)), step)

    def _steps(self, tools: LayerTools, layer: int) -> torch.Tensor:
        """The probe's, then random ones as long."""
        manifest = self.concept.manifest
        step = tools.steps[(manifest.classes or []).index(self.toward) if self.toward else 0]
        random = np.random.default_rng([manifest.settings.seed, layer, 1])
        drawn = torch.from_numpy(random.normal(size=(len(tools.controls), len(step)))).float()
        return torch.vstack([step, torch.nn.functional.normalize(drawn, dim=1) * step.norm()])
