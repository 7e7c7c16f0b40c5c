"""The one training loop: schedule, progress bar, TensorBoard, checkpoints, and divergence."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from tfgalve.trainable import TrainableModel
from tfgalve.training.checkpoints import Diverged, Position, restore_stage, save_stage
from tfgalve.training.cluster import Cluster
from tfgalve.training.replicated import ReplicatedModel
from tfgalve.training.seeding import generator_for, seed_training_noise
from tfgalve.training.tensorboard import StageLog
from tfgalve.training.time_budget import Length, TimeBudget

LOG_EVERY = 50
WATCHES = 5
WARM_UP = 0.1
CHECKPOINT_SECONDS = 30
BAR = "{desc:<22}{percentage:3.0f}% |{bar:24}| {elapsed} gone, {remaining} left"

type MakeBatch = Callable[[int, np.random.Generator], Any]


def rise_and_fall(progress: float) -> float:
    """A share of the peak learning rate. It ends near zero, whenever the end comes."""
    return max(min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP)), 0.01)


@dataclass
class Trainer:
    """Trains the stages of one run, and notes what each took in `efforts`."""

    time_budget: TimeBudget
    seed: int
    cluster: Cluster
    logs: Path
    checkpoints: Path | None = None
    efforts: dict[str, dict[str, float]] = field(default_factory=dict)

    def train(
        self,
        stage: str,
        model: TrainableModel,
        optimizers: Sequence[keras.Optimizer],
        make_batch: MakeBatch,
        length: Length,
        watch: Callable[[StageLog], None],
        prepare: Callable[[Any], None] = lambda _: None,
    ) -> None:
        """Run the model's `train_step` on `make_batch(step, rng)`.

        `model.fit` can't end on time with its learning rate run down, nor run on several workers.
        `watch` is called a few times, to log what the losses don't show. `prepare` may change
        the copy of the model that is trained, whose weights alone come back.
        """
        replicated = ReplicatedModel(model, optimizers, self.cluster)
        prepare(replicated.copy)
        seed_training_noise(replicated.copy, generator_for(self.seed, f"{stage}: noise"))
        checkpoint = self.checkpoints and self.checkpoints / f"{stage}.npz"
        step, progress, seconds = resumed = self._resume(replicated, checkpoint)
        self.time_budget.deadline -= seconds
        length = replace(length, deadline=length.deadline - seconds)
        started = since = saved = time.monotonic()
        with (
            tqdm(None, stage, 1, bar_format=BAR, mininterval=1, initial=progress) as bar,
            StageLog(self.logs / stage) as log,
        ):
            log.hyperparameters(self._hyperparameters(replicated))
            while progress < 1:
                batch = make_batch(step, generator_for(self.seed, stage, step))
                replicated.step(batch, length.rate * rise_and_fall(progress))
                if step == resumed.step:  # It has spent seconds on tracing.
                    since = time.monotonic() - resumed.seconds
                    bar.unpause()
                log.step = step = step + 1
                before = progress
                progress = float(self.cluster.from_chief(length.progress(step, since)))
                seconds = resumed.seconds + time.monotonic() - started
                bar.update(progress - bar.n)
                if int(WATCHES * progress) > int(WATCHES * before):
                    replicated.update_original()
                    watch(log)
                if step % LOG_EVERY == 0 or progress == 1:
                    log.scalars(_checked(stage, replicated, finished=progress == 1))
                if checkpoint and (progress == 1 or time.monotonic() > saved + CHECKPOINT_SECONDS):
                    save_stage(checkpoint, replicated.state, Position(step, progress, seconds))
                    saved = time.monotonic()
        self.efforts[stage] = {"steps": step, "seconds": round(seconds, 1)}

    def _resume(self, replicated: ReplicatedModel, checkpoint: Path | None) -> Position:
        own = restore_stage(checkpoint, replicated.state) if checkpoint else Position()
        step, progress, seconds = self.cluster.from_chief(own).tolist()
        # Only the chief has checkpoints, so the workers need no shared disk.
        self.cluster.broadcast(replicated.state)
        if progress == 1:  # No step is left, and so no later update.
            replicated.update_original()
        return Position(int(step), progress, seconds)

    def _hyperparameters(self, replicated: ReplicatedModel) -> dict[str, Any]:
        model = replicated.model
        return {
            "minutes": self.time_budget.minutes,
            "steps": self.time_budget.steps,
            "seed": self.seed,
            **{name: getattr(model, name) for name in model.options},
            "optimizer": type(replicated.optimizers[0]).__name__,
            "learning_rate": replicated.peaks[0],
            "parameters": sum(math.prod(weight.shape) for weight in model.trainable_weights),
            "replicas": self.cluster.replicas,
        }


def _checked(stage: str, replicated: ReplicatedModel, *, finished: bool) -> dict[str, float]:
    metrics = replicated.take_metrics()
    weights = replicated.model.get_weights() if finished else []
    if all(np.isfinite(values).all() for values in (*metrics.values(), *weights)):
        return metrics
    raise Diverged(f"The training of the stage {stage!r} diverged.")
