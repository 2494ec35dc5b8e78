"""The variants of a model that an intervention asks for: erasing and steering, with controls.

Each real action at a layer is followed by its controls, which do the same in random directions.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.analyses.usage.compute.layer_tools import LayerTools, chosen_layers
from pipeline.analyses.usage.compute.steering import add_step
from pipeline.analyses.usage.settings import InterventionOptions
from pipeline.analyses.usage.stored import ERASE, NONE, REAL, STEER, ConceptManifest
from pipeline.errors import InputError, describe_layers, suggest
from pipeline.models.language_model import LanguageModel
from pipeline.models.sites import Hook, Site
from pipeline.models.variants import Variant
from pipeline.store.cache import content_key
from pipeline.store.results import Results


class Label(NamedTuple):
    """What an action does. The fields are the columns of the stored table of variants."""

    action: str
    layer: int = -1
    strength: float = 0
    draw: int = REAL
    """`REAL` for the concept's own direction. The random controls count on from it."""


class Action(NamedTuple):
    """One variant of the model, with its description."""

    label: Label
    variant: Variant
    key: str
    """A hash of all that the variant does, under which its scores are cached."""


class Actions:
    """The actions that an intervention's options ask for.

    The options are checked when this is made, so that a mistake shows before the model is loaded.

    Attributes:
        layers: Those at which the model is altered.
        steered: Those of them at which it is steered.
        toward: The class that it is steered toward. None for a regression, or without steering.
    """

    def __init__(self, concept: Results[ConceptManifest], options: InterventionOptions) -> None:
        self.concept = concept
        self.options = options
        concept_name = f"the concept '{options.concept}'"
        self.layers = chosen_layers(list(concept.manifest.ranks), options.layers, concept_name)
        self.steered_layers: list[int] = []
        self.toward: str | None = None
        if options.steer:
            self.steered_layers = self._steerable_layers(concept_name)
            self.toward = self._target_class()

    def build(self, model: LanguageModel) -> Iterator[Action]:
        """Yield every action, starting with the one that leaves the model as it is."""
        yield Action(Label(NONE), Variant(), NONE)
        for layer in self.layers:
            tools = LayerTools.load(self.concept.folder, self.concept.manifest, layer)
            if self.options.erase:
                yield from self._erasing_actions(model, tools, layer)
            if layer in self.steered_layers:
                yield from self._steering_actions(model, tools, layer)

    def _steerable_layers(self, concept_name: str) -> list[int]:
        """Return the layers with a direction. Each layer that the user named must have one."""
        manifest = self.concept.manifest
        steerable = [layer for layer in self.layers if layer in manifest.steerable]
        unsteerable = [layer for layer in self.layers if layer not in steerable]
        if unsteerable and (self.options.layers or not steerable):
            raise InputError(
                f"steer: {concept_name} has no direction at {describe_layers(unsteerable)}, as "
                f"{manifest.unsteerable}."
            )
        return steerable

    def _target_class(self) -> str | None:
        """Return the class to steer toward, which of two classes is by default the second."""
        classes = self.concept.manifest.classes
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

    def _erasing_actions(
        self, model: LanguageModel, tools: LayerTools, layer: int
    ) -> Iterator[Action]:
        for draw, eraser in enumerate([tools.eraser, *tools.controls], start=REAL):
            label = Label(ERASE, layer, draw=draw)
            tensors = [eraser.mean, eraser.read, eraser.write]
            yield self._make_action(model, label, eraser.to(model.device), tensors)

    def _steering_actions(
        self, model: LanguageModel, tools: LayerTools, layer: int
    ) -> Iterator[Action]:
        steps = self._steering_steps(tools, layer)
        for strength in self.options.steer:
            for draw, step in enumerate(strength * steps, start=REAL):
                label = Label(STEER, layer, strength, draw)
                hook = partial(add_step, step.to(model.device))
                yield self._make_action(model, label, hook, [step])

    def _steering_steps(self, tools: LayerTools, layer: int) -> Tensor:
        """Return the probe's step, then random ones of its length, as (1 + controls, width)."""
        manifest = self.concept.manifest
        class_index = (manifest.classes or []).index(self.toward) if self.toward else 0
        step = tools.steps[class_index]
        random = np.random.default_rng([manifest.settings.seed, layer, 1])
        noise = torch.from_numpy(random.normal(size=(len(tools.controls), len(step)))).float()
        random_steps = torch.nn.functional.normalize(noise, dim=1) * step.norm()
        return torch.vstack([step, random_steps])

    def _make_action(
        self, model: LanguageModel, label: Label, hook: Hook, tensors: list[Tensor]
    ) -> Action:
        """Put a hook at the concept's site. `tensors` are all the numbers that the hook uses."""
        manifest = self.concept.manifest
        site = Site(manifest.settings.site, label.layer)
        arrays = [tensor.numpy() for tensor in tensors]
        key = content_key(label.action, site, manifest.spares_special_tokens, *arrays)
        variant = Variant({site: model.sparing(hook) if manifest.spares_special_tokens else hook})
        return Action(label, variant, key)
