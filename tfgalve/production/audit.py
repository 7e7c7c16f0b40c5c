"""Check every promise of a certificate against the sampled answers that people have reviewed."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.linking import count_of, first_with, sizes_of
from tfgalve.data.relatives.search import find_relatives
from tfgalve.data.sources.reviews import Review, read_reviews
from tfgalve.defaults import REVIEWED_SHARE
from tfgalve.errors import BadInput
from tfgalve.production.review import mark_of
from tfgalve.run.folder import Run
from tfgalve.selection.binomial import Budget
from tfgalve.selection.certificate import PolicyCertificate
from tfgalve.selection.sequential import Reviewed, Verdict, compute_traffic_weights, verdict
from tfgalve.selection.units import Units

# The answer of a row that was deleted from its sheet. It could have been any class.
DELETED = -2
REJECTED = -1
# A table is behind if the reviewed fraction of its traffic is below this multiple of the highest.
MAX_RELATIVE_REVIEW_RATE = 0.8


@dataclass(frozen=True)
class TableSample:
    """The audit sample of one review table.

    Attributes:
        location: The file and line of the last row that was reached, for messages.
        reached: The rows that a reviewer came to, in the sample's order; None for a deleted row.
        size: The number of rows in the sample.
        traffic: The number of images that the sample was drawn from.
    """

    location: str
    reached: list[Review | None]
    size: int
    traffic: float


def audit(run_directory: Path, tables: Sequence[Path]) -> dict[str, Any]:
    """Check each certificate of a run against the review tables that were written under it.

    Returns:
        The result for the newest certificate that has a table, with those of the other
        certificates under "earlier_certificates".
    """
    run = Run.open(run_directory)
    reviews = read_reviews(tables, run.class_names)
    if picked := [each.row.place for each in reviews if each.seal.is_for_training]:
        raise BadInput(
            f"{picked[0]} is about an image that was picked for training. Such images are no "
            "random sample, so they can't check a certificate. Leave that sheet out here, and give "
            "it to `tfgalve fit --reviewed`."
        )
    current_mark = mark_of(run.certificate())
    certificates = {mark_of(each): each for each in run.list_certificates()}
    table_marks = {each.seal.sheet: each.certificate for each in reviews if each.certificate}
    if unknown := {each.certificate for each in reviews} - {"", *certificates}:
        raise BadInput(
            f"Some rows hold the answers of {min(unknown)}, which {run.folder} has never had. "
            "Audit only the sheets that it wrote."
        )
    reviews_by_mark = defaultdict(list)
    for review in _unswayed(reviews):
        reviews_by_mark[table_marks.get(review.seal.sheet, current_mark)].append(review)
    *earlier, newest = [
        _audit_certificate(certificates[mark], reviews_by_mark[mark], run.class_names)
        | {"certificate": mark, "is_current": mark == current_mark}
        for mark in [mark for mark in certificates if mark in reviews_by_mark] or [current_mark]
    ]
    return newest | {"earlier_certificates": earlier}


def _audit_certificate(
    certificate: PolicyCertificate, reviews: list[Review], class_names: list[str]
) -> dict[str, Any]:
    samples = collect_samples(reviews)
    reached = [review for sample in samples for review in sample.reached]
    reached_counts = np.array([len(sample.reached) for sample in samples], int)
    table_weights = compute_traffic_weights(np.array([x.traffic for x in samples]), reached_counts)
    traffic_weights = table_weights.repeat(reached_counts)
    answers = np.array([each.seal.label if each else DELETED for each in reached], int)
    passed_over = np.array([not each or each.truth is None for each in reached], bool)
    truths = np.array([-1 if not x or x.truth is None else x.truth for x in reached], int)
    groups, budget = _groups(reached), certificate.budget

    def among(rows: np.ndarray, failed: np.ndarray, cap: int) -> Reviewed:
        cap = min(cap, sizes_of(groups[rows]).max(initial=1))
        units = Units.of(groups[rows], cap, misclassified=failed[rows])
        wrong = failed & ~passed_over
        return Reviewed(wrong[rows], passed_over[rows], units, traffic_weights[rows])

    answered = answers != REJECTED
    reviewed = among(answered, answers != truths, certificate.cap)
    promised: list[tuple[dict[str, Any], Reviewed, Reviewed, Budget]] = [
        ({"class_name": name, "true_classes": []}, reviewed[rows], reviewed[rows], budget)
        for name, rows in _promised(certificate, answers[answered], class_names).items()
    ]
    for limit, cap in zip(budget.max_missed, certificate.caps[1:], strict=True):
        about = {"class_name": None, "true_classes": [class_names[x] for x in limit.labels]}
        missed = answered & ~np.isin(answers, limit.labels)
        own = among(np.isin(truths, limit.labels) | passed_over, missed, cap)
        # A reject is no miss, whatever its class. At worst it is of another, and doesn't count.
        at_worst = among(np.isin(truths, limit.labels) | (passed_over & answered), missed, cap)
        promised.append((about, own, at_worst, budget.for_misses(limit)))
    promises = [
        {**about, "verdict": _verdict(own, at_worst, allowed, len(promised)), **_counts(own)}
        for about, own, at_worst, allowed in promised
    ]
    verdicts = {each["verdict"] for each in promises}
    return {
        "verdict": next(each for each in ("refuted", "undecided", "holds") if each in verdicts),
        "max_error": certificate.max_error,
        "confidence_level": certificate.confidence_level,
        **_counts(reviewed),
        "groups": count_of(groups[answered & ~passed_over]),
        "waiting": sum(sample.size for sample in samples) - len(reached),
        "tables_behind": _list_tables_behind(samples, table_weights),
        "reviewed_rejects": sum(x.seal.label < 0 and x.truth not in (None, -1) for x in reviews),
        "promises": promises,
    }


def _verdict(own: Reviewed, at_worst: Reviewed, budget: Budget, promises: int) -> Verdict:
    """Only all the rows can refute a promise, and only `at_worst` can confirm it."""
    if verdict(own, budget, promises) == "refuted":
        return "refuted"
    return "holds" if verdict(at_worst, budget, promises) == "holds" else "undecided"


def _unswayed(reviews: list[Review]) -> list[Review]:
    """An image counts as passed over if any of the sheets suggests a class for it."""
    suggested = {each.image for each in reviews if each.copy and each.suggestion}

    def is_swayed(review: Review) -> bool:
        return bool(review.suggestion) or review.image in suggested

    return [replace(x, truth=None) if x.seal.is_sampled and is_swayed(x) else x for x in reviews]


def collect_samples(reviews: list[Review]) -> list[TableSample]:
    """Return the sample of each table that has one, from rows in the order of `read_reviews`.

    A reviewer who stops at a hard row has seen it, so the row after the last marked one counts.
    So does every row that the review app has shown, also if its label was taken back.
    """
    samples = []
    for _, table_rows in itertools.groupby(reviews, lambda x: (x.seal.sheet, x.seal.sampled)):
        rows = [*table_rows]
        seal = rows[0].seal
        by_index = {each.seal.place: each for each in rows if each.seal.is_sampled}
        last = max((index for index, each in by_index.items() if each.is_marked), default=-1)
        shown = max((index for index, each in by_index.items() if each.was_shown), default=-1)
        count = min(max(last + 1, shown) + 1, seal.sampled)
        # Released versions did not record the traffic, so their default sampling rate is assumed.
        traffic = seal.traffic or seal.sampled / REVIEWED_SHARE
        reached = [*map(by_index.get, range(count))]
        location = by_index.get(count - 1, rows[0]).row.place
        samples.append(TableSample(location, reached, seal.sampled, traffic))
    return [sample for sample in samples if sample.size]


def _list_tables_behind(samples: list[TableSample], weights: np.ndarray) -> list[str]:
    """Name the unfinished tables whose low review rate limits what the others can prove."""
    return [
        sample.location
        for sample, weight in zip(samples, weights, strict=True)
        if len(sample.reached) < sample.size and MAX_RELATIVE_REVIEW_RATE * weight > weights.min()
    ]


def _groups(reached: list[Review | None]) -> np.ndarray:
    """Each row's first relative. The reviewers' labels play no part in finding them."""
    groups = np.arange(len(reached))
    found = [(row, each, each.file()) for row, each in enumerate(reached) if each]
    if found := [each for each in found if each[2].is_file()]:
        rows, reviews, files = zip(*found, strict=True)
        labels = np.array([each.seal.label - REJECTED for each in reviews])
        clues = Clues.of_files(files, labels, [each.path for each in reviews])
        groups[[*rows]] = np.array(rows)[first_with(find_relatives(clues).group)]
    return groups


def _promised(
    certificate: PolicyCertificate, answers: np.ndarray, class_names: list[str]
) -> dict[str | None, np.ndarray]:
    """The rows that each promise is about, by its class."""
    if (by_class := certificate.policy.by_class) is None:
        return {None: np.ones(len(answers), bool)}
    given = (label for label, floors in enumerate(by_class) if floors)
    return {class_names[label]: np.isin(answers, (label, DELETED)) for label in given}


def _counts(reviewed: Reviewed) -> dict[str, int]:
    return {
        "reviewed": int(np.sum(~reviewed.passed_over)),
        "errors": int(reviewed.wrong.sum()),
        "passed_over": int(reviewed.passed_over.sum()),
    }
