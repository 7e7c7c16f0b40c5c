"""Pixels or features: all in which the stages differ between the two."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import keras
import numpy as np

from tfgalve.classifiers import build_critic_like
from tfgalve.data.batches import augment, erase, longest_shift
from tfgalve.data.labelled import Labelled, Shape
from tfgalve.galve import strangers
from tfgalve.gan import networks
from tfgalve.gwin import generator
from tfgalve.selection.search import GATE_PASSES
from tfgalve.stages.recipes import Recipe

WIDE_ENCODER_MINUTES = 12
FEATURE_NOISE = 0.3
# With `closeness` to help, the gate refuses more strangers even while it passes more images.
GATE_PASSES_OF_PHOTOS = 0.995

type Augmentation = Callable[[np.ndarray, np.random.Generator], np.ndarray]
type Architecture = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Pixels:
    """`shift` is how far the images' framing lets them move, and `minutes` is the whole run's."""

    shape: Shape
    recipe: Recipe
    architecture: str
    shift: int
    minutes: float | None

    holds_images = True
    negatives = strangers.NEGATIVES
    probes = strangers.PROBES
    gate_passes = GATE_PASSES

    @classmethod
    def of(cls, tune: Labelled, recipe: Recipe, architecture: str, minutes: float | None) -> Self:
        return cls(tune.shape, recipe, architecture, longest_shift(tune.images), minutes)

    @property
    def scores(self) -> Sequence[str]:
        return self.recipe.scores

    def classifier(self) -> Architecture:
        return self.architecture, self.recipe.architecture_options.get(self.architecture, {})

    def encoder(self) -> Architecture:
        """Wider where there is time to train it, and then deeper if the framing varies."""
        minutes = (self.minutes or math.inf) * 28**2 / math.prod(self.shape[:2])
        if minutes < WIDE_ENCODER_MINUTES:
            return "bnn", {"width": 32, "depths": (1, 2, 1)}
        return "bnn", {"width": 48, "depths": (2, 2, 1 if self.shift == 1 else 2)}

    def gan_generator(self) -> keras.Model:
        return networks.build_dcgan_generator(self.shape, self.recipe.gan_width)

    def gwin_generator(self, classes: int | None) -> keras.Model:
        return generator.build_generator(self.shape, classes, self.recipe.gwin_width)

    def critic(self, outputs: int, width: int) -> keras.Model:
        if self.recipe.critic_like_classifier:
            return build_critic_like(self.architecture, self.shape, outputs)
        return networks.build_critic(self.shape, outputs, width)

    def jitter(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return augment(pixels, rng)

    def for_classifier(self) -> Augmentation:
        schedule = self.recipe.schedule(self.architecture)
        shift = self.shift if schedule.shift is None else schedule.shift
        return partial(augment, shift=shift, mirror=schedule.mirror)

    def for_encoder(self, *, mirror: bool) -> Augmentation:
        return lambda x, rng: erase(augment(x, rng, shift=self.shift, mirror=mirror), rng)


@dataclass(frozen=True)
class Features:
    """The strangers are made up in pixels, and have been through the trunk.

    Where the last features are a cascade's `verdicts`, the critics don't see them.
    """

    shape: Shape
    negatives: Sequence[strangers.Kind]
    probes: Sequence[strangers.Kind]
    verdicts: int = 0

    architecture = "dense"
    holds_images = False

    @property
    def scores(self) -> Sequence[str]:
        """R stops only far strangers, so the ranking holds back near ones where that is cheap."""
        return ("closeness", "margin") if self.verdicts else ("prominence",)

    @property
    def gate_passes(self) -> float:
        return GATE_PASSES_OF_PHOTOS if self.verdicts else GATE_PASSES

    def classifier(self) -> Architecture:
        return self.architecture, {}

    def encoder(self) -> Architecture:
        return self.architecture, {"hidden": 512}

    def gan_generator(self) -> keras.Model:
        """Features all have one length. Without it, R would learn only that G(cz) is longer."""
        dense = networks.build_dense(networks.LATENT_SIZE, self.shape[0])
        unit = keras.layers.LayerNormalization(center=False, scale=False)
        return keras.Sequential([keras.Input((networks.LATENT_SIZE,)), dense, unit])

    def gwin_generator(self, classes: int | None) -> keras.Model:
        return generator.build_feature_generator(self.shape[0], classes)

    def critic(self, outputs: int, width: int) -> keras.Model:
        dense = networks.build_dense(self.shape[0], outputs, 8 * width)
        if not self.verdicts:
            return dense
        seen = keras.layers.Rescaling([1] * (self.shape[0] - self.verdicts) + [0] * self.verdicts)
        return keras.Sequential([keras.Input(self.shape), seen, *dense.layers])

    def jitter(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return features

    def for_classifier(self) -> Augmentation:
        return lambda x, rng: x + FEATURE_NOISE * rng.standard_normal(x.shape, np.float32)

    def for_encoder(self, *, mirror: bool) -> Augmentation:
        return self.for_classifier()


type Space = Pixels | Features
