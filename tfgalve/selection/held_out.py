"""From a run's held-out evidence to its certified policy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tfgalve.errors import NotCertified
from tfgalve.selection.advice import advice
from tfgalve.selection.binomial import Budget
from tfgalve.selection.candidates import CandidatePolicies
from tfgalve.selection.forecast import Counts
from tfgalve.selection.guards import widened
from tfgalve.selection.missed import Misses
from tfgalve.selection.per_class import certify_each_class, coverages_of_each_class
from tfgalve.selection.policy import Evidence, Policy, Tally, tally
from tfgalve.selection.search import Options, Search
from tfgalve.selection.units import Units, choose_cap
from tfgalve.text import percent


@dataclass(frozen=True)
class HeldOutEvidence:
    """`like_tune` says that the certify split was drawn from the same pool as the tune split."""

    tune: Evidence
    certify: Evidence
    test: Evidence | None
    options: Options
    like_tune: bool
    _candidates: dict[Budget, CandidatePolicies] = field(
        default_factory=dict, init=False, compare=False
    )

    @property
    def reported(self) -> tuple[str, Evidence]:
        """The split that figures are given for, and its name."""
        return ("certify", self.certify) if self.test is None else ("test", self.test)

    def ranked_by(self, score: str) -> Self:
        return replace(self, options=replace(self.options, scores=[score]))

    def units(self, budget: Budget) -> Units:
        """Those of the certify split."""
        promises = (self.tune.classes if budget.per_class else 1) + len(budget.max_missed)
        return self.certify.units(choose_cap(self.certify.groups, budget.max_error, promises))

    def miss_caps(self, budget: Budget) -> list[int]:
        return [Misses.among(self.certify, limit).units.cap for limit in budget.max_missed]

    def candidates(self, budget: Budget) -> CandidatePolicies:
        """Kept, since the search tries thousands of policies and the report asks several times."""
        if budget not in self._candidates:
            self._candidates[budget] = self._search(budget).best()
        return self._candidates[budget]

    def simulate_coverages(self, budget: Budget, like: CandidatePolicies) -> np.ndarray:
        """Return `[DRAWS]` coverages that an attempt could give, with 0 for a refusal.

        They are from the tune split alone, for candidates with the same score and cascade as
        `like`. A draw has the same true error rates and random seed under every budget.
        """
        search, like_tune = self._search(budget), self.like_tune
        tuned, units = search.build(like.policies[0].score, like.accepted_share), search.certify
        if budget.per_class:
            return coverages_of_each_class(tuned, self.tune, units, budget, like_tune=like_tune)
        chosen, coverages = tuned.outcomes(units, search.budget, like_tune=like_tune)
        if not (budget.widens and coverages.any()):
            return coverages
        typical = tuned.policies[int(np.median(chosen[coverages > 0]))]
        wider, share = self._widening(typical, tuned, budget)
        widened_coverages = wider.outcomes(units, share, like_tune=like_tune).coverages
        gains = np.maximum(widened_coverages - wider.counts.coverage[0], 0)
        return np.minimum(coverages + gains, 1) * (coverages > 0)

    def measure_coverage(self, budget: Budget) -> float:
        """Return the coverage that this attempt gives on the reported split; 0 if it fails.

        It runs the test, so it is only for attempts that have been recorded.
        """
        policy = self._widest(budget)
        if policy is None or self._refute_on_test_split(policy, budget):
            return 0.0
        return tally(policy, self.reported[1]).coverage

    def certified_policy(self, budget: Budget, next_try: Budget | None = None) -> Policy:
        """A refusal advises for `next_try`, which has less of delta."""
        policy = self._widest(budget)
        if policy is None:
            raise NotCertified(self._refusal(budget, next_try or budget))
        if problem := self._refute_on_test_split(policy, budget):
            raise NotCertified(
                f"The certificate is withdrawn: the test split refutes it. {problem}"
            )
        return policy

    def by_stage(self, budget: Budget) -> dict[str, Tally | None]:
        """Return what each set of stages would answer if certified alike; None if it would fail.

        All rank by the certified score, so that no stage is credited with that score's gain.
        """
        score = self.candidates(budget).policies[0].score
        own = replace(self.options, scores=[score], gate=False, relabel=False)
        gate, relabel = self.options.gate, self.options.relabel is not False
        variants = {
            "ranked by plain confidence": (score != "margin", Options()),
            "a threshold alone": (True, own),
            "with the gate": (gate, replace(own, gate=True)),
            "with relabelling": (relabel, replace(own, relabel=True)),
            "with both": (gate and relabel, replace(own, gate=True, relabel=True)),
        }
        return {
            name: replace(self, options=options)._tally(budget)
            for name, (trained, options) in variants.items()
            if trained
        }

    def _refute_on_test_split(self, policy: Policy, budget: Budget) -> str | None:
        caps = [self.units(budget).cap, *self.miss_caps(budget)]
        return None if self.test is None else refutation(policy, self.test, budget, caps)

    def _search(self, budget: Budget) -> Search:
        units, caps = self.units(budget), self.miss_caps(budget)
        return Search(self.tune, units, caps, budget.before_widening(), self.options)

    def _widest(self, budget: Budget) -> Policy | None:
        candidates, like_tune = self.candidates(budget), self.like_tune
        if budget.per_class:
            return certify_each_class(
                candidates, self.tune, self.certify, budget, like_tune=like_tune
            )
        policy = candidates.certify(self.certify, budget.before_widening(), like_tune=like_tune)
        if not (policy and budget.widens):
            return policy
        wider, share = self._widening(policy, candidates, budget)
        return wider.certify(self.certify, share, like_tune=like_tune) or policy

    def _widening(
        self, policy: Policy, among: CandidatePolicies, budget: Budget
    ) -> tuple[CandidatePolicies, Budget]:
        """A test of its own, so that its failure can't stop the guards short."""
        policies = widened(policy, among.policies)
        counts = Counts.of(self.tune.units(among.counts.cap), map(self.tune.masks, policies))
        return CandidatePolicies(policies, counts), budget.for_widening(len(among.policies))

    def _tally(self, budget: Budget) -> Tally | None:
        policy = self._widest(budget)
        return None if policy is None else tally(policy, self.reported[1])

    def _refusal(self, budget: Budget, next_try: Budget) -> str:
        units = self.units(budget)
        among = "" if units.all_alone else f", in {units.groups.max() + 1:,} groups,"
        problem = (
            f"The {self.certify.images:,} held-out images{among} don't prove a budget of "
            f"{percent(budget.max_error)}{' together with --max-missed' * bool(budget.max_missed)}"
        )
        if budget.per_class:
            return (
                f"{problem} for any class. Each class needs labels of its own. Bring more, or "
                "raise --max-error."
            )
        tuned, tries = self.candidates(budget), (x.before_widening() for x in (budget, next_try))
        return f"{problem}. {advice(tuned, units, *tries, like_tune=self.like_tune)}"


