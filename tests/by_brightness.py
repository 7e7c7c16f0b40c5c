"""A task so plain that a classifier for it can be written down."""

import keras
import numpy as np

from tfgalve.classifiers import Classifier


def dark_and_bright(count):
    """Noisy images of 8×8, and their labels: 0 for dark and 1 for bright."""
    labels = np.arange(count) % 2
    noise = np.random.default_rng(0).integers(100, size=(count, 8, 8, 1))
    return (noise + 155 * labels[:, None, None, None]).astype(np.uint8), labels


def brightness_classifier(slope=10, bias=0):
    """Its log-odds of "bright" are `slope` times the mean of an image in [-1, 1], plus `bias`."""
    trunk = keras.Sequential([keras.Input((8, 8, 1)), keras.layers.GlobalAveragePooling2D()])
    head = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2)])
    head.set_weights([np.array([[0, slope]]), np.array([0, bias])])
    return Classifier(trunk, head)
