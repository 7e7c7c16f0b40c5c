"""The baseline for photos: keras-hub's DINOv2, frozen, under scikit-learn's logistic regression."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from tfgalve.data.preprocessing import IMAGENET_OFFSET, IMAGENET_SCALE

SHAPE, BATCH = (168, 168, 3), 32


@cache
def trunk() -> Callable[[tf.Tensor], tf.Tensor]:
    """From uint8 pixels to the class token."""
    import keras_hub

    backbone = keras_hub.models.Backbone.from_preset(
        "hf://facebook/dinov2-small", image_shape=SHAPE
    )

    def features(pixels: tf.Tensor) -> tf.Tensor:
        images = tf.cast(pixels, tf.float32) * IMAGENET_SCALE + IMAGENET_OFFSET
        return backbone({"images": images})[:, 0]

    return tf.function(features).get_concrete_function(tf.TensorSpec((None, *SHAPE), tf.uint8))


def decoded(paths: Sequence[str]) -> tf.Tensor:
    return tf.constant(np.stack([Image.open(x).convert("RGB").resize(SHAPE[:2]) for x in paths]))


def features_of(paths: Sequence[str], cache: Path) -> np.ndarray:
    """`cache` is an .npz that keeps them by path, for the next time."""
    known = dict(zip(*np.load(cache).values(), strict=True)) if cache.exists() else {}
    new = [path for path in paths if path not in known]
    for batch in (new[start : start + BATCH] for start in range(0, len(new), BATCH)):
        known.update(zip(batch, trunk()(decoded(batch)).numpy(), strict=True))
    if new:
        np.savez(cache, [*known], [*known.values()])
    return np.stack([known[path] for path in paths])


def logistic_regression(features: np.ndarray, labels: np.ndarray) -> Pipeline:
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)).fit(features, labels)
