"""Find on the tune split which pixels the user's model expects, and what its outputs mean."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from scipy import special

from tfgalve.classifiers import own
from tfgalve.data.labelled import Labelled
from tfgalve.data.preprocessing import PREPROCESSING
from tfgalve.decision.batched import SMALL_BATCH, Batched
from tfgalve.stages.class_order import believed_order

TRIED_IMAGES, TRIED_PER_CLASS = 300, 20
# Preprocessings that come this close to the best accuracy are told apart by their loss.
CLOSE_ACCURACY = 0.02
# Pixels that are far too large cost little accuracy, but push every probability to 0 or 1.
LABEL_SMOOTHING = 1e-3
BY_CHANCE = 0.01


@dataclass(frozen=True)
class Trial:
    """One preprocessing, with the `order` of classes that its answers bear out."""

    preprocessing: str
    gives_probabilities: bool
    order: np.ndarray
    right: np.ndarray
    losses: np.ndarray

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def guesses(self) -> bool:
        return special.bdtrc(self.right.sum() - 1, self.right.size, 1 / self.order.size) > BY_CHANCE

    @property
    def options(self) -> dict[str, Any]:
        return _options(self.preprocessing, self.gives_probabilities, self.order)

    def is_worse_than(self, other: Trial) -> bool:
        """By over two standard errors of the loss."""
        excess = self.losses - other.losses
        return bool(excess.mean() > 2 * excess.std() / np.sqrt(excess.size))


def best_trial(
    model: keras.Model, tune: Labelled, preprocessings: list[str], order: np.ndarray, *, fixed: bool
) -> Trial:
    """Among equals, the first of `preprocessings`. A `fixed` order is not questioned."""
    rows = np.random.default_rng(0).permutation(len(tune))

    def best_of(names: list[str], count: int) -> Trial:
        tried = tune[np.sort(rows[:count])]
        return _best([_trial(model, name, tried, order, fixed) for name in names])

    best = best_of(preprocessings, TRIED_IMAGES)
    # With many classes, it takes more images to prove another order.
    if not fixed and (more := min(TRIED_PER_CLASS * order.size, len(tune))) > TRIED_IMAGES:
        return best_of(preprocessings if best.guesses else [best.preprocessing], more)
    return best


def _best(trials: list[Trial]) -> Trial:
    highest = max(trial.accuracy for trial in trials)
    close = [trial for trial in trials if trial.accuracy >= highest - CLOSE_ACCURACY]
    lowest = min(close, key=lambda trial: trial.losses.mean())
    return next(trial for trial in close if not trial.is_worse_than(lowest))


def _trial(model: keras.Model, name: str, tried: Labelled, order: np.ndarray, fixed: bool) -> Trial:
    outputs = Batched(
        lambda x: own.last_output(model, own.as_expected(x, model, PREPROCESSING[name].name)),
        f"Trying the classifier with --preprocessing {name}",
        SMALL_BATCH,
    )(tried.images)
    probabilities = bool(((outputs >= 0) & (outputs <= 1)).all())
    reader = own.OwnModel(model, **_options(name, probabilities, np.arange(order.size)))
    logs = reader.read(outputs).numpy()
    answers = logs.argmax(1)
    if not fixed:
        order = believed_order(tried.labels, answers, order)
    wanted = order[tried.labels]
    losses = -logs[np.arange(len(logs)), wanted] - LABEL_SMOOTHING * logs.mean(1)
    return Trial(name, probabilities, order, answers == wanted, losses)


def _options(preprocessing: str, gives_probabilities: bool, order: np.ndarray) -> dict[str, Any]:
    return {
        "pixel_range": PREPROCESSING[preprocessing].name,
        "gives_probabilities": gives_probabilities,
        "order": order.tolist(),
    }
