"""Certify a trained run: at the end of `fit`, or later with a new budget or fresh labels."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from tfgalve.atomic import WriteError, write_text
from tfgalve.data.calibration_sets import CalibrationSet
from tfgalve.data.miss_limits import miss_limits
from tfgalve.data.relatives.linking import count_of
from tfgalve.data.sources.options import DataOptions
from tfgalve.deploy.export import next_version
from tfgalve.errors import BadInput, NotCertified
from tfgalve.pipeline.calibration_reuse import check_reuse
from tfgalve.pipeline.fresh_labels import measure, read_fresh
from tfgalve.pipeline.model import Model
from tfgalve.report.page import Occasion, render_refusal, render_report
from tfgalve.run.calibration_store import write_calibration_sets
from tfgalve.run.folder import Run
from tfgalve.run.tries import describe_attempt
from tfgalve.selection.binomial import Budget
from tfgalve.selection.certificate import PolicyCertificate, miss_certificate, terms
from tfgalve.selection.missed import Misses
from tfgalve.selection.scores import SCORES, SCORES_WITH_RELIABILITY

type Strata = dict[str, list[str]]

log = logging.getLogger(__name__)


def recertify(
    run: str | os.PathLike,
    data: Any = None,
    *,
    max_error: float | None = None,
    confidence_level: float | None = None,
    per_class: bool | None = None,
    max_missed: Any = None,
    score: str | None = None,
    **options: Any,
) -> Model:
    """Certify a run again without training, and export its next version.

    `data` takes the place of the certify split, without the relatives of what the run has learnt.
    `options`, such as `groups`, say how to read it. What is None stays as it is, so
    `max_missed={}` drops the limits on misses. If nothing passes, the run keeps any certificate
    that it had, but the try counts.
    """
    opened, reading = Run.open(Path(run).expanduser()), DataOptions(**options)
    asked: dict[str, Any] = {
        "max_error": max_error,
        "confidence_level": confidence_level,
        "per_class": per_class,
    }
    if max_missed is not None:
        asked["max_missed"] = miss_limits(max_missed, opened.class_names)
    now = opened.certificate().budget if opened.is_certified else _first_budget(opened)
    budget = replace(now, **{name: x for name, x in asked.items() if x is not None})
    if score is not None:
        opened.held_out = opened.held_out.ranked_by(_usable(score, opened))
    if data is not None:
        return conclude(opened, budget, _take_fresh_labels(opened, data, reading))
    if any(value is not None for value in vars(reading).values()):
        raise BadInput(
            "Options such as --group say how to read DATA, and none is given. The run's own "
            "images keep the groups that they were split by; to change those, fit again."
        )
    return conclude(opened, budget)


def conclude(run: Run, budget: Budget, fresh_strata: Strata | None = None) -> Model:
    """Write the certificate, the report and the export together, or say why there are none.

    `fresh_strata` says that `run.held_out` is of fresh labels, and where those came from.
    """
    transaction = run.transaction
    with _explain_write_errors(run), transaction.open():
        model = Model(run, _try(run, budget, fresh_strata))
        run.stage(model.certificate, fresh_labels=fresh_strata is not None)
        occasion = _occasion(run, budget, model.certificate.try_number or 1, fresh_strata)
        page = render_report(model.findings, run.samples, occasion)
        write_text(transaction.files / "report.html", page)
        model.export(transaction.exports)
        transaction.commit(next_version(run.folder / "saved_model"))
    return model


@contextmanager
def _explain_write_errors(run: Run) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.__cause__ if isinstance(error, WriteError) else error
        raise WriteError(
            f"Can't write the new certificate's files in {run.folder} ({cause}). The run is "
            "intact. Free some disk space, or make the run writable, and repeat the command. That "
            "counts as the same try."
        ) from error


def _occasion(run: Run, budget: Budget, try_number: int, fresh_strata: Strata | None) -> Occasion:
    fresh, tries = fresh_strata is not None or run.has_fresh_labels, run.tries
    next_number = tries.next_number
    max_errors = {each["max_error"] for each in tries.list_attempts() if "max_error" in each}
    numbers = {e: tries.number(replace(budget, max_error=e), run.held_out) for e in max_errors}
    recorded = {max_error: number for max_error, number in numbers.items() if number < next_number}
    name = run.folder.resolve().name
    return Occasion(name, date.today(), try_number, next_number, fresh, recorded)


def _usable(score: str, run: Run) -> str:
    """R's product has the name that the run was fitted with."""
    fitted = "critic" if run.record.settings["score"] == "critic" else "galve"
    lacking = {*SCORES_WITH_RELIABILITY} - {fitted if "reliability" in run.record.networks else ""}
    lacking |= {"closeness"} - {*run.held_out.tune.signals}
    if score not in (usable := [name for name in SCORES if name not in lacking]):
        raise BadInput(f"This run has no score {score!r}. Choose from {usable}.")
    return score


