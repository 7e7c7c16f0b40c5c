"""The manual calls the public classes ordinary Keras objects."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tfgalve import registration
from tfgalve.classifiers import Classifier, FlipoutConv2D, FlipoutDense, Muon, build_classifier
from tfgalve.galve import Reliability
from tfgalve.gan import WGANGP
from tfgalve.gwin import WGWINGP
from tfgalve.gwin.generator import build_feature_generator

pytestmark = pytest.mark.usefixtures("tf_seeded")

ROWS = 8
rng = np.random.default_rng(0)
X, CONFIDENT = rng.normal(size=(2, ROWS, 4)).astype("float32")
LABELS = (np.arange(ROWS) % 2)[:, None]
LOGITS_LOSS = {"loss": keras.losses.SparseCategoricalCrossentropy(from_logits=True)}


def stack(*inner, inputs=4):
    return keras.Sequential([keras.Input((inputs,)), *inner])


def linear(outputs):
    return stack(layers.Dense(outputs))


def classifier():
    return Classifier(linear(4), stack(FlipoutDense(2, kl_weight=0)))


def convolution():
    strided = FlipoutConv2D(filters=2, kernel_size=3, strides=2, kl_weight=0)
    return stack(layers.Reshape((2, 2, 1)), strided, layers.Flatten())


def gwin():
    return WGWINGP(build_feature_generator(4, 2, 8), linear(2), classifier(), critic_steps=1)


# How to make each, what to compile it with, and fit's x and y.
PUBLIC = {
    "Classifier": (classifier, {}, X, LABELS),
    "FlipoutDense": (lambda: stack(FlipoutDense(2, kl_weight=0)), LOGITS_LOSS, X, LABELS),
    "FlipoutConv2D": (convolution, LOGITS_LOSS, X, LABELS),
    "Muon": (lambda: linear(2), LOGITS_LOSS, X, LABELS),
    "WGANGP": (lambda: WGANGP(linear(4), linear(1), critic_steps=1), {}, X, None),
    "Reliability": (lambda: Reliability(linear(1), linear(4)), {}, X, None),
    "WGWINGP": (gwin, {}, (X, CONFIDENT), LABELS),
}


@keras.saving.register_keras_serializable("tests")
def always_seven(labels, outputs):
    return 7 + 0 * tf.reduce_sum(outputs, axis=-1)


def compiled(name, **options):
    make, usual, _, _ = PUBLIC[name]
    model, options = make(), {"optimizer": "adam", "run_eagerly": True} | usual | options
    if name == "Muon":
        options["optimizer"] = Muon(weight_decay=None)
    model.compile(**options)
    return model


def same_weights(first, second):
    return all(np.array_equal(*pair) for pair in zip(first, second, strict=True))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_class_is_an_ordinary_keras_object(name, tmp_path):
    _, _, x, y = PUBLIC[name]
    model = compiled(name)
    before = model.get_weights()
    model.fit(x, y, sample_weight=np.zeros(ROWS), verbose=0)
    assert np.isfinite(model.evaluate(x, y, verbose=0)).all()
    assert same_weights(before, model.get_weights())
    model.fit(x, y, verbose=0)
    assert not same_weights(before, model.get_weights())

    seven = keras.metrics.MeanMetricWrapper(always_seven, name="seven")
    model = compiled(name, loss=always_seven, metrics=[seven], run_eagerly=False)
    model.penalty_weight = model.transformation_weight = 0
    logs = model.fit(x, y, sample_weight=np.full(ROWS, 0.5), verbose=0).history
    # The critic and R each have one term for real examples, and one for fakes.
    terms = 2 if name in ("WGANGP", "WGWINGP", "Reliability") else 1
    loss = "critic_loss" if isinstance(model, WGANGP) else "loss"
    assert (logs[loss], logs["seven"]) == ([3.5 * terms], [7])

    model.save(tmp_path / "model.keras")
    again = keras.models.load_model(tmp_path / "model.keras")
    assert same_weights(again.optimizer.variables, model.optimizer.variables)
    np.testing.assert_allclose(again.predict(x, verbose=0), model(x), atol=1e-6)
    logs = again.evaluate(x, y, verbose=0, return_dict=True)
    assert (logs[loss], logs["seven"]) == (7 * terms, 7)


@pytest.mark.parametrize("first", ["tfgalve", pytest.param("keras", marks=pytest.mark.slow)])
def test_load_model_works_after_a_plain_import(first, tmp_path):
    compiled("WGWINGP", optimizer=Muon()).save(tmp_path / "model.keras")
    code = f"""
import {first}, tfgalve, keras
model = keras.models.load_model({str(tmp_path / "model.keras")!r})
assert type(model.optimizer) is tfgalve.classifiers.Muon and type(model) is tfgalve.gwin.WGWINGP
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_every_saved_class_can_be_found_before_it_is_imported():
    for module in registration.MODULES.values():
        __import__(f"tfgalve.{module}")
    registered = keras.saving.get_custom_objects()
    ours = {name: cls.__module__ for name, cls in registered.items() if name.startswith("tfgalve>")}
    lazy = {f"tfgalve>{n}": f"tfgalve.{m}" for n, m in registration.MODULES.items()}
    assert lazy.items() <= ours.items()
    assert set(PUBLIC) <= set(registration.MODULES)


def test_cross_entropy_is_never_taken_of_logits_as_if_they_were_probabilities():
    model = build_classifier("dense", (4,), 2, kl_weight=0)
    expected = np.mean(keras.losses.sparse_categorical_crossentropy(LABELS, model(X), True))
    model.compile("adam", "categorical_crossentropy", run_eagerly=True)
    one_hot = np.eye(2)[LABELS[:, 0]]
    assert model.evaluate(X, one_hot, verbose=0)[0] == pytest.approx(expected)
    with pytest.raises(ValueError, match="from_logits=True"):
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy())


def test_r_gives_a_compiled_loss_and_metric_the_labels_of_equation_13():
    """The network gives real examples a logit of 1, and G(cz) one of -2."""
    network, generator = linear(1), linear(4)
    network.set_weights([np.full((4, 1), 0.25), np.zeros(1)])
    generator.set_weights([np.zeros((4, 4)), np.full(4, -2)])
    model, expected = Reliability(network, generator), np.logaddexp(0, [-1, -2]).sum()
    for loss in (None, "binary_crossentropy", keras.losses.BinaryCrossentropy()):
        model.compile("adam", loss, metrics=["accuracy"], run_eagerly=True)
        assert model.evaluate(np.ones((ROWS, 4)), verbose=0) == pytest.approx([expected, 1])


def test_gwin_is_called_on_images_with_or_without_labels():
    model = gwin()
    model.generator.set_weights([rng.normal(size=w.shape) for w in model.generator.weights])
    seen = np.argmax(model.classifier(X), axis=1)
    own_inputs = [X, np.zeros((ROWS, 100)), np.eye(2)[seen]]
    for inputs in (X, (X, seen), (X, seen[:, None]), own_inputs):
        np.testing.assert_allclose(model(inputs), model.generator(own_inputs), atol=1e-4)
    assert not np.allclose(model((X, 1 - seen)), model(X), atol=1e-2)
    with pytest.raises(ValueError, match="labels"):
        model((X, np.eye(2)[seen]))
