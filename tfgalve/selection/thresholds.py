"""`tfgalve.certify`: a certified threshold on any model's scores."""

import numpy as np
from numpy.typing import ArrayLike

from tfgalve.defaults import CONFIDENCE_LEVEL, MAX_ERROR
from tfgalve.errors import BadInput, NotCertified
from tfgalve.selection.binomial import Budget
from tfgalve.selection.certificate import ThresholdCertificate, terms
from tfgalve.selection.fixed_sequence import passing, spread_starts
from tfgalve.selection.ids import as_ids, numbered
from tfgalve.selection.metrics import risk_curve
from tfgalve.selection.units import Units, choose_cap
from tfgalve.text import percent

CANDIDATES = 400


def certify(
    scores: ArrayLike,
    correct: ArrayLike,
    max_error: float = MAX_ERROR,
    confidence_level: float = CONFIDENCE_LEVEL,
    *,
    groups: ArrayLike | None = None,
) -> ThresholdCertificate:
    """Find the lowest threshold on any model's scores that keeps errors within a budget.

    Args:
        scores: one number an image, higher where the model is surer. The images must be a random
            sample of those to come, and new to the model.
        correct: for each image, whether the model's answer was right.
        groups: for each image, an id that it shares with its relatives, such as the patient.

    Raises:
        NotCertified: if no threshold passes.
    """
    budget = Budget(max_error, confidence_level)
    scores, correct = _checked(scores, correct)
    ids = np.arange(len(scores)) if groups is None else _numbered(groups, len(scores))
    units = Units.of(ids, choose_cap(ids, max_error), misclassified=~correct)
    curve = risk_curve(scores, correct)
    weight = np.cumsum(units.weights[np.argsort(scores)[::-1]])[curve.answered - 1] / units.cap
    sizes = np.linspace(min(budget.answers_needed(), weight[-1]), weight[-1], CANDIDATES)
    candidates = np.unique(np.searchsorted(weight, np.minimum(sizes.round(), weight[-1])))
    candidates = np.union1d(candidates, len(weight) - 1)
    binomial = budget.p_value(curve.errors[candidates], curve.answered[candidates]).tolist()

    def masks(index: int) -> tuple[np.ndarray, np.ndarray]:
        answered = scores >= curve.thresholds[candidates[index]]
        return answered, answered & ~correct

    def passes(index: int, level: float) -> bool:
        return level > 0 and level >= (
            binomial[index] if units.all_alone else units.p_value(*masks(index), budget)
        )

    shares = spread_starts(weight[candidates], budget, grouped=units.mostly_grouped)
    if not len(passed := np.flatnonzero(passing(passes, shares, budget))):
        among = "" if units.all_alone else f" in {units.groups.max() + 1:,} groups"
        raise NotCertified(
            f"No threshold keeps errors under {percent(max_error)} on these {len(scores):,} "
            f"images{among}. Even without any error that takes {budget.answers_needed():,} answers "
            "on unrelated images. Bring more labelled images or better scores, or raise max_error."
        )
    return ThresholdCertificate(
        **terms(budget, *masks(passed[-1]), ids, units.cap),
        threshold=float(curve.thresholds[candidates[passed[-1]]]),
    )


def _numbered(groups: ArrayLike, images: int) -> np.ndarray:
    """An image without an id is a group of its own."""
    given = np.asarray(groups)
    if given.shape != (images,):
        raise BadInput(
            f"groups needs one id for each of the {images:,} images, but has shape {given.shape}."
        )
    return given if given.dtype.kind in "iu" else numbered(as_ids(given))


def _checked(scores: ArrayLike, correct: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    scores, correct = np.asarray(scores), np.asarray(correct)
    if scores.ndim != 1 or scores.shape != correct.shape or not scores.size:
        raise BadInput(
            f"scores and correct need one entry an image, but have shapes {scores.shape} and "
            f"{correct.shape}. For class probabilities p, pass p.max(1) and p.argmax(1) == labels."
        )
    if scores.dtype.kind not in "biuf" or np.isnan(scores).any():
        raise BadInput("scores must be numbers, without NaN. Give such images the lowest score.")
    if not np.isin(correct, (0, 1)).all():
        raise BadInput("correct must hold only True and False. Pass predictions == labels.")
    return scores, correct.astype(bool)
