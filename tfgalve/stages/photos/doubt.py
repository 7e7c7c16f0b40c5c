"""Join two looks into a cascade: which images get the second, and how much it counts."""

from typing import NamedTuple

import numpy as np

from tfgalve.classifiers.opinion import log_odds
from tfgalve.classifiers.photos.cascade import Cascade
from tfgalve.classifiers.photos.look import Look
from tfgalve.data.labelled import Labelled
from tfgalve.selection.binomial import Budget
from tfgalve.selection.policy import Evidence
from tfgalve.selection.search import Options, Search, thresholds_passing
from tfgalve.selection.units import Units
from tfgalve.stages.pooling import best_pool

# Of the images, those that get the second look.
SHARES = (0.1, 0.2, 0.4, 0.7, 1.0)
# A larger share is slower. It must save this many of the hand-offs, and this many of all images.
HAND_OFFS_SAVED, COVERAGE_GAINED = 0.25, 0.1
# Or a smaller one must add this share, and this many, to the errors that both looks make.
ERRORS_ADDED, ERRORS_BY_CHANCE = 0.25, 4


class Opinion(NamedTuple):
    """A look, its `features` of some images, and its logits for the first of them, out of fold."""

    look: Look
    logits: np.ndarray
    features: Labelled


class Joined(NamedTuple):
    cascade: Cascade
    logits: np.ndarray


def joined(first: Opinion, second: Opinion | None, labels: np.ndarray, share: float) -> Joined:
    """The cascade that takes the second look at this share of the images, and its logits."""
    _, (scale,) = best_pool([first.logits], labels, [1.0])
    alone = scale * first.logits
    if second is None or not share:
        return Joined(Cascade(first.look, scale=scale), alone)
    opinions = first.logits, second.logits[: len(labels)]
    _, (of_first, of_second) = best_pool(opinions, labels, [scale / 2, 0.6])
    doubted_below = -thresholds_passing(-_margins(alone), [share])[0]
    cascade = Cascade(
        first.look,
        second.look,
        scale=scale,
        doubted_below=doubted_below,
        pooling=(of_first, of_second),
    )
    return Joined(cascade, logits_of(cascade, *opinions))


def logits_of(cascade: Cascade, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """What it makes of images for which its looks give these logits."""
    alone = cascade.scale * first
    both = cascade.pooling[0] * first + cascade.pooling[1] * second
    return np.where((_margins(alone) < cascade.doubted_below)[:, None], both, alone)


def evidence_of(logits: np.ndarray, labels: np.ndarray) -> Evidence:
    """Of unrelated images, with neither gate nor GWIN."""
    signals = dict.fromkeys(("first_label", "second_label"), logits.argmax(1))
    signals |= dict.fromkeys(("margin", "belief_margin", "realness"), _margins(logits))
    return Evidence(signals, labels, np.arange(len(labels)))


def worthwhile_share(
    first: Opinion, second: Opinion | None, labels: np.ndarray, budget: Budget, certifying: int
) -> float:
    """The least that leaves nearly as few hand-offs and errors as any. So many images certify."""
    trials = [joined(first, second, labels, share).logits for share in SHARES]
    coverages = np.array([_coverage(logits, labels, budget, certifying) for logits in trials])
    errors = np.array([np.sum(logits.argmax(1) != labels) for logits in trials])
    lost = coverages.max() - coverages
    answers_enough = lost <= np.maximum(HAND_OFFS_SAVED * (1 - coverages), COVERAGE_GAINED)
    right_enough = errors <= errors[-1] + max(ERRORS_ADDED * errors[-1], ERRORS_BY_CHANCE)
    return SHARES[max(answers_enough.argmax(), right_enough.argmax())]


def _coverage(logits: np.ndarray, labels: np.ndarray, budget: Budget, certifying: int) -> float:
    units = Units.of(np.arange(certifying), 1)
    candidates = Search(evidence_of(logits, labels), units, [], budget, Options()).build("margin")
    return float(candidates.outcomes(units, budget, like_tune=True).coverages.mean())


def _margins(logits: np.ndarray) -> np.ndarray:
    return log_odds(logits.astype(np.float32), logits.argmax(1)).numpy()
