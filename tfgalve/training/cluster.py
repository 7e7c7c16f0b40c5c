"""The devices and workers that train together."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfgalve.errors import BadInput

# Each needs two images of the smallest batch.
MOST_REPLICAS = 32
LOST = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


@dataclass(frozen=True)
class Cluster:
    """The devices of one machine, which is its own chief."""

    strategy: tf.distribute.Strategy

    def __post_init__(self) -> None:
        if self.replicas > MOST_REPLICAS:
            raise BadInput(f"{self.replicas} devices are too many. Use at most {MOST_REPLICAS}.")

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    @property
    def uses_xla(self) -> bool:
        """XLA loses on a CPU, and can't compile the exchange of gradients between replicas."""
        return bool(gpus()) and self.replicas == 1

    @contextmanager
    def staying_together(self) -> Iterator[None]:
        """Within it, the loss of a worker is reported as such."""
        yield

    def folder(self, chiefs: Path) -> Path:
        """Where this process writes."""
        return chiefs

    def from_chief(self, values: ArrayLike) -> np.ndarray:
        """The chief's `values`, as float64."""
        return np.asarray(values, float)

    def broadcast(self, variables: Sequence[keras.Variable]) -> None:
        """Give these the values that the chief's have."""

    def all_have(self, digest: str) -> bool:
        return True


class Workers(Cluster):
    """Several machines. Each must make the same calls in the same order."""

    @property
    def uses_xla(self) -> bool:
        return False

    @contextmanager
    def staying_together(self) -> Iterator[None]:
        try:
            yield
        except LOST as error:
            raise BadInput(
                "A worker has stopped, or can't be reached. Start every worker again with the same "
                "command, and the run goes on from its last checkpoint."
            ) from error

    def folder(self, chiefs: Path) -> Path:
        """For all but the chief, a folder that goes when the process ends."""
        if self.strategy.extended.should_checkpoint:
            return chiefs
        scratch = tempfile.mkdtemp(prefix="tfgalve-worker-")
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        return Path(scratch)

    def from_chief(self, values: ArrayLike) -> np.ndarray:
        own = np.asarray(values, float)
        return self._sum(lambda replica: np.zeros_like(own) if replica else own)

    def broadcast(self, variables: Sequence[keras.Variable]) -> None:
        values = [variable.numpy() for variable in variables]
        chiefs = self.from_chief(np.concatenate([x.ravel() for x in values], dtype=float))
        parts = np.split(chiefs, np.cumsum([x.size for x in values])[:-1])
        for variable, part in zip(variables, parts, strict=True):
            variable.assign(part.reshape(variable.shape).astype(variable.dtype))

    def all_have(self, digest: str) -> bool:
        own = list(bytes.fromhex(digest))
        differs = np.array(self.from_chief(own).tolist() != own, float)
        return not self._sum(lambda _: differs)

    def _sum(self, of_replica: Callable[[int], np.ndarray]) -> np.ndarray:
        values = self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(of_replica(context.replica_id_in_sync_group))
        )
        return self.strategy.reduce("SUM", values, axis=None).numpy()


def gpus() -> list[str]:
    return [device.name for device in tf.config.list_logical_devices("GPU")]


@cache
def this_machine() -> Cluster:
    several = len(gpus()) > 1
    return Cluster(
        tf.distribute.MirroredStrategy(gpus()) if several else tf.distribute.get_strategy()
    )


@cache
def join() -> Cluster:
    """The workers that TF_CONFIG names, once all have started; without it, this machine."""
    if not os.environ.get("TF_CONFIG"):
        return this_machine()
    try:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise BadInput(
            f"Can't join the workers in TF_CONFIG ({error}). It must be JSON with a cluster and a "
            "task, and fit must be this process's first use of TensorFlow. Unset it to train alone."
        ) from error
    return Workers(strategy)
