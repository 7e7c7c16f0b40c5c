import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfgalve.galve import Reliability, strangers
from tfgalve.galve.reliability import reliability_loss
from tfgalve.gan import WGANGP, build_critic, build_dcgan_generator
from tfgalve.gan.networks import build_dense

pytestmark = pytest.mark.usefixtures("tf_seeded")


def test_loss_is_equation_13():
    loss = reliability_loss(tf.constant([math.log(3)]), tf.constant([0.0]))
    assert float(loss) == pytest.approx(-math.log(0.75) - math.log(0.5))


def test_r_learns_equation_11_on_a_gaussian(tmp_path):
    """With real N(0, 1) and G(z) = z, R is the real density over the sum of both densities."""
    c, dense = 2.0, keras.layers.Dense
    network = keras.Sequential([keras.Input((1,)), dense(32, "tanh"), dense(32, "tanh"), dense(1)])
    identity = keras.Sequential([keras.Input((1,)), keras.layers.Identity()])
    model = Reliability(network, identity, expansion=c)
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(1e-2, 1500)))
    model.fit(np.random.default_rng(0).normal(size=(512 * 1500, 1)), batch_size=512, verbose=0)
    x = np.linspace(-3, 3, 25, dtype="float32")
    real, expanded = np.exp(-(x**2) / 2), np.exp(-((x / c) ** 2) / 2) / c
    np.testing.assert_allclose(model(x[:, None]), real / (real + expanded), atol=0.025)

    model.save(tmp_path / "r.keras")
    again = keras.saving.load_model(tmp_path / "r.keras")
    np.testing.assert_array_equal(again(x[:, None]), model(x[:, None]))


def test_r_starts_from_the_critic_and_leaves_the_gan_alone():
    gan = WGANGP(build_dcgan_generator((8, 8, 1)), build_critic((8, 8, 1)))
    real = tf.random.normal((16, 8, 8, 1))
    model = Reliability.from_gan(gan, real)
    critic = gan.critic(real).numpy()
    np.testing.assert_allclose(model.network(real), critic - critic.mean(), atol=1e-5)
    before = gan.get_weights()
    model.compile("adam")
    model.fit(real, verbose=0)
    assert all(np.array_equal(*pair) for pair in zip(before, gan.get_weights(), strict=True))
    assert not np.allclose(model.network(real), critic - critic.mean(), atol=1e-5)


def test_r_can_start_from_a_critic_with_branches():
    inputs = keras.Input((2,))
    critic = keras.Model(inputs, keras.layers.Dense(1)(inputs + keras.layers.Dense(2)(inputs)))
    real = tf.random.normal((16, 2))
    model = Reliability.from_gan(WGANGP(build_dense(2, 2), critic), real, heads=3)
    centred = critic(real) - np.mean(critic(real))
    np.testing.assert_allclose(model.network(real), np.tile(centred, 3), atol=1e-5)


def test_a_later_head_refuses_what_lies_between_the_data_and_its_kind():
    """Real data is N(0, 1). G(cz) and one kind of negative lie to its left, another far right."""
    rng = np.random.default_rng(0)
    real = rng.normal(size=(64 * 200, 1)).astype("float32")
    heads = rng.choice((1, 2), len(real), p=(0.95, 0.05))
    negatives = rng.permutation(real) + np.float32([0, -1, 8])[heads, None]
    left = keras.Sequential([keras.Input((1,)), keras.layers.Rescaling(1, -6)])
    model = Reliability(keras.Sequential([keras.Input((1,)), keras.layers.Dense(3)]), left)
    model.compile(keras.optimizers.Adam(0.05))
    model.fit(((real, negatives, heads),), batch_size=64, verbose=0)
    model.tighten(model.network(real).numpy(), 0.01)
    gate = np.quantile(model.realness(real), 0.01)
    strangers = np.float32([[-4], [0], [4.5]])
    assert list(model.network(strangers)[:, 0].numpy() < gate) == [True, False, False]
    assert list(model.realness(strangers).numpy() < gate) == [True, False, True]


def test_each_stranger_has_the_number_of_its_kind():
    def flat(level):
        return lambda images, _: np.full_like(images, level)

    black, white = flat(-1), flat(1)
    kinds, images = (black, white, black), np.zeros((8, 2, 2, 1))
    made = strangers.make_strangers(images, kinds, None)[:, 0, 0, 0]
    np.testing.assert_array_equal(strangers.kind_numbers(8, kinds), made > 0)


def test_batch_normalisation_does_not_undo_the_expansion():
    generator = keras.Sequential([keras.Input((1,)), keras.layers.BatchNormalization()])
    model = Reliability(generator, generator, expansion=4)
    assert np.std(model.expanded(4000)) == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("shape", [(28, 28, 1), (8, 13, 3)])
@pytest.mark.parametrize(
    "kind", dict.fromkeys(strangers.NEGATIVES + strangers.EMPTY + strangers.PROBES)
)
def test_made_up_strangers_are_other_valid_images(kind, shape):
    rng = np.random.default_rng(0)
    images = (rng.integers(256, size=(6, *shape)) / 127.5 - 1).astype("float32")
    made = strangers.make_strangers(images, [kind], rng)
    assert made.shape == images.shape
    assert np.abs(made).max() <= 1
    assert np.abs(made - images).mean() > 0.1
