"""What an earlier run's networks give to new ones."""

from types import SimpleNamespace

import numpy as np
import pytest

from tfgalve.classifiers import build_classifier
from tfgalve.data.labelled import Labelled
from tfgalve.decision.networks import Networks
from tfgalve.gwin.generator import build_feature_generator, transform
from tfgalve.stages.settings import Settings
from tfgalve.stages.warm_start import WarmStart, carry_over, rebuilt

RNG = np.random.default_rng(0)


def test_a_classifier_with_a_new_class_knows_the_old_ones_as_before():
    earlier = build_classifier("bnn", (8, 8, 1), 3, kl_weight=1, width=4)
    model, images = rebuilt(earlier, 4, kl_weight=0.5), RNG.random((5, 8, 8, 1), np.float32)
    carry_over(earlier, model)
    assert (model(images).shape, model.head.layers[-1].kl_weight) == ((5, 4), 0.5)
    np.testing.assert_allclose(model(images)[:, :3], earlier(images), atol=1e-5)


def test_a_generator_with_a_new_class_steers_to_the_old_ones_as_before():
    earlier, model = (build_feature_generator(6, classes, width=8) for classes in (3, 4))
    earlier.set_weights([RNG.normal(size=x.shape) for x in earlier.get_weights()])
    carry_over(earlier, model)
    inputs = RNG.random((3, 6), np.float32), RNG.random((3, 100), np.float32), np.arange(3)
    np.testing.assert_allclose(transform(model, *inputs), transform(earlier, *inputs), atol=1e-4)


@pytest.mark.parametrize(
    ("order", "warm"), [([0, 1, 2], True), ([2, 0, 1], False), ([0, 1, 2, 0], False)]
)
def test_networks_on_features_are_taken_only_while_those_mean_the_same(order, warm):
    rows = np.arange(110)
    labels, head = rows % 3, build_classifier("dense", (3,), 3, kl_weight=1)
    head.head.layers[-1].kernel.assign(np.eye(3))
    record = SimpleNamespace(
        settings={"paper": False, "classifier": "hf://a/b"},
        class_names=[*"abc"],
        splits={"train": 100},
        full_length={"classifier": {"steps": 1000, "images": 100}},
    )
    earlier = SimpleNamespace(
        record=record,
        class_names=record.class_names,
        networks=Networks(head, trunk="a trunk"),
        as_fitted=SimpleNamespace(
            tune=SimpleNamespace(signals={"first_label": labels}, labels=labels)
        ),
    )
    features = Labelled(np.eye(3, dtype=np.float32)[labels][:, order], rows, labels, rows)
    start = WarmStart.of(earlier, Settings(classifier="hf://a/b"), features, features, 3)
    assert ("classifier" in start.models) == warm
    assert not warm or 100 < start.steps("classifier", usual=2000) < 200
