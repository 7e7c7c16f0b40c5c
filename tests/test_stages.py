"""What each stage trains and chooses, without a whole `fit`."""

import random
from dataclasses import replace

import keras
import numpy as np
import pytest
from by_brightness import brightness_classifier, dark_and_bright

from tfgalve.data.batches import to_inputs
from tfgalve.decision.networks import Networks
from tfgalve.galve import Reliability
from tfgalve.galve.strangers import NEGATIVES
from tfgalve.reproduce.experiment import Experiment
from tfgalve.stages import classifier as classifying
from tfgalve.stages import galve, gwin, order, recipes
from tfgalve.stages.settings import Settings
from tfgalve.stages.spaces import Features
from tfgalve.training.loop import Trainer

GALVE, GWIN = {"gan", "reliability"}, {"gwin", "encoder"}


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    out = tmp_path_factory.mktemp("stages")
    return Experiment.start(dark_and_bright(600), out, Settings(max_error=0.2, steps=2))


@pytest.fixture
def untrained(monkeypatch):
    """Stages take no steps. For each, this holds its model and its first batch."""
    stages = {}

    def train(self, stage, model, optimizers, make_batch, *_):
        stages[stage] = model, make_batch(0, np.random.default_rng(0))

    monkeypatch.setattr(Trainer, "train", train)
    return stages


def networks_of(context, strangers=None):
    plan = order.plan_stages(context.settings, context.recipe, context.space, None)
    return order.train_networks(context, plan, strangers, 0)


@pytest.mark.parametrize(
    ("settings", "stages"),
    [
        ({}, {"classifier", *GALVE, *GWIN}),
        ({"gate": False, "relabel": False}, {"classifier"}),
        ({"gate": False, "score": "galve"}, {"classifier", *GALVE, *GWIN}),
        ({"gate": False, "paper": True}, {"classifier", *GALVE, "gwin"}),
        ({"gate": False, "paper": True, "score": "margin"}, {"classifier", "gwin"}),
        ({"score": "critic", "relabel": False}, {"classifier", "gan"}),
        ({"minutes": 0.9}, {"classifier", *GALVE}),
        ({"minutes": 0.9, "relabel": True}, {"classifier", *GALVE, *GWIN}),
    ],
)
def test_the_settings_choose_the_stages(experiment, settings, stages):
    settings = Settings(**settings)
    recipe = recipes.recipe_for(settings)
    space = experiment.context("", recipe=recipe).space
    assert set(order.plan_stages(settings, recipe, space, None).shares) == stages


def test_on_features_a_frozen_classifier_is_ranked_by_prominence():
    space, frozen = Features((4,), (), ()), brightness_classifier()
    plan = order.plan_stages(Settings(), recipes.OURS, space, frozen)
    assert (set(plan.shares), plan.scores) == (GALVE | GWIN, ("prominence",))


def test_the_seed_alone_sets_the_initial_weights_and_no_global_generator(experiment, monkeypatch):
    def weights(seed):
        context = experiment.context("", "lenet", seed=seed)
        relabeller = gwin.new_relabeller(context, classifying.new_encoder(context))
        gan = gwin.new_gan(context, relabeller, classifying.new_classifier(context))
        return [
            w.numpy() for model in (relabeller, gan, galve.new_gan(context)) for w in model.weights
        ]

    for module in (random, np.random):
        monkeypatch.setattr(module, "seed", lambda *_: pytest.fail("It was reseeded."))
    first, again, other = weights(1), weights(1), weights(2)
    assert all(np.array_equal(*pair) for pair in zip(first, again, strict=True))
    assert not any(np.array_equal(a, b) for a, b in zip(first, other, strict=True) if np.ptp(a))


def test_score_critic_takes_the_critic_as_it_stands(experiment, untrained):
    context = experiment.context("", "lenet", score="critic", gate=True, relabel=False)
    networks, options = networks_of(context)
    assert (list(untrained), options.scores) == (["gan", "classifier"], ["critic"])
    scores = untrained["gan"][0].critic(context.watched).numpy()
    logits = networks.reliability.network(context.watched)
    np.testing.assert_allclose(logits, scores - scores.mean(), atol=1e-5)


@pytest.mark.parametrize(
    ("refused", "chosen"), [({4: 0.5, 8: 0.7, 2: 0.6}, 8), ({4: 0.5, 8: 0.4, 2: 0.51}, 4)]
)
def test_c_is_the_first_unless_another_clearly_refuses_more(
    experiment, untrained, monkeypatch, refused, chosen
):
    monkeypatch.setattr(galve, "_refused", lambda _, each, __: refused[each.expansion])
    context = experiment.context("")
    reliability = galve.train_reliability(context, galve.new_gan(context), None)
    assert untrained["reliability"][0] is reliability
    assert reliability.expansion == chosen


def test_r_has_a_tightened_head_for_each_kind_and_never_trains_on_its_probes(experiment, untrained):
    strangers = np.zeros((10, 8, 8, 1), np.uint8)
    strangers[1::2] = 255
    context = experiment.context("", expansion=4)
    reliability = galve.train_reliability(context, galve.new_gan(context), strangers)
    ((_, negatives, heads),) = untrained["reliability"][1]
    assert set(heads) == set(range(1, len(set(NEGATIVES)) + 2))
    assert set(negatives[heads == heads.max()].ravel()) == {-1}
    (probe,) = galve._probes(context, strangers)
    assert set(probe(negatives, np.random.default_rng(0)).ravel()) == {1}
    logits = reliability.network(to_inputs(context.train.images)).numpy()
    assert (logits[:, 1:] > logits[:, :1]).all()  # They began equal.


