"""Choose, on the tune split alone, the policies that the certify split will test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfgalve.selection.binomial import Budget
from tfgalve.selection.candidates import CandidatePolicies
from tfgalve.selection.forecast import Counts
from tfgalve.selection.guards import miss_counts, with_guards
from tfgalve.selection.missed import Misses
from tfgalve.selection.policy import Evidence, Policy
from tfgalve.selection.scores import SCORES, familiarity, second_score
from tfgalve.selection.units import Units

COVERAGES = np.linspace(0, 1, 401)[1:]
# Of the images answered, the share that the classifier answers alone. More is cheaper to serve.
ACCEPTED_SHARES = (0.95, 0.85, 0.75, 0.6, 0.45, 0.3, 0.15)
# In coverage, how far the answers that can't be a miss run ahead of those that can. Any farther,
# and the strict policies would give little else, and fail on its errors.
LEADS = (0, 0.4)
GATE_PASSES = 0.985
# What a less usual score, and a costlier cascade, must add to the coverage to be chosen.
SCORE_GAIN = 0.01
RELABEL_GAIN = 0.005


@dataclass(frozen=True)
class Options:
    """What a policy may use. The first score is the usual one; `relabel=None` means if it helps.

    `gate_passes` is the share of the tune split that a gate lets through.
    """

    scores: Sequence[str] = ("margin",)
    gate: bool = False
    relabel: bool | None = False
    gate_passes: float = GATE_PASSES


def plain_policies(
    tune: Evidence, score: str, options: Options, accepted_share: float | None = None
) -> list[Policy]:
    """One for each coverage. Without `accepted_share`, nothing is relabelled."""
    signals = tune.signals
    familiar_from = None
    if options.gate:
        familiar_from = gate_threshold(familiarity(signals), options.gate_passes)
    accept = thresholds_passing(SCORES[score](signals), COVERAGES * (accepted_share or 1))
    relabel = thresholds_passing(second_score(score, signals), COVERAGES)
    return [
        Policy(score, accept_from, relabel_from if accepted_share else None, familiar_from)
        for accept_from, relabel_from in zip(accept, relabel, strict=True)
    ]


@dataclass(frozen=True)
class Search:
    """Of the certify split it knows only the groups, and in `caps` those of each guarded class."""

    tune: Evidence
    certify: Units
    caps: Sequence[int]
    budget: Budget
    options: Options

    def best(self) -> CandidatePolicies:
        """The candidates that should certify most of the new images."""
        options = self.options
        plain = self._earliest_good([self.build(score) for score in options.scores], SCORE_GAIN)
        if options.relabel is False:
            return plain
        cascades = [self.build(plain.policies[0].score, share) for share in ACCEPTED_SHARES]
        return self._earliest_good(
            cascades if options.relabel else [plain, *cascades], RELABEL_GAIN
        )

    def build(self, score: str, accepted_share: float | None = None) -> CandidatePolicies:
        tune, budget, units = self.tune, self.budget, self.tune.units(self.certify.cap)
        policies = plain_policies(tune, score, self.options, accepted_share)
        limits = zip(budget.max_missed, self.caps, strict=True)
        misses = [Misses.among(tune, *each) for each in limits]

        def counted(policies: list[Policy]) -> CandidatePolicies:
            counts = Counts.of(units, map(tune.masks, policies))
            missed = [miss_counts(each, policies, tune, units) for each in misses]
            return CandidatePolicies(policies, counts, missed, accepted_share)

        if not misses:
            return counted(policies)
        scale, leads = self.certify.total / units.total, LEADS if budget.widens else LEADS[:1]
        guarded = (with_guards(policies, tune, units, misses, scale, budget, x) for x in leads)
        return self._earliest_good([*map(counted, guarded)], SCORE_GAIN)

    def _earliest_good(self, choices: list[CandidatePolicies], gain: float) -> CandidatePolicies:
        if len(choices) == 1:
            return choices[0]
        draws = [x.outcomes(self.certify, self.budget, like_tune=True).coverages for x in choices]
        coverages = np.mean(draws, axis=1)
        return choices[np.argmax(coverages >= coverages.max() - gain)]


def gate_threshold(familiar_realness: np.ndarray, passes: float = GATE_PASSES) -> float:
    """A threshold above k of n images stops about (k + 1/2) / (n + 1) of new ones."""
    images = len(familiar_realness)
    stopped = int((1 - passes) * (images + 1))
    return thresholds_passing(familiar_realness, [1 - stopped / images])[0]


def thresholds_passing(scores: np.ndarray, shares: Sequence[float] | np.ndarray) -> list[float]:
    """Thresholds that let these shares of the scores through.

    Each is a float32, like the graph's scores, and lies midway between two of them, so that
    rounding can't move a tune image across.
    """
    rising = np.sort(scores).astype(np.float32)
    lowest = np.clip(np.rint((1 - np.asarray(shares)) * len(rising)), 0, len(rising) - 1)
    lowest = lowest.astype(int)
    below = np.append(rising[0] - np.float32(1), rising)[lowest]
    return ((below + rising[lowest]) / 2).tolist()
