import json
from dataclasses import replace

import keras
import numpy as np
import pytest
from by_brightness import brightness_classifier, dark_and_bright
from pictures import noise
from PIL import Image
from scipy import special

from tfgalve.data.batches import to_inputs
from tfgalve.gan import WGANGP
from tfgalve.gwin import Relabeller
from tfgalve.reproduce import galve, gwin
from tfgalve.reproduce.experiment import Experiment
from tfgalve.selection import distances
from tfgalve.selection.metrics import risk_curve
from tfgalve.stages import classifier as classifying
from tfgalve.stages import galve as galve_stages
from tfgalve.stages import recipes
from tfgalve.stages.settings import Settings
from tfgalve.training.loop import Trainer
from tfgalve.training.time_budget import Length


@pytest.fixture(scope="module")
def data(clothes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    images, labels = clothes["x_train"][:1500, 3:27:3, 3:27:3], clothes["y_train"][:1500]
    np.savez(folder / "small.npz", x_train=images, y_train=labels)
    np.savez(folder / "noise.npz", x_train=noise(50, 8, 8), y_train=np.zeros(50, int))
    return folder


@pytest.fixture
def reproduce(cli, data, tmp_path, monkeypatch):
    """Run the command; give its results, its splits, and each model that it trained."""
    models, train = {}, Trainer.train

    def briefly(trainer, stage, model, optimizers, make_batch, length, *rest):
        models[(trainer.logs / stage).relative_to(tmp_path / "logs").as_posix()] = model
        length = Length(3) if isinstance(model, WGANGP) else length
        train(trainer, stage, model, optimizers, make_batch, length, lambda _: None, *rest[1:])

    def run(method):
        options = ("--out", tmp_path, "--steps", 40, "--strangers", data / "noise.npz")
        assert cli("reproduce", method, data / "small.npz", *options)[0] == 0
        same = Experiment.start(data / "small.npz", tmp_path / "again", Settings())
        return json.loads((tmp_path / f"{method}.json").read_bytes()), same, models

    monkeypatch.setattr(Trainer, "train", briefly)
    return run


@pytest.mark.slow
def test_galve_reports_what_its_networks_do(reproduce, tmp_path, monkeypatch):
    monkeypatch.setattr(galve, "EXPANSIONS", (1.1, 4.0))
    monkeypatch.setattr(recipes, "OURS", replace(recipes.OURS, expansions=(4.0,)))
    results, experiment, models = reproduce("galve")
    test = experiment.test
    errors = results["scores"]["logit margin"]["errors"]
    assert results["error"] > errors[0] > errors[-1]
    assert {"GAN", "GALVE", "c = 4", "Mahalanobis", "nearest neighbour"} <= set(results["scores"])
    assert "5.16 / 3.18 / 2.43 / 1.90" in (tmp_path / "galve.md").read_text(encoding="utf-8")
    assert all(Image.open(tmp_path / f"figure-{number}.png").width for number in (4, 5, 6))

    inputs = to_inputs(np.concatenate([test.images, noise(50, 8, 8, 1)]))
    chances = np.exp(models["classifier"].log_probabilities(inputs), dtype=float).mean(0)
    wrong, confidence = chances.argmax(1)[: len(test)] != test.labels, chances.max(1)
    assert results["error"] == pytest.approx(100 * wrong.mean())
    critic = models["gan"].critic
    centre = np.mean(critic(experiment.context("").watched))
    scores = {
        "confidence": confidence,
        "GAN": confidence * special.expit(critic(inputs)[:, 0] - centre),
        "GALVE": confidence * models["R, c = 1.1"](inputs).numpy(),
        "c = 4": confidence * models["R, c = 4"](inputs).numpy(),
        "our R times C": confidence * models["reliability"](inputs).numpy(),
    }
    for name, score in scores.items():
        familiar, strange = np.split(score, [len(test)])
        surest = wrong[np.argsort(-familiar)]
        expected = [100 * surest[: round(c * len(test))].mean() for c in (0.9, 0.7, 0.5, 0.3)]
        found = results["scores"][name]
        assert found["errors"] == pytest.approx(expected, abs=1), name
        ahead = 100 * np.mean(familiar[:, None] > strange)
        assert found["stranger_auroc"] == pytest.approx(ahead, abs=0.1), name
        answered = 100 * np.mean(strange > np.quantile(familiar, 0.15))
        assert found["strangers_answered"] == pytest.approx(answered, abs=2.1), name


@pytest.mark.slow
def test_gwin_reports_what_its_networks_do(reproduce, tmp_path):
    results, experiment, models = reproduce("gwin")
    test = experiment.test
    for name in ("lenet", "bnn"):
        assert np.shape(list(results[name]["mean"].values())) == (3, 5, 6)
        assert Image.open(tmp_path / f"figure-2-{name}.png").width
        right = np.argmax(models[f"{name}/classifier"](to_inputs(test.images)), 1) == test.labels
        assert results[name]["accuracy"] == pytest.approx(100 * right.mean(), abs=2)
        assert models[f"{name}/ours/gwin"].classifier is models[f"{name}/classifier"]
        assert np.shape(list(results[name]["strangers"].values())) == (3, 5)
    assert np.max(results["lenet"]["spread"][gwin.OURS]) > 0
    page = (tmp_path / "gwin.md").read_text(encoding="utf-8")
    assert "| 0.90 | 30.29 | 64.14 | 73.18 |" in page
    assert page.count("| τ | without GWIN | the poster's generator | our generator |") == 2


def test_gwins_table_for_networks_whose_answers_are_known(tmp_path):
    """The classifier calls dark images bright, with a certainty of 0.85. The encoder is right.

    The poster's generator makes every image bright, and ours makes it what it is steered to.
    """
    images, labels = dark_and_bright(1000)
    experiment = Experiment.start((images, labels), tmp_path, Settings(max_error=0.2))
    classifier = brightness_classifier(slope=4, bias=4.2)
    image, z, steering = keras.Input((8, 8, 1)), keras.Input((1,)), keras.Input((2,))
    level = keras.ops.reshape(20 * steering[:, 1] - 10 + 0 * z[:, 0], (-1, 1, 1, 1))
    poster = Relabeller(keras.Model([image, z], 0 * image + 10 + 0 * z[:, :, None, None]))
    ours = Relabeller(keras.Model([image, z, steering], 0 * image + level), brightness_classifier())

    found = gwin._over_draws(experiment, classifier, poster, ours)
    dark = 100 * np.mean(experiment.test.labels == 0)
    assert found["accuracy"] == pytest.approx(100 - dark)
    assert found["overall"][gwin.POSTER] == pytest.approx([100 - dark] * 5)
    for way in (gwin.OURS, gwin.CONTROL):
        assert found["mean"][way][0] == [0] * 6  # Nothing is rejected at 0.7.
        assert found["mean"][way][3] == pytest.approx([dark, 0, 100, 100, dark, -100])

    strangers = np.full((4, 8, 8, 1), 50, np.uint8)
    unsure = Relabeller(ours.generator, brightness_classifier(slope=0.1))
    assert gwin._strangers_answered(classifier, poster, unsure, strangers) == {
        gwin.ALONE: [100, 100, 0, 0, 0],
        gwin.POSTER: [100] * 5,
        gwin.OURS: [100, 100, 0, 0, 0],
    }


@pytest.mark.slow
def test_the_published_resnet_steps_as_classifier_and_as_r(tmp_path):
    data, settings = (noise(200, 8, 8, 3), np.arange(200) % 2), Settings(0.2, paper=True, steps=1)
    context = Experiment.start(data, tmp_path, settings).context("", "resnet56")
    classifier = classifying.new_classifier(context)
    classifying.train_classifier(context, classifier)
    reliability = galve_stages.train_reliability(context, galve_stages.new_gan(context), None)
    assert reliability.network.count_params() > 0.9 * classifier.count_params()
    assert np.isfinite(reliability(context.watched)).all()
    assert set(context.trainer.efforts) == {"classifier", "reliability"}


def test_the_posters_columns():
    """Of ten images, four are rejected at 0.7; one was right before, and three are after."""
    certainty, right = np.repeat([0.5, 1.0], [4, 6]), np.array([1, 0, 0, 0, 1, 1, 1, 1, 1, 0], bool)
    row = gwin._table_1(certainty, right, certainty < 1, np.array([1, 1, 1, 0], bool))[0]
    assert row == pytest.approx([40, 25, 75, 50, 20, -50])


def test_error_at_a_coverage_inside_a_tie():
    curve = risk_curve(np.array([2, 2, 1, 1]), np.array([True, True, False, True]))
    assert [curve.risk_at(c) for c in (0.5, 0.75, 1)] == pytest.approx([0, 0.5 / 3, 0.25])


def test_the_controls_have_their_closed_forms():
    known = np.random.default_rng(0).normal(size=(20_000, 2)) * [1, 10]
    found = distances.mahalanobis(np.array([[3.0, 0], [0, 30]]), known, np.zeros(20_000))
    np.testing.assert_allclose(found, -3, rtol=0.03)
    cosines = distances.nearest_neighbour(np.array([[5.0, 0], [1, 1]]), np.eye(2))
    np.testing.assert_allclose(cosines, [1, 0.5**0.5])
