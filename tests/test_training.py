"""The training loop, on models of a few weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tfgalve.adam import FusedAdam
from tfgalve.classifiers import Classifier, build_classifier, precision
from tfgalve.galve import Reliability
from tfgalve.training import loop
from tfgalve.training.cluster import Cluster
from tfgalve.training.replicated import ReplicatedModel
from tfgalve.training.tensorboard import StageLog
from tfgalve.training.time_budget import Length, TimeBudget

pytestmark = pytest.mark.usefixtures("tf_seeded")

ALONE = Cluster(tf.distribute.get_strategy())


def stack(*layers):
    return keras.Sequential([keras.Input((2,)), *layers])


def train(folder, make_batch, length, time_budget=None):
    model = Classifier(stack(keras.layers.Identity()), stack(keras.layers.Dense(2)))
    time_budget = time_budget or TimeBudget(None, None, 0, {})
    trainer = loop.Trainer(time_budget, 0, ALONE, folder / "logs", folder)
    trainer.train("stage", model, [keras.optimizers.SGD(1.0)], make_batch, length, lambda _: None)
    return trainer.efforts["stage"]


@pytest.fixture
def clock(monkeypatch):
    """Each batch takes a second, and nothing else takes any time."""

    class Clock:
        now, stop_at = 0.0, None

        def make_batch(self, step, rng):
            if step == self.stop_at:
                raise KeyboardInterrupt
            self.now += 1
            return np.ones((4, 2), "float32"), np.arange(4) % 2

    clock = Clock()
    monkeypatch.setattr("time.monotonic", lambda: clock.now)
    return clock


def test_a_stage_ends_at_its_deadline_with_its_learning_rate_run_down(clock, tmp_path, monkeypatch):
    rates, step = [], ReplicatedModel.step

    def noting(replicated, *arguments):
        step(replicated, *arguments)
        rates.append(float(replicated.optimizers[0].learning_rate))

    monkeypatch.setattr(ReplicatedModel, "step", noting)
    effort = train(tmp_path, clock.make_batch, Length(steps=500, deadline=100))
    assert effort == {"steps": 100, "seconds": 100}
    assert max(rates[0], rates[-1]) < 0.02
    assert max(rates) == pytest.approx(1, abs=0.02)


def test_the_minutes_of_a_resumed_run_count_what_was_trained_before(clock, tmp_path):
    clock.stop_at = 70  # The last checkpoint is at 62.
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, clock.make_batch, Length(deadline=100))
    clock.now, clock.stop_at = 1000, None
    time_budget = TimeBudget(5, None, clock.now, {})
    effort = train(tmp_path, clock.make_batch, Length(deadline=1100), time_budget)
    assert effort == {"steps": 100, "seconds": 100}
    assert (clock.now, time_budget.deadline) == (1100 - 62, 1300 - 62)


def test_frozen_parts_are_neither_copied_nor_checkpointed():
    model = Reliability(stack(keras.layers.Dense(1)), stack(keras.layers.Dense(2)))
    replicated = ReplicatedModel(model, [keras.optimizers.SGD()], ALONE)
    assert replicated.copy.generator is model.generator
    shapes = [tuple(variable.shape) for variable in replicated.state]
    assert (2, 1) in shapes
    assert (2, 2) not in shapes


def test_only_the_copy_in_training_has_low_precision(monkeypatch):
    monkeypatch.setattr(precision, "has_fast_bfloat16", lambda: True)
    model = build_classifier("bnn", (8, 8, 1), 2, kl_weight=0, width=8)
    copy = ReplicatedModel(model, [keras.optimizers.SGD()], ALONE).copy
    precision.use_mixed_precision(copy)
    assert {layer.compute_dtype for layer in copy.trunk.layers} == {"bfloat16"}
    assert {weight.dtype for weight in copy.weights} == {"float32"}
    assert model.trunk(tf.zeros((1, 8, 8, 1))).dtype == tf.float32


@pytest.mark.parametrize("options", [{}, {"beta_1": 0.5, "weight_decay": 0.1}, {"amsgrad": True}])
def test_the_fused_adam_takes_keras_s_steps(options):
    gradients, results = tf.random.normal((5, 3, 2)), []
    for kind in (keras.optimizers.Adam, FusedAdam):
        optimizer, weight = kind(0.1, **options), keras.Variable(np.ones((3, 2), "float32"))
        for gradient in gradients:
            optimizer.apply([gradient], [weight])
        results.append(weight.numpy())
    np.testing.assert_allclose(*results, atol=1e-5)


def test_a_grid_of_images_is_as_wide_as_its_shortest_row(tmp_path):
    with StageLog(tmp_path) as log:
        log.images("grid", -np.ones((11, 4, 4, 1), "float32"), tf.ones((16, 4, 4, 1)))
    (event,) = EventAccumulator(str(tmp_path)).Reload().Tensors("grid")
    grid = tf.io.decode_png(event.tensor_proto.string_val[-1]).numpy()[..., 0]
    np.testing.assert_array_equal(grid, np.repeat([[0], [255]], 4, 0).repeat(44, 1))
