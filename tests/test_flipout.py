import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfgalve.classifiers import FlipoutConv2D, FlipoutDense

pytestmark = pytest.mark.usefixtures("tf_seeded")

LAYERS = {
    "dense": (lambda **options: FlipoutDense(3, **options), (4,)),
    "convolution": (lambda **options: FlipoutConv2D(3, 3, **options), (4, 4, 2)),
}


@pytest.fixture(params=LAYERS)
def layer_and_input(request):
    make, shape = LAYERS[request.param]
    layer = make(initial_scale=0.5)
    layer.build((None, *shape))
    return layer, np.random.default_rng(0).normal(size=(1, *shape)).astype("float32")


@pytest.mark.parametrize(
    ("mean", "scale", "expected"), [(1, 1, 0.5), (0, 1, 0), (0, 2, 1.5 - math.log(2))]
)
def test_kl_of_one_weight_has_its_closed_form(mean, scale, expected):
    layer = FlipoutDense(1, initial_scale=scale, kl_weight=0.25)
    layer.build((None, 1))
    layer.kernel.assign([[mean]])
    layer(tf.ones((2, 1)), training=True)
    assert float(layer.kl_divergence()) == pytest.approx(expected, abs=1e-6)
    assert [float(loss) for loss in layer.losses] == pytest.approx([expected / 4], abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 3, "strides": 2, "padding": "same"},
        {"kernel_size": (3, 2), "strides": (1, 2), "padding": "valid"},
    ],
)
def test_at_its_mean_the_convolution_is_conv2d(options):
    images = tf.random.normal((2, 9, 8, 3))
    ours, plain = FlipoutConv2D(filters=8, **options), keras.layers.Conv2D(filters=8, **options)
    shape = plain(images).shape
    assert ours(images, training=True).shape == shape
    assert ours.compute_output_shape((None, 9, 8, 3)) == (None, *shape[1:])
    plain.set_weights([ours.kernel, ours.bias])
    np.testing.assert_allclose(ours(images), plain(images), atol=1e-5)


def test_a_convolution_stored_with_units_keeps_the_images_size():
    layer = FlipoutConv2D.from_config({"units": 6, "kernel_size": 5, "activation": "relu"})
    assert layer(tf.zeros((1, 9, 8, 1))).shape == (1, 9, 8, 6)


def test_noise_is_that_of_plain_weight_sampling(layer_and_input):
    layer, x = layer_and_input
    flipout = tf.function(lambda: layer(x, training=True))
    kernel = layer.kernel.numpy()
    plain = tf.function(lambda: layer.product(x, kernel + 0.5 * tf.random.normal(kernel.shape)))
    ours, theirs = (np.array([draw() for _ in range(3000)]) for draw in (flipout, plain))
    np.testing.assert_allclose((ours.mean(0) - theirs.mean(0)) / theirs.std(0), 0, atol=0.1)
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.08)


def test_examples_of_one_batch_get_uncorrelated_noise(layer_and_input):
    layer, x = layer_and_input
    pair = tf.function(lambda: layer(np.concatenate([x, x]), training=True))
    draws = np.array([pair() for _ in range(2000)]).reshape(2000, 2, -1)
    assert abs(np.corrcoef(draws[:, 0, 0], draws[:, 1, 0])[0, 1]) < 0.08


def test_frozen_draws_differ_and_survive_saving(layer_and_input, tmp_path):
    layer, x = layer_and_input
    model = keras.Sequential([keras.Input(x.shape[1:]), layer])
    model.compile("adam", "mse")
    model.fit(x, np.zeros_like(layer(x)), verbose=0)
    model.save(tmp_path / "model.keras")
    again = keras.saving.load_model(tmp_path / "model.keras").layers[0]
    np.testing.assert_array_equal(again(x), layer(x))
    np.testing.assert_array_equal(again(x, draw=3), layer(x, draw=3))
    assert not np.allclose(layer(x, draw=3), layer(x, draw=4))
