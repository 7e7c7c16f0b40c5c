"""One of several workers: python worker.py RESULT.npz RUN FIRST_ROW, with TF_CONFIG set."""

import sys
from pathlib import Path

import tfgalve

# isort: split
import keras
import numpy as np
from by_brightness import dark_and_bright

from tfgalve.classifiers import Classifier, FlipoutDense
from tfgalve.training.cluster import join
from tfgalve.training.replicated import ReplicatedModel

SETTINGS = {"classifier": "lenet", "max_error": 0.7, "steps": 10, "expansion": 4, "relabel": False}


def one_step(cluster):
    """The weights after a step that has a KL term, and no noise to speak of."""
    keras.utils.set_random_seed(0)
    layer = FlipoutDense(3, kl_weight=0.1, initial_scale=1e-8)
    trunk = keras.Sequential([keras.Input((4,)), keras.layers.Dense(5, "tanh")])
    classifier = Classifier(trunk, keras.Sequential([keras.Input((5,)), layer]))
    replicated = ReplicatedModel(classifier, [keras.optimizers.SGD(0.5)], cluster)
    inputs = np.random.default_rng(0).normal(size=(8, 4)).astype("float32")
    replicated.step((inputs, np.arange(8) % 3), 1)
    replicated.update_original()
    weights = np.concatenate([w.numpy().ravel() for w in classifier.trainable_weights])
    return np.append(weights, replicated.take_metrics()["loss"])


def small_data(first_row=0):
    return tuple(each[first_row:][:150] for each in dark_and_bright(200))


if __name__ == "__main__":
    result, run = map(Path, sys.argv[1:3])
    stepped = one_step(join())
    try:
        tfgalve.fit(small_data(int(sys.argv[3])), run, **SETTINGS)
        sys.exit("Different data went unnoticed.")
    except tfgalve.BadInput as error:
        refusal = str(error)
    model = tfgalve.fit(small_data(), run, **SETTINGS)
    np.savez(result, stepped=stepped, refusal=refusal, digest=model.certificate.digest)
