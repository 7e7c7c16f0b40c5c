"""The report: one HTML file, with nothing to fetch and no script."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from tfgalve.decision.samples import Samples
from tfgalve.report.findings import Findings, figures
from tfgalve.report.galleries import galleries
from tfgalve.report.plots import confusion_map, risk_coverage
from tfgalve.run.record import RunRecord
from tfgalve.selection.advice import BUDGETS
from tfgalve.selection.binomial import Budget
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.other_budgets import CoverageRange, forecast_coverages
from tfgalve.selection.policy import Policy, confusion, tally
from tfgalve.templating import render

LARGEST_MATRIX = 20
LISTED_CONFUSIONS = 20
# Budgets are forecast within this factor of the tested one.
MAX_BUDGET_RATIO = 5
# A wider range of coverages says nothing.
MAX_RANGE_WIDTH = 0.9


@dataclass(frozen=True)
class Occasion:
    """What a report says of its run now, where the record has only what `fit` knew.

    fresh_labels: whether other images have taken the place of the certify split.
    try_numbers: by `max_error`, the recorded attempts that differ from this one in nothing else.
    """

    name: str
    day: date
    try_number: int
    next_try_number: int
    fresh_labels: bool
    try_numbers: dict[float, int]


def render_report(findings: Findings, samples: Samples, occasion: Occasion) -> str:
    certificate, held_out = findings.certificate, findings.held_out
    return _render(
        findings.record,
        held_out,
        certificate.policy,
        samples,
        certificate.as_tested,
        occasion,
        coverage=findings.summary["coverage"],
        summary=findings.summary,
        chart=risk_coverage(held_out, certificate.as_tested, certificate.policy),
    )


def render_refusal(
    reason: str,
    record: RunRecord,
    held_out: HeldOutEvidence,
    samples: Samples,
    budget: Budget,
    occasion: Occasion,
) -> str:
    """It shows the model as it would be if it answered every image."""
    policy = replace(held_out.candidates(budget).policies[-1], familiar_from=None, guards=None)
    lowest: dict[str, Any] = {"relabel_from" if policy.uses_relabeller else "accept_from": -np.inf}
    return _render(
        record,
        held_out,
        replace(policy, **lowest),
        samples,
        budget,
        occasion,
        coverage=0,
        summary=None,
        refusal=reason,
        chart=risk_coverage(held_out, budget, None),
    )


def _render(
    record: RunRecord,
    held_out: HeldOutEvidence,
    policy: Policy,
    samples: Samples,
    budget: Budget,
    occasion: Occasion,
    coverage: float,
    **values: Any,
) -> str:
    (split, evidence), names = held_out.reported, record.class_names
    counts = confusion(policy, evidence, len(names))
    return render(
        "report",
        record=record,
        occasion=occasion,
        held_out=held_out,
        split=split,
        budget=budget,
        policy=policy,
        figures=figures(policy, evidence, names),
        on_certify=tally(policy, held_out.certify),
        other_budgets=_describe_other_budgets(held_out, budget, coverage, occasion),
        matrix=counts.tolist(),
        matrix_map=confusion_map(counts) if len(names) > LARGEST_MATRIX else None,
        confusions=_commonest_confusions(counts, names),
        galleries=galleries(policy, held_out.tune, record, samples),
        **values,
    )


def _describe_other_budgets(
    held_out: HeldOutEvidence, tested: Budget, coverage: float, occasion: Occasion
) -> dict[float, tuple[str, bool]]:
    """Return, by `max_error`, the coverage as text and whether it is a measurement.

    `coverage` is the result of the `tested` budget; 0 for a refusal.
    """
    results = {tested.max_error: coverage}
    for max_error, number in occasion.try_numbers.items():
        if max_error not in results:
            budget = replace(tested, max_error=max_error).for_try(number)
            results[max_error] = held_out.measure_coverage(budget)
    untested = [
        replace(tested, max_error=max_error).for_try(occasion.next_try_number)
        for max_error in BUDGETS
        if 1 / MAX_BUDGET_RATIO <= max_error / tested.max_error <= MAX_BUDGET_RATIO
        and max_error not in results
    ]
    ranges = forecast_coverages(held_out, tested, coverage, untested)
    cells = {key: (f"{value:.0%}" if value else "refused", True) for key, value in results.items()}
    for max_error, coverages in ranges.items():
        if coverages.high - coverages.low <= MAX_RANGE_WIDTH:
            cells[max_error] = _describe_range(coverages), False
    return dict(sorted(cells.items()))


def _describe_range(coverages: CoverageRange) -> str:
    if not coverages.high:
        return "probably refused"
    if not coverages.low:
        return f"refused, or up to {coverages.high:.0%}"
    return f"{coverages.low:.0%} to {coverages.high:.0%}"


def _commonest_confusions(counts: np.ndarray, names: list[str]) -> list[tuple[str, str, int]]:
    pairs = [(names[i], names[j], counts[i, j]) for i, j in np.argwhere(counts[:, :-1]) if i != j]
    return sorted(pairs, key=lambda pair: -pair[2])[:LISTED_CONFUSIONS]
