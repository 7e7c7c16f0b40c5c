"""A trunk that knows the answer hands it on among its features, for a classifier to read back."""

import keras
import numpy as np
import tensorflow as tf

from tfgalve.classifiers.classifier import Classifier

# Among the features, log-probabilities are cut off and scaled down to the size of the others.
LOWEST_LOG, LOG_SCALE = -30.0, 10.0


def with_logits(features: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    logs = tf.maximum(tf.nn.log_softmax(logits), LOWEST_LOG)
    return tf.concat([features, logs / LOG_SCALE], 1)


def reading_back(features: int, classes: int) -> Classifier:
    """`features` counts the logits too."""
    pick = keras.layers.Dense(classes, use_bias=False, trainable=False)
    head = single_layer(features, pick)
    pick.kernel.assign(LOG_SCALE * np.eye(features, classes, classes - features, np.float32))
    return Classifier(single_layer(features, keras.layers.Identity()), head)


def single_layer(inputs: int, layer: keras.Layer) -> keras.Sequential:
    return keras.Sequential([keras.Input((inputs,)), layer])
