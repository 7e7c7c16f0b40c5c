"""A budget for each answer separately: "at most 1% of the images called normal are not"."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tfgalve.selection.binomial import Budget
from tfgalve.selection.candidates import CandidatePolicies, Masks
from tfgalve.selection.forecast import Counts
from tfgalve.selection.missed import Misses
from tfgalve.selection.policy import Evidence, Policy
from tfgalve.selection.units import Units


def certify_each_class(
    candidates: CandidatePolicies,
    tune: Evidence,
    certify: Evidence,
    budget: Budget,
    *,
    like_tune: bool,
) -> Policy | None:
    """Each class tests the candidates on its own answers, with an equal share of delta.

    Which images get a second look is fixed beforehand, by the last policy. So the answers of one
    class depend on its own thresholds alone, and its test is the usual one. A class for which
    nothing passes is never given as an answer.

    Misses are tested first, on that last policy. The classes' own thresholds only lessen them.
    """
    last = candidates.policies[-1]
    if any(
        Misses.among(certify, x).p_value(last, budget) > budget.delta for x in budget.max_missed
    ):
        return None
    on_certify, share = _Answers(candidates, certify), budget.for_one_class(tune.classes)
    floors: list[list[float | None] | None] = []
    for label, own in enumerate(_for_each_class(candidates, tune)):
        policy = own.widest(*on_certify.of_class(label), share, like_tune=like_tune)
        floors.append([policy.accept_from, policy.relabel_from] if policy else None)
    return replace(last, by_class=floors) if any(floors) else None


def coverages_of_each_class(
    candidates: CandidatePolicies, tune: Evidence, units: Units, budget: Budget, *, like_tune: bool
) -> np.ndarray:
    """Draws of what `certify_each_class` would answer on these units."""
    share = budget.for_one_class(tune.classes)
    draws = (
        own.outcomes(units, share, like_tune=like_tune).coverages
        for own in _for_each_class(candidates, tune)
    )
    # One class's true error rates say nothing of another's.
    coverages = sum(map(np.random.default_rng(0).permutation, draws), np.zeros(1))
    _, *missed = candidates.rehearsal(units.total, budget).promises
    for counts, limit in zip(missed, budget.max_missed, strict=True):
        coverages *= counts.rough_p_values(limit.rate)[:, -1] <= budget.delta
    return coverages


def _for_each_class(candidates: CandidatePolicies, tune: Evidence) -> Iterator[CandidatePolicies]:
    answers = _Answers(candidates, tune)
    for label in range(tune.classes):
        yield CandidatePolicies(candidates.policies, Counts.of(*answers.of_class(label)))


class _Answers:
    """Every candidate's answers on some images."""

    def __init__(self, candidates: CandidatePolicies, evidence: Evidence) -> None:
        signals, self.evidence = evidence.signals, evidence
        looked_again = candidates.policies[-1].doubts(signals)
        self.units = evidence.units(candidates.counts.cap)
        self.answers = np.array(
            [
                np.where(policy.accepts(signals) | looked_again, policy.answers(signals), -1)
                for policy in candidates.policies
            ],
            np.int16,
        )

    def of_class(self, label: int) -> tuple[Units, Masks]:
        signals = self.evidence.signals
        rows = (signals["first_label"] == label) | (signals["second_label"] == label)
        answered = self.answers[:, rows] == label
        wrong = answered & (self.evidence.labels[rows] != label)
        return self.units[rows], list(zip(answered, wrong, strict=True))
