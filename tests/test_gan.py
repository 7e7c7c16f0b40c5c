import keras
import numpy as np
import pytest
import tensorflow as tf

from tfgalve.gan import WGANGP, build_dcgan_generator, losses
from tfgalve.gan.wgan import adversarial_adam

pytestmark = pytest.mark.usefixtures("tf_seeded")


def linear(inputs, weight, bias=0.0):
    model = keras.Sequential([keras.Input((inputs,)), keras.layers.Dense(1)])
    model.set_weights([np.full((inputs, 1), weight), np.array([bias])])
    return model


def test_wasserstein_distance():
    assert losses.wasserstein_distance(tf.constant([1.0, 3]), tf.constant([0.0, -2])) == 3


@pytest.mark.parametrize(("slope", "penalty"), [(2, 9), (0.5, 0), (0.25, 0.25)])
def test_penalty_of_a_linear_critic_is_two_sided_and_per_image(slope, penalty):
    images = tf.random.normal((3, 2, 2, 1))
    norms = losses.gradient_norms(lambda x: slope * tf.reduce_sum(x, (1, 2, 3)), images)
    assert float(losses.gradient_penalty(norms)) == pytest.approx(penalty, abs=1e-5)


def test_a_flat_critic_has_penalty_one_and_finite_gradients():
    critic = linear(4, 0)
    with tf.GradientTape() as tape:
        penalty = losses.gradient_penalty(losses.gradient_norms(critic, tf.ones((3, 4))))
    assert float(penalty) == pytest.approx(1, abs=1e-3)
    assert np.isfinite(tape.gradient(penalty, critic.trainable_weights[0])).all()


def test_mixing_weights_are_uniform_and_one_an_image():
    real = tf.ones((2000, 2, 2, 3))
    mixed = losses.interpolate(real, 0 * real, keras.random.SeedGenerator(0)).numpy()
    assert np.ptp(mixed, axis=(1, 2, 3)).max() == 0
    np.testing.assert_allclose(np.sort(mixed[:, 0, 0, 0]), np.linspace(0, 1, 2000), atol=0.04)


def test_a_step_reports_the_closed_form_losses():
    gan = WGANGP(linear(2, 0, bias=1), linear(1, 3), critic_steps=2)
    gan.compile(keras.optimizers.SGD(0.0), keras.optimizers.SGD(0.0))
    logs = {name: float(value) for name, value in gan.train_step(tf.fill((8, 1), 5.0)).items()}
    expected = {"wasserstein_distance": 12, "gradient_norm": 3, "generator_loss": -3}
    assert logs == pytest.approx(expected | {"critic_loss": 10 * (3 - 1) ** 2 - 12})
    assert (int(gan.critic_optimizer.iterations), int(gan.optimizer.iterations)) == (2, 1)


def test_it_learns_a_mean_and_reloads_with_both_optimizers(tmp_path):
    critic = keras.Sequential(
        [keras.Input((1,)), keras.layers.Dense(32, "tanh"), keras.layers.Dense(1)]
    )
    gan = WGANGP(linear(2, 0.1), critic, penalty_weight=0.1)
    gan.compile(adversarial_adam(1e-2), adversarial_adam(1e-2))
    real = np.random.default_rng(0).normal(2, 0.3, (64 * 600 + 1, 1)).astype("float32")
    gan.fit(real, batch_size=64, verbose=0)
    assert np.mean(gan(tf.random.normal((1000, 2)))) == pytest.approx(2, abs=0.3)

    gan.save(tmp_path / "gan.keras")
    again = keras.saving.load_model(tmp_path / "gan.keras")
    for name in ("optimizer", "critic_optimizer"):
        pairs = zip(getattr(gan, name).variables, getattr(again, name).variables, strict=True)
        for saved, restored in pairs:
            np.testing.assert_array_equal(saved, restored)


@pytest.mark.parametrize("shape", [(28, 28, 1), (9, 14, 3), (64, 43, 3)])
def test_the_generator_fits_any_shape(shape):
    assert build_dcgan_generator(shape)(tf.zeros((2, 100))).shape == (2, *shape)