def _first_budget(run: Run) -> Budget:
    stored = run.record.settings
    limits = miss_limits(stored["max_missed"], run.class_names)
    return Budget(stored["max_error"], stored["confidence_level"], stored["per_class"], limits)


def _try(run: Run, budget: Budget, strata: Strata | None) -> PolicyCertificate:
    held_out, tries = run.held_out, run.tries
    certify = held_out.certify
    number = tries.number(budget, held_out)
    budget = budget.for_try(number)
    misses = [Misses.among(certify, limit) for limit in budget.max_missed]
    first = budget.before_widening()
    sizes = [(certify, first), *((x.evidence, first.for_misses(x.limit)) for x in misses)]
    # With too few groups, nothing is at stake.
    if all(count_of(images.groups) >= asked.answers_needed() for images, asked in sizes):
        number = tries.record_attempt(describe_attempt(budget, held_out))
        budget = budget.for_try(number)  # A concurrent attempt may have taken the first number.
    if number > 1:
        log.info(
            "This is try %d on this run%s. All the tries share one chance of a false certificate, "
            "so each is stricter than the last.",
            number,
            " and the runs related to it by --from" * bool(run.record.started_from),
        )
    next_try = budget.for_try(tries.next_number)
    try:
        policy = held_out.certified_policy(budget, next_try)
    except NotCertified as refusal:
        if run.is_certified:
            raise NotCertified(f"{refusal}\n{run.folder} keeps its earlier certificate.") from None
        occasion = _occasion(run, budget, number, strata)
        page = render_refusal(str(refusal), run.record, held_out, run.samples, budget, occasion)
        write_text(run.folder / "report.html", page)
        raise NotCertified(
            f"{refusal}\nThe trained run is kept. To try again without training: "
            f"tfgalve certify {run.folder} [NEW_DATA] [--max-error E]"
        ) from None
    if strata is None:
        strata = run.certificate().strata if run.is_certified else run.record.strata
    shares = np.bincount(certify.labels, minlength=len(run.class_names)) / certify.images
    cap = held_out.units(budget).cap
    certificate = PolicyCertificate(
        **terms(budget, *certify.masks(policy), certify.groups, cap),
        policy=policy,
        digest="",
        class_mix=dict(zip(run.class_names, shares.round(4).tolist(), strict=True)),
        strata=strata or None,
        try_number=number,
        asked_score=policy.score if held_out.options != run.record.options else None,
        max_missed=[miss_certificate(x, policy, run.class_names) for x in misses] or None,
    )
    return run.signed(certificate)


def _take_fresh_labels(run: Run, data: Any, options: DataOptions) -> Strata:
    """A test split in `data` checks the certificate. Without one, the run's own still does."""
    fresh = read_fresh(run, data, options)
    if run.has_history and (chosen := run.history.was_chosen(fresh.fingerprints).sum()):
        raise BadInput(
            f"The run has learnt {chosen:,} of these images from review sheets. A model picked "
            "them as hard, so the rest of their batch is easier than new images will be. Certify "
            "on a random sample that no review has drawn on."
        )
    groups = fresh.images.group_numbers
    in_test = fresh.given == "test"
    certifying = ~np.isin(groups, groups[in_test])
    if not certifying.any():
        certifying, in_test = ~certifying, certifying
    split_names = np.select([certifying, in_test], ["certify", "test"], "unused")
    check = check_reuse(run, fresh.images, fresh.index, split_names)
    if check.problem:
        raise BadInput(check.problem)
    if restored_count := np.sum(check.labels != fresh.images.labels):
        log.warning(
            "%s images keep the labels that they had in an earlier try. Correcting only the labels "
            "that the model disputes would hide its errors.",
            f"{restored_count:,}",
        )
    images = replace(fresh.images, labels=check.labels)
    masks = {"certify": certifying, "test": in_test}
    evidence = measure(run.networks, {name: images[x] for name, x in masks.items() if x.any()})
    indexes = {name: fresh.index[masks[name]] for name in evidence}
    sets = [
        CalibrationSet.from_evidence(evidence[name], index.fingerprints, index)
        for name, index in indexes.items()
    ]
    # Before the result is known, so that a refused attempt's images are recorded too.
    with _explain_write_errors(run), run.transaction.open():
        write_calibration_sets(run, sets)
    test = evidence.get("test", run.held_out.test)
    run.held_out = replace(run.held_out, certify=evidence["certify"], test=test, like_tune=False)
    return fresh.relatives.strata
