import keras
import numpy as np
import pytest
import tensorflow as tf

from tfgalve.classifiers import build_classifier, build_critic_like
from tfgalve.classifiers.drawn import drawn
from tfgalve.classifiers.muon import Muon, orthogonalize
from tfgalve.classifiers.opinion import form_opinion, log_odds
from tfgalve.gan import build_critic
from tfgalve.gan.losses import gradient_norms
from tfgalve.selection.scores import SCORES

pytestmark = pytest.mark.usefixtures("tf_seeded")

SMALL = {"lenet": {}, "bnn": {"width": 8}, "resnet56": {"blocks": 3, "width": 8, "bottleneck": 4}}


@pytest.mark.parametrize("name", SMALL)
def test_learns_with_compile_and_fit_and_reloads(name, tmp_path):
    labels = np.arange(256) % 2
    images = np.random.default_rng(0).normal(size=(256, 9, 12, 3)) + labels[:, None, None, None]
    images = images.astype("float32")
    model = build_classifier(name, (9, 12, 3), 2, kl_weight=1e-6, **SMALL[name])
    model.compile(keras.optimizers.Adam(1e-2))
    history = model.fit(images, labels, batch_size=16, epochs=4, verbose=0).history
    assert model.evaluate(images, labels, verbose=0, return_dict=True)["accuracy"] > 0.95
    assert (history["kl"][-1] > 0) == (name != "resnet56")
    model.save(tmp_path / "model.keras")
    again = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(again.log_probabilities(images), model.log_probabilities(images))


def test_resnet_has_the_papers_depth_and_widths():
    model = build_classifier("resnet56", (32, 32, 3), 10, kl_weight=0)
    convolutions = [x for x in model.trunk.layers if isinstance(x, keras.layers.Conv2D)]
    shortcuts, softmax = 2, 1
    assert len(convolutions) - shortcuts + softmax == 56
    assert [x.filters for x in convolutions[:4]] == [64, 16, 16, 64]


@pytest.mark.parametrize("name", [*SMALL, "strided"])
def test_a_critic_scores_each_image_alone(name):
    shape = (8, 8, 1)
    critic = build_critic_like(name, shape, **SMALL[name]) if name in SMALL else build_critic(shape)
    one, other = (tf.random.normal((4, *shape), seed=seed) for seed in (1, 2))
    other = tf.concat([one[:1], 5 * other[1:]], 0)

    def score(images):
        return critic(images, training=True)

    np.testing.assert_allclose(score(one)[0], score(other)[0], atol=1e-5)
    norms = [gradient_norms(score, images)[0] for images in (one, other)]
    np.testing.assert_allclose(*norms, rtol=1e-4)


def test_label_is_from_the_mean_and_certainty_from_the_median():
    draws = np.log([[[0.45, 0.55]], [[0.4, 0.6]], [[0.99, 0.01]]]).astype("float32")
    opinion = form_opinion(tf.constant(draws))
    assert opinion.label.numpy().tolist() == [0]
    assert float(opinion.certainty[0]) == pytest.approx(0.45)


def test_margins_rank_where_probabilities_have_rounded_to_one():
    margins = log_odds(tf.constant([[98.0, 0], [99, 0], [0, -np.inf]]), tf.zeros(3, tf.int32))
    assert margins.numpy()[:2].tolist() == [98, 99]


@pytest.mark.parametrize("score", SCORES)
def test_every_score_prefers_a_unanimous_peak_to_disagreement(score):
    peaked, split = [[0.98, 0.01, 0.01]] * 3, 0.1 + 0.7 * np.eye(3)
    opinion = form_opinion(tf.math.log(tf.constant(np.stack([peaked, split], 1), tf.float32)))
    signals = {
        "margin": opinion.margin,
        "prominence": opinion.prominence,
        "confidence": tf.sigmoid(opinion.margin),
        "first_certainty": opinion.certainty,
        "entropy": opinion.entropy,
        "reliability": 0.5,
        "closeness": 0,
    }
    sure, unsure = SCORES[score](signals)
    assert sure > unsure


def test_orthogonalizing_levels_singular_values():
    uneven = tf.random.normal((64, 16)) * np.geomspace(1, 0.2, 16).astype("float32")
    singular = np.linalg.svd(orthogonalize(uneven), compute_uv=False)
    assert 0.6 < singular.min() <= singular.max() < 1.3


def test_muon_steps_a_convolution_alike_in_all_directions():
    layer = keras.layers.Conv2D(16, 3, use_bias=False, kernel_initializer="zeros")
    layer.build((None, 8, 8, 4))
    gradient = tf.random.normal(layer.kernel.shape) * np.geomspace(1, 0.2, 16).astype("float32")
    Muon(1.0, None).apply([gradient], layer.trainable_weights)
    step = layer.kernel.numpy().reshape(36, 16)
    expected = -0.2 * 6 * orthogonalize(tf.reshape(gradient, (36, 16)))
    np.testing.assert_allclose(step, expected, atol=1e-3)


@pytest.mark.parametrize("sizes", [{}, {"draw_convolutions": True}])
def test_the_fast_form_gives_the_same_draws(sizes):
    classifier = build_classifier("lenet", (8, 8, 1), 3, kl_weight=0, **sizes)
    images = tf.random.normal((5, 8, 8, 1))
    draws = classifier.log_probabilities(images)
    assert np.ptp(draws, axis=0).min() > 1e-4
    np.testing.assert_allclose(drawn(classifier).log_probabilities(images), draws, atol=1e-5)
    fast = drawn(classifier)
    assert drawn(fast) is fast
