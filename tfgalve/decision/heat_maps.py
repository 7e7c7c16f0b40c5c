"""Where in an image the evidence for its label lies."""

import numpy as np
import tensorflow as tf

from tfgalve.classifiers.opinion import form_opinion, log_odds
from tfgalve.classifiers.photos.transformer import VisionTransformer
from tfgalve.decision.networks import Networks

# Windows along each side. Each is two steps wide, so that neighbours overlap by half.
WINDOWS = 5
TINT, DEEPEST_TINT = (255.0, 40.0, 0.0), 0.65


def heat_maps(networks: Networks, pixels: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """uint8 `[N, H, W, 3]`: the images, tinted by their share of the strongest evidence."""
    if looks_at_patches(networks):
        assert networks.trunk
        evidence = networks.trunk.evidence(pixels, labels)
    else:
        evidence = _by_occlusion(networks, pixels, labels)
    evidence = tf.nn.relu(evidence)
    heat = tf.math.divide_no_nan(evidence, tf.reduce_max(evidence, (1, 2), keepdims=True))
    images = tf.cast(pixels, tf.float32)
    return tf.saturate_cast(tf.round(images + DEEPEST_TINT * heat**2 * (TINT - images)), tf.uint8)


def looks_at_patches(networks: Networks) -> bool:
    """Then a heat map takes one pass, and otherwise one for each window."""
    first = getattr(networks.trunk, "first", None)
    return first is not None and isinstance(first.trunk, VisionTransformer)


def _by_occlusion(networks: Networks, pixels: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """How far the label's log-odds fall when a part is hidden (Zeiler and Fergus, 2014).

    It needs no gradient, and so works for anyone's model.
    """
    rows, columns = (
        abs((np.arange(side) + 0.5) / side * (WINDOWS + 1) - 1 - np.arange(WINDOWS)[:, None]) < 1
        for side in pixels.shape[1:3]
    )
    plain = tf.cast(tf.reduce_mean(tf.cast(pixels, tf.float32), (1, 2), keepdims=True), tf.uint8)

    def odds(window: tf.Tensor) -> tf.Tensor:
        hidden = tf.gather(rows, window // WINDOWS)[:, None] & tf.gather(columns, window % WINDOWS)
        hidden &= window < WINDOWS**2  # The last pass hides nothing.
        images = tf.ensure_shape(tf.where(hidden[..., None], plain, pixels), pixels.shape)
        opinion = form_opinion(networks.classifier.log_probabilities(networks.embed(images)))
        return log_odds(opinion.log_probabilities, labels)

    rows = np.vstack([rows, rows[:1]])
    windows = tf.range(WINDOWS**2 + 1)
    found = tf.map_fn(odds, windows, fn_output_signature=tf.float32, parallel_iterations=1)
    falls = tf.reshape(tf.transpose(found[-1] - found[:-1]), (-1, WINDOWS, WINDOWS, 1))
    return tf.image.resize(falls, pixels.shape[1:3], "bicubic")
