import keras
import numpy as np
import pytest
import tensorflow as tf

from tfgalve.classifiers import build_classifier
from tfgalve.classifiers.opinion import log_odds
from tfgalve.gan import build_critic
from tfgalve.gan.wgan import adversarial_adam
from tfgalve.gwin import WGWINGP, Relabeller, build_generator, confident_rows
from tfgalve.gwin.generator import transform

pytestmark = pytest.mark.usefixtures("tf_seeded")

SHAPE = (8, 10, 1)


def constant(*outputs):
    dense = keras.layers.Dense(len(outputs), kernel_initializer="zeros")
    model = keras.Sequential([keras.Input(SHAPE), keras.layers.Flatten(), dense])
    dense.bias.assign(np.array(outputs, "float32"))
    return model


def test_the_generators_loss_is_equation_2():
    """A critic that gives class 1 a score of 7, and a classifier that gives it a quarter."""
    gan = WGWINGP(build_generator(SHAPE), constant(3, 7), constant(np.log(3), 0), critic_steps=1)
    gan.compile(keras.optimizers.SGD(0.0), keras.optimizers.SGD(0.0))
    images = tf.zeros((4, *SHAPE))
    logs = gan.train_step(((images, images), tf.ones(4, tf.int32)))
    assert float(logs["transformation_penalty"]) == pytest.approx(np.log(4))
    assert float(logs["generator_loss"]) == pytest.approx(10 * np.log(4) - 7)
    assert float(logs["critic_loss"]) == pytest.approx(10, abs=1e-3)


def test_it_learns_to_move_images_to_their_class_through_a_frozen_classifier(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=3200).astype("int32")
    signs = (2 * labels - 1)[:, None, None, None]
    doubtful, confident = (
        (rng.normal(0, 0.05, (3200, *SHAPE)) + level * signs).astype("float32")
        for level in (0, 0.5)
    )
    classifier = constant(0, 0)
    classifier.layers[-1].kernel.assign(np.tile([-0.1, 0.1], (80, 1)))
    before = classifier.get_weights()
    gan = WGWINGP(build_generator(SHAPE, 2), build_critic(SHAPE, 2), classifier, critic_steps=1)
    gan.compile(adversarial_adam(1e-3), adversarial_adam(1e-3))
    gan.fit((doubtful, confident), labels, verbose=0)
    moved = transform(gan.generator, doubtful, np.zeros((3200, 100), "float32"), labels)
    assert np.mean(np.argmax(classifier(moved), 1) == labels) > 0.99
    assert all(np.array_equal(*pair) for pair in zip(before, classifier.get_weights(), strict=True))

    gan.save(tmp_path / "gwin.keras")
    again = keras.saving.load_model(tmp_path / "gwin.keras")
    assert all(
        np.array_equal(*pair) for pair in zip(again.get_weights(), gan.get_weights(), strict=True)
    )


def test_the_critic_sees_only_confident_correct_images():
    labels = np.array([0, 0, 0, 1, 1, 2])
    answers = np.array([0, 0, 1, 1, 1, 0])
    certainty = np.array([0.99, 0.6, 0.99, 0.7, 0.8, 0.99])
    rows = confident_rows(labels, answers, certainty)
    assert {label: found.tolist() for label, found in rows.items()} == {0: [0], 1: [4]}


def test_a_relabel_is_scored_by_the_encoder_not_by_the_flattered_classifier():
    classifier, encoder = (build_classifier("lenet", SHAPE, 2, kl_weight=0) for _ in range(2))
    classifier.head.layers[-1].bias.assign([30, 0])
    encoder.head.layers[-1].bias.assign([0, 2])
    images = tf.zeros((3, *SHAPE))
    relabeller = Relabeller(build_generator(SHAPE, 2), encoder)
    _, second, belief = relabeller.relabel(images, tf.zeros((3, 2)), classifier)
    assert np.min(second.certainty) > 0.99
    np.testing.assert_allclose(log_odds(belief, second.label), -2, atol=1e-4)
