"""The rule that turns signals into decisions. NumPy and the exported graph both run it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from tfgalve.selection.scores import (
    SCORES,
    SCORES_WITH_RELIABILITY,
    Signals,
    familiarity,
    second_score,
)
from tfgalve.selection.units import Units


@dataclass(frozen=True)
class Policy:
    """Thresholds on a score, on its second score and on `familiarity`. None leaves a stage out.

    `by_class` adds, for each class, the two thresholds that an answer of that class must also
    reach, or None if the class is never given. Each of `guards` has some classes, and the two
    thresholds that an answer of any other class must also reach.
    """

    score: str
    accept_from: float
    relabel_from: float | None = None
    familiar_from: float | None = None
    by_class: Sequence[Sequence[float | None] | None] | None = None
    guards: Sequence[Sequence[Any]] | None = None

    @property
    def uses_reliability(self) -> bool:
        return self.familiar_from is not None or self.score in SCORES_WITH_RELIABILITY

    @property
    def uses_relabeller(self) -> bool:
        return self.relabel_from is not None

    def familiar(self, signals: Signals) -> Any:
        return familiarity(signals) >= _or(self.familiar_from, -np.inf)

    def accepts(self, signals: Signals) -> Any:
        label, score = signals["first_label"], SCORES[self.score](signals)
        return self.familiar(signals) & self._is_sure(signals) & self._for_class(label, score, 0)

    def doubts(self, signals: Signals) -> Any:
        """The rows that go on to GWIN."""
        return self.familiar(signals) & ~self._is_sure(signals)

    def relabels(self, signals: Signals) -> Any:
        belief, label = second_score(self.score, signals), signals["second_label"]
        sure = (belief >= _or(self.relabel_from, np.inf)) & self._past_guards(label, belief, 1)
        return self.doubts(signals) & sure & self._for_class(label, belief, 1)

    def _is_sure(self, signals: Signals) -> Any:
        score = SCORES[self.score](signals)
        return (score >= self.accept_from) & self._past_guards(signals["first_label"], score, 0)

    def _past_guards(self, label: Any, score: Any, stage: int) -> Any:
        passes = (
            reduce(operator.or_, (label == x for x in labels), score >= _or(floors[stage], np.inf))
            for labels, *floors in self.guards or ()
        )
        return reduce(operator.and_, passes) if self.guards else True

    def _for_class(self, label: Any, score: Any, stage: int) -> Any:
        if self.by_class is None:
            return True
        floors = {index: pair[stage] for index, pair in enumerate(self.by_class) if pair}
        passes = ((label == index) & (score >= _or(at, np.inf)) for index, at in floors.items())
        return reduce(operator.or_, passes)

    def revises(self, signals: Signals) -> Any:
        """The rows whose label comes from the second look."""
        return self.doubts(signals) & self.uses_relabeller

    def suggestions(self, signals: Signals, where: Callable[..., Any] = np.where) -> Any:
        """Each image's final label, whether or not it is given as an answer."""
        return where(self.revises(signals), signals["second_label"], signals["first_label"])

    def answers(self, signals: Signals) -> np.ndarray:
        """Each image's label, or -1. For arrays only."""
        answered = self.accepts(signals)
        if self.uses_relabeller:
            answered |= self.relabels(signals)
        return np.where(answered, self.suggestions(signals), -1)


def _or(threshold: float | None, otherwise: float) -> float:
    return otherwise if threshold is None else threshold


@dataclass(frozen=True)
class Evidence:
    """What every stage made of some labelled images: enough to try any policy on them.

    Relatives have the same number in `groups`, and loosely related images in `blocks`.
    """

    signals: Signals
    labels: np.ndarray
    groups: np.ndarray
    blocks: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> Evidence:
        signals = {name: values[rows] for name, values in self.signals.items()}
        blocks = None if self.blocks is None else self.blocks[rows]
        return Evidence(signals, self.labels[rows], self.groups[rows], blocks)

    @property
    def images(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> int:
        """As far as these images show."""
        given = (self.signals[f"{look}_label"].max() for look in ("first", "second"))
        return 1 + int(max(self.labels.max(), *given))

    def units(self, cap: int) -> Units:
        return Units.of(self.groups, cap, self.blocks, self.signals["first_label"] != self.labels)

    def masks(self, policy: Policy) -> tuple[np.ndarray, np.ndarray]:
        """The images that the policy answers, and those that it answers wrongly."""
        answers = policy.answers(self.signals)
        return answers >= 0, (answers >= 0) & (answers != self.labels)


@dataclass(frozen=True)
class Tally:
    """What a policy did with some labelled images."""

    images: int
    accepted: int
    relabelled: int
    strangers: int
    errors: int

    @property
    def answered(self) -> int:
        return self.accepted + self.relabelled

    @property
    def rejected(self) -> int:
        return self.images - self.answered

    @property
    def uncertain(self) -> int:
        return self.rejected - self.strangers

    @property
    def coverage(self) -> float:
        return self.answered / self.images

    @property
    def error_rate(self) -> float:
        return self.errors / max(self.answered, 1)

    def as_json(self) -> dict[str, float]:
        derived = ("answered", "rejected", "uncertain", "coverage", "error_rate")
        return vars(self) | {name: getattr(self, name) for name in derived}


def tally(policy: Policy, evidence: Evidence) -> Tally:
    signals, wrong = evidence.signals, evidence.masks(policy)[1]
    masks = (policy.accepts(signals), policy.relabels(signals), ~policy.familiar(signals), wrong)
    return Tally(evidence.images, *(int(np.count_nonzero(mask)) for mask in masks))


def confusion(policy: Policy, evidence: Evidence, classes: int) -> np.ndarray:
    """Counts by true class and answer. The last column counts the rejected."""
    counts = np.zeros((classes, classes + 1), int)
    np.add.at(counts, (evidence.labels, policy.answers(evidence.signals)), 1)
    return counts


def answers_and_errors(policies: list[Policy], evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    counts = np.array([np.count_nonzero(evidence.masks(policy), axis=1) for policy in policies])
    return counts[:, 0], counts[:, 1]