def refutation(
    policy: Policy, evidence: Evidence, budget: Budget, caps: Sequence[int]
) -> str | None:
    """Why these images refute a certificate, if they do.

    `caps` are the most images that a group weighs as: among answers, then for each limit on misses.
    """
    answers, units = policy.answers(evidence.signals), evidence.units(caps[0])
    given = {"answers": answers >= 0}
    if budget.per_class:
        given = {f"answers of class {c}": answers == c for c in np.unique(answers[answers >= 0])}
    wrong = answers != evidence.labels
    promises = [(f"{kind} are wrong", units, x, x & wrong, budget) for kind, x in given.items()]
    for limit, cap in zip(budget.max_missed, caps[1:], strict=True):
        own = Misses.among(evidence, limit, cap)
        kind = "images that --max-missed guards are missed"
        promises.append((kind, own.units, *own.masks(policy), budget.for_misses(limit)))
    for kind, units, counted, failed, allowed in promises:
        if units.refutes(counted, failed, allowed, tests=len(promises)):
            errors, count = failed.sum(), counted.sum()
            return (
                f"{errors:,} of {count:,} {kind} ({errors / count:.1%}), too many for chance under "
                f"a budget of {percent(allowed.max_error)}. The data has shifted: these images, or "
                "their labels, differ from those it was certified on. Label a random sample from "
                "the new source, and run: tfgalve certify RUN NEW_DATA"
            )
    return None
