"""Make a model's random values follow from a run's seed, and leave the global generators alone."""

import zlib
from collections.abc import Iterator

import keras
import numpy as np


def generator_for(seed: int, purpose: str, *more: int) -> np.random.Generator:
    """Independent of the generators for other purposes, and so of which stages have run."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *more])


def initialize(model: keras.Model, rng: np.random.Generator) -> None:
    """Draw each kernel again from its layer's initializer, and the frozen noise too."""
    for layer in _layers(model):
        initializer = getattr(layer, "kernel_initializer", None)
        if initializer and "seed" in (config := initializer.get_config()):
            seeded = initializer.from_config(config | {"seed": _seed(rng)})
            layer.kernel.assign(seeded(layer.kernel.shape))
    draw_frozen_noise(model, rng)


def draw_frozen_noise(model: keras.Model, rng: np.random.Generator) -> None:
    """New draws of the posterior, or a new z."""
    for weight in model.weights:
        if weight.name == "frozen_noise":
            weight.assign(rng.standard_normal(weight.shape, np.float32))


def seed_training_noise(model: keras.Model, rng: np.random.Generator) -> None:
    """Of dropout, Flipout and the GANs."""
    for variable in model.variables:
        if variable.name == "seed_generator_state":
            variable.assign(np.array([_seed(rng), 0], variable.dtype))


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**30))


def _layers(model: keras.Model) -> Iterator[keras.Layer]:
    for layer in model.layers:
        yield from _layers(layer) if isinstance(layer, keras.Model) else [layer]
