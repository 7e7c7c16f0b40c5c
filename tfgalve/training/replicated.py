"""A model's copy in training, so that the model itself never meets a strategy or an optimizer."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgalve.trainable import TrainableModel
from tfgalve.training.cluster import Cluster


class ReplicatedModel:
    """`optimizers` are the arguments of the model's `compile`, at their peak learning rates.

    The model's frozen parts are shared with the copy, and are no part of its `state`.
    """

    def __init__(
        self, model: TrainableModel, optimizers: Sequence[keras.Optimizer], cluster: Cluster
    ) -> None:
        self.model = model
        self.cluster = cluster
        self.peaks = [float(optimizer.learning_rate) for optimizer in optimizers]
        with cluster.strategy.scope():
            self.copy = model.clone()
            self.optimizers = [each.from_config(each.get_config()) for each in optimizers]
            self.copy.compile(*self.optimizers)
        _assign(self.copy, source=model)
        self._step = tf.function(
            self._on_each_replica, autograph=False, jit_compile=cluster.uses_xla
        )

    @property
    def state(self) -> list[keras.Variable]:
        """All that a step changes and the next one depends on."""
        left_out = set(map(id, (*self.model.variables, *self.copy.metrics_variables)))
        own = [variable for variable in self.copy.variables if id(variable) not in left_out]
        return own + [variable for each in self.optimizers for variable in each.variables]

    def step(self, batch: Any, share_of_peak: float) -> None:
        self._step(batch, np.array(share_of_peak, np.float32))

    def take_metrics(self) -> dict[str, float]:
        """Means over all replicas, since they were last taken."""
        metrics = {name: float(value) for name, value in self.copy.get_metrics_result().items()}
        self.copy.reset_metrics()
        return metrics

    def update_original(self) -> None:
        _assign(self.model, source=self.copy)

    def _on_each_replica(self, batch: Any, share_of_peak: tf.Tensor) -> None:
        for optimizer, peak in zip(self.optimizers, self.peaks, strict=True):
            optimizer.learning_rate.assign(peak * share_of_peak)

        def step() -> None:
            self.copy.train_step(tf.nest.map_structure(_shard, batch))

        self.cluster.strategy.run(step)


def _assign(model: keras.Model, *, source: keras.Model) -> None:
    for weight, given in zip(model.weights, source.weights, strict=True):
        if weight is not given:
            weight.assign(given.numpy())


def _shard(rows: tf.Tensor) -> tf.Tensor:
    """This replica's. Every n-th row, since a batch can be sorted by kind."""
    context = tf.distribute.get_replica_context()
    replicas = context.num_replicas_in_sync
    if replicas == 1:
        return rows
    places = replicas * tf.range(rows.shape[0] // replicas) + context.replica_id_in_sync_group
    return tf.gather(rows, places)
