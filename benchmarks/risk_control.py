"""MAPIE's Learn then Test beside ours, on the same scores and labels, at 95% confidence.

pip install mapie
python benchmarks/risk_control.py RUN [TRIALS]

Each cell is the mean share answered, with 0 for a refusal, then the share of false certificates.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from mapie.risk_control import BinaryClassificationController, BinaryRisk, FWERFixedSequenceTesting
from resampling import drawn, population

import tfgalve
from tfgalve.selection.binomial import Budget
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.policy import Evidence
from tfgalve.selection.search import Options

CASES = ((0.05, 400), (0.02, 1000), (0.01, 2000), (0.01, 9000))
THRESHOLDS = 100
WRONG_AMONG_ANSWERS = BinaryRisk(
    lambda correct, answered: correct == 0, lambda correct, answered: answered == 1, False
)


def scored(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    return evidence.signals["margin"], evidence.signals["first_label"] == evidence.labels


def by_mapie(
    certify: Evidence, budget: Budget, method: Any, starts: int = 1, tune: Evidence | None = None
) -> float:
    """Its own thresholds are even in probability, and the strictest would stop a sequence at once.

    So it gets ours: even in coverage, from the first with answers enough to pass one of `starts`.
    """
    scores, correct = scored(certify)
    fewest = min(budget.answers_needed(1 / starts), len(scores))
    ranks = np.linspace(fewest, len(scores), THRESHOLDS).astype(int)
    controller = BinaryClassificationController(
        lambda x: np.stack([-x, x], axis=1),
        WRONG_AMONG_ANSWERS,
        budget.max_error,
        budget.confidence_level,
        best_predict_param_choice=WRONG_AMONG_ANSWERS,
        list_predict_params=np.sort(scores)[-ranks].astype(float),
        fwer_method=method,
    )
    if tune:
        controller.learn_fixed_sequence_order(*scored(tune), np.logspace(-25, 0, 200), binary=True)
    valid = controller.calibrate(scores, correct).valid_predict_params
    return min(valid, default=np.inf)


def thresholds(tune: Evidence, certify: Evidence, budget: Budget) -> Iterator[tuple[str, float]]:
    alone = tuned = np.inf
    with suppress(tfgalve.NotCertified):
        alone = tfgalve.certify(*scored(certify), budget.max_error).threshold
    yield "`tfgalve.certify`", alone
    yield "MAPIE, Holm", by_mapie(certify, budget, "bonferroni_holm")
    for starts in (1, 3, 5, 10):
        method = FWERFixedSequenceTesting(starts)
        yield f"MAPIE, fixed sequence, starts: {starts}", by_mapie(certify, budget, method, starts)
    with suppress(tfgalve.NotCertified):
        held_out = HeldOutEvidence(tune, certify, None, Options(), True)
        tuned = held_out.certified_policy(budget).accept_from
    yield "with a tune split: `fit`'s test", tuned
    split = by_mapie(certify, budget, "split_fixed_sequence", tune=tune)
    yield "with a tune split: MAPIE, split fixed sequence", split


def main(run: str, trials: str = "30") -> None:
    warnings.simplefilter("ignore")  # MAPIE warns of each refusal.
    pool, rng = population(run)[0], np.random.default_rng(0)
    scores, correct = scored(pool)
    results: dict[str, list[tuple[float, bool]]] = {}
    for max_error, labels in CASES:
        for _ in range(int(trials)):
            tune, certify = drawn(pool, labels // 2, rng), drawn(pool, labels, rng)
            for name, threshold in thresholds(tune, certify, Budget(max_error)):
                answered = scores >= threshold
                false = np.sum(answered & ~correct) > max_error * answered.sum()
                results.setdefault(name, []).append((answered.mean(), false))
    print("|", *(f"| {labels:,} labels, {max_error:.0%}" for max_error, labels in CASES), "|")
    print("| ---", "| ---: " * len(CASES) + "|")
    for name, rows in results.items():
        means = np.reshape(rows, (len(CASES), -1, 2)).mean(1)
        print("|", name, *(f"| {coverage:.1%}, {false:.0%}" for coverage, false in means), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