@pytest.mark.parametrize(
    ("refused", "changes", "is_gate"),
    [
        (0.3, {}, True),
        (0.2, {}, False),
        (0.2, {"gate": True}, True),
        (0.3, {"recipe": replace(recipes.OURS, uses_gate=False)}, False),
    ],
)
def test_r_is_a_gate_if_it_refuses_enough_or_is_asked_to_be(
    experiment, untrained, monkeypatch, refused, changes, is_gate
):
    monkeypatch.setattr(galve, "_refused", lambda *_: refused)
    context = experiment.context("", "lenet", expansion=4, relabel=False, **changes)
    assert networks_of(context)[1].gate is is_gate


def test_refused_strangers_are_those_below_the_familiar_images(experiment):
    """This R rises with brightness."""
    network = brightness_classifier().trunk
    reliability, context = Reliability(network, network), experiment.context("")
    kinds = [lambda images, _, level=level: np.full_like(images, level) for level in (-1, 0, 0, 1)]
    assert galve._refused(context, reliability, kinds) == pytest.approx(0.25, abs=0.02)


def test_the_papers_recipe_has_the_published_networks(experiment, untrained):
    context = experiment.context("", "lenet", recipes.PAPERS)
    networks, options = networks_of(context)
    assert list(untrained) == ["gan", "reliability", "classifier", "gwin"]
    assert (options.scores, options.gate) == (["galve"], False)
    assert len(untrained["reliability"][1]) == 1  # No negatives but G(cz).
    assert isinstance(networks.classifier.trunk.layers[0], keras.layers.Identity)
    for stage in ("gan", "gwin"):
        gan, _ = untrained[stage]
        assert (gan.critic_steps, gan.critic.layers[0].layers[0].filters) == (5, 6)
    assert untrained["gwin"][0].change_weight == 0


def test_gwin_is_shown_confident_images_of_the_class_that_it_must_reach(experiment):
    make_batch = gwin.batch_maker(experiment.context(""), brightness_classifier(), steered=True)
    (images, examples), targets = make_batch(0, np.random.default_rng(0))
    np.testing.assert_array_equal(examples.mean(axis=(1, 2, 3)) > 0, targets)
    # A third of the targets are the runner-up class.
    assert 0.15 < np.mean((images.mean(axis=(1, 2, 3)) > 0) != targets) < 0.5


@pytest.mark.parametrize(("first", "second", "trusted"), [(5, -5, 0), (-5, 5, 1)])
def test_pooling_follows_the_opinion_that_is_right(experiment, first, second, trusted):
    context = experiment.context("")
    relabeller = gwin.new_relabeller(context, brightness_classifier(second))
    gwin.fit_pooling(context, relabeller, brightness_classifier(first))
    assert relabeller.pooling[trusted] > relabeller.pooling[1 - trusted] + 0.3
    assert (relabeller.shifts, relabeller.mirror) == (False, False)  # They add nothing here.


def test_further_views_are_taken_only_of_images_near_the_threshold(experiment):
    context = experiment.context("")
    relabeller = gwin.new_relabeller(context, classifying.new_encoder(context))
    images, first = context.watched, np.zeros((len(context.watched), 2), np.float32)
    with_all = relabeller.believe(images, first).numpy()
    with_one = relabeller.pooled(first, relabeller.encoder(images)).numpy()
    margins = np.abs(with_one[:, 0] - with_one[:, 1])
    low, high = relabeller.torn_between = np.quantile(margins, [0.3, 0.6]).tolist()
    torn = (low <= margins) & (margins < high)
    assert not np.allclose(with_all, with_one, atol=1e-4)
    expected = np.where(torn[:, None], with_all, with_one)
    np.testing.assert_allclose(relabeller.believe(images, first), expected, atol=1e-5)

    gwin.spare_views(context, relabeller, brightness_classifier())
    plain = relabeller.pooled(0, relabeller.encoder(to_inputs(context.tune.images))).numpy()
    (low, high), margins = relabeller.torn_between, np.abs(plain[:, 0] - plain[:, 1])
    assert 0 < np.mean((low <= margins) & (margins < high)) <= gwin.TORN_SHARE + 0.02


def test_an_images_signals_depend_neither_on_the_call_nor_on_its_batch(experiment):
    context = experiment.context("")
    relabeller = gwin.new_relabeller(context, classifying.new_encoder(context))
    last = relabeller.generator.weights[-2]  # It starts at zero, which would hide z.
    last.assign(np.random.default_rng(0).normal(size=last.shape))
    gate = galve.plain_critic(context, galve.new_gan(context))
    networks = Networks(classifying.new_classifier(context), gate, relabeller)
    among = networks.signals(context.watched[:5])
    for each in (networks, networks.for_prediction):
        for name, values in each.signals(context.watched[3:4]).items():
            np.testing.assert_allclose(values, among[name][3:4], atol=1e-4, err_msg=name)


def test_a_classifier_that_knows_one_class_alone_still_gives_gwin_its_batches(tmp_path):
    data = dark_and_bright(600)[0], np.arange(600) % 4
    context = Experiment.start(data, tmp_path, Settings(max_error=0.2)).context("")
    classifier = classifying.new_classifier(context)
    classifier.head.layers[-1].bias.assign([9, 5, 0, 0])
    _, targets = gwin.batch_maker(context, classifier, steered=True)(0, np.random.default_rng(0))
    assert set(targets) == {0}
