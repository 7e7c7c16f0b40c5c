"""A trained classifier in its fastest form."""

import keras
import tensorflow as tf

from tfgalve.classifiers.classifier import Classifier
from tfgalve.classifiers.flipout import FlipoutDense


class DrawnClassifier(Classifier):
    """For prediction alone: the frozen draws are computed once, and all run in one product."""

    def __init__(self, classifier: Classifier) -> None:
        head = keras.Sequential([DrawnDense(layer) for layer in classifier.head.layers])
        super().__init__(classifier.trunk, head)

    def log_probabilities(self, inputs: tf.Tensor) -> tf.Tensor:
        x = self.trunk(inputs, training=False)
        for layer in self.head.layers:
            x = layer(x)
        return tf.nn.log_softmax(x)


class DrawnDense(keras.layers.Layer):
    """`[draws, N, units]`, from `[N, features]` or `[draws, N, features]`."""

    def __init__(self, layer: FlipoutDense) -> None:
        super().__init__()
        kernels = tf.stack([layer.drawn_kernel(draw) for draw in range(layer.draws)])
        self.kernels = keras.Variable(kernels, trainable=False)
        self.bias = layer.bias
        self.activation = layer.activation
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.activation(tf.matmul(inputs, self.kernels) + self.bias)


def drawn(classifier: Classifier) -> Classifier:
    """The same answers, as of the weights now. One that is drawn already is returned."""
    dense = all(isinstance(layer, FlipoutDense) for layer in classifier.head.layers)
    return DrawnClassifier(classifier) if dense else classifier
