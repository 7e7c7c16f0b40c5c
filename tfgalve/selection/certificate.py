"""What a certificate states, and the words that it states it in."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfgalve.selection.binomial import Budget, MissLimit
from tfgalve.selection.missed import Misses
from tfgalve.selection.policy import Policy
from tfgalve.text import percent


@dataclass(frozen=True)
class Certificate:
    """The promise, and the counts on which it rests. `coverage` is `answered / images`.

    Where some of the images are correlated, `groups` counts their groups. The exact test counted
    by image in groups of up to `largest_group`, or if that is None, by group. `by_image` is None in
    certificates of formats 1 to 3, which passed only that test, and whose promise says so.
    """

    max_error: float
    confidence_level: float
    images: int
    answered: int
    errors: int
    coverage: float
    groups: int | None = field(default=None, kw_only=True)
    largest_group: int | None = field(default=None, kw_only=True)
    by_image: bool | None = field(default=None, kw_only=True)

    @property
    def budget(self) -> Budget:
        return Budget(self.max_error, self.confidence_level)

    @property
    def cap(self) -> int:
        """The most images that one group weighs as."""
        return self.largest_group or 1

    @property
    def promise(self) -> str:
        each = ", for each class that it answers with" if self.budget.per_class else ""
        each += _describe_weighting(self)
        return (
            f"With {percent(self.confidence_level)} confidence, at most {percent(self.max_error)} "
            f"of the answers that this model gives on images like these are wrong{each}."
        )

    @property
    def proof(self) -> str:
        groups = f" in {self.groups:,} groups" if self.groups else ""
        return (
            f"The proof: {self.errors:,} wrong in {self.answered:,} answers, on {self.images:,} "
            f"images{groups} that played no part in training or tuning."
        )

    def _repr_html_(self) -> str:
        return f"<p><b>{self.promise}</b><br>{self.proof}</p>"


@dataclass(frozen=True)
class ThresholdCertificate(Certificate):
    """The promise holds for the images whose score is at least `threshold`."""

    threshold: float


@dataclass(frozen=True)
class MissCertificate:
    """The promise about the images that truly are of `classes`, and the counts on which it rests.

    `in_any_mix` says whether it survives a change in the mix of classes.
    """

    classes: list[str]
    labels: list[int]
    max_missed: float
    images: int
    missed: int
    groups: int | None
    largest_group: int | None
    in_any_mix: bool
    by_image: bool | None = None

    @property
    def promise(self) -> str:
        weighting = _describe_weighting(self)
        mix = "whatever the mix of classes" if self.in_any_mix else "only in the same mix of these"
        return (
            f"of the images that truly are {' or '.join(self.classes)}, at most "
            f"{percent(self.max_missed)} are answered as something else{weighting} "
            f"(this holds {mix})"
        )


@dataclass(frozen=True)
class PolicyCertificate(Certificate):
    """The promise holds for `policy` on the networks that `digest` names.

    class_mix: each class's share of the images that it was proved on.
    strata: the sites, cameras and the like that those came from, by what names them.
    try_number: which try on its run it was.
    max_missed: the promises about misses, which hold with it.
    asked_score: the one that `certify` was told to use, in the place of the run's own.
    """

    policy: Policy
    digest: str
    class_mix: dict[str, float] | None = None
    strata: dict[str, list[str]] | None = None
    try_number: int | None = None
    max_missed: list[MissCertificate] | None = None
    asked_score: str | None = None

    @property
    def budget(self) -> Budget:
        limits = tuple(MissLimit(tuple(x.labels), x.max_missed) for x in self.max_missed or ())
        per_class = self.policy.by_class is not None
        return Budget(self.max_error, self.confidence_level, per_class, limits)

    @property
    def caps(self) -> list[int]:
        """`cap`, and the same for each promise about misses."""
        return [self.cap, *(each.largest_group or 1 for each in self.max_missed or ())]

    @property
    def promise(self) -> str:
        also = "; and ".join(each.promise for each in self.max_missed or ())
        return super().promise + f" Within the same confidence, {also}." * bool(also)

    @property
    def proof(self) -> str:
        return super().proof + "".join(
            f" Of their {x.images:,} of {' or '.join(x.classes)}, {x.missed:,} were missed."
            for x in self.max_missed or ()
        )

    @property
    def as_tested(self) -> Budget:
        """With its try's share of delta. Before format 3, each try took all of it."""
        return self.budget.for_try(self.try_number) if self.try_number else self.budget


def terms(
    budget: Budget, answered: np.ndarray, wrong: np.ndarray, groups: np.ndarray, cap: int
) -> dict[str, Any]:
    """A `Certificate`'s fields, from masks of the images that it was proved on."""
    return {
        "max_error": budget.max_error,
        "confidence_level": budget.confidence_level,
        "images": len(answered),
        "answered": int(answered.sum()),
        "errors": int(wrong.sum()),
        "coverage": float(answered.mean()),
        **_group_terms(groups, cap),
    }


def miss_certificate(misses: Misses, policy: Policy, class_names: list[str]) -> MissCertificate:
    labels, rate = misses.limit
    return MissCertificate(
        classes=[class_names[label] for label in labels],
        labels=[*labels],
        max_missed=rate,
        images=misses.evidence.images,
        missed=int(misses.masks(policy)[1].sum()),
        in_any_mix=len(labels) == 1,
        **_group_terms(misses.evidence.groups, misses.units.cap),
    )


def _group_terms(groups: np.ndarray, cap: int) -> dict[str, Any]:
    count = len(np.unique(groups))
    return {
        "groups": count if count < len(groups) else None,
        "largest_group": cap if cap > 1 else None,
        "by_image": True,
    }


def _describe_weighting(certificate: Certificate | MissCertificate) -> str:
    """Return the clause that limits a promise which was not tested by image."""
    if certificate.by_image or not certificate.groups:
        return ""
    if certificate.largest_group:
        return f", where related images come in groups of up to {certificate.largest_group:,}"
    return ", where related images are one group and each group counts equally"
