"""What the tune split foretells, beside what the test then gives."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from tfgalve import NotCertified
from tfgalve.selection import search
from tfgalve.selection.binomial import Budget, MissLimit
from tfgalve.selection.forecast import Counts
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.other_budgets import forecast_coverages
from tfgalve.selection.policy import Evidence, tally
from tfgalve.selection.search import Options
from tfgalve.selection.units import Units


@pytest.fixture(autouse=True)
def few_candidates(monkeypatch):
    monkeypatch.setattr(search, "COVERAGES", np.linspace(0, 1, 51)[1:])


def sample(count, rng, apart=2.6, mislabelled=0.0):
    """Three classes, whose logits are normal and so far apart. The smooth fit is not this model."""
    truth = rng.integers(3, size=count)
    logits = rng.normal(size=(count, 3)) + apart * np.eye(3)[truth]
    rising = apart * np.sort(logits)
    margin = np.float32(rising[:, 2] - special.logsumexp(rising[:, :2], 1))
    signals = dict.fromkeys(("margin", "belief_margin", "realness"), margin)
    signals |= dict.fromkeys(("first_label", "second_label"), logits.argmax(1))
    return Evidence(signals, (truth + (rng.random(count) < mislabelled)) % 3, np.arange(count))


def run_of(tune, certify, rng, **model):
    splits = (sample(count, rng, **model) for count in (tune, certify))
    return HeldOutEvidence(*splits, None, Options(), True)


def coverage(held_out, budget):
    with suppress(NotCertified):
        return tally(held_out.certified_policy(budget), held_out.certify).coverage
    return 0


def forecast_median(held_out, budget, like):
    return np.median(held_out.simulate_coverages(budget, like))


@pytest.mark.parametrize(("size", "cap"), [(1, 1), (5, 1), (5, 5)])
def test_rough_p_values_are_near_the_tests_own(size, cap):
    rng, units = np.random.default_rng(0), Units.of(np.arange(600 * size) // size, cap)
    masks = [(units.groups >= 0, rng.random(600 * size) < x) for x in np.linspace(0, 0.02, 40)]
    exact = np.array([units.p_value(*each, Budget(0.02)) for each in masks])
    rough = Counts.of(units, masks).rough_p_values(0.02)
    near = (exact > 0.003) & (exact < 0.2)
    assert near.sum() >= 5
    np.testing.assert_allclose(special.ndtri(rough[near]), special.ndtri(exact[near]), atol=0.35)


@pytest.mark.parametrize(
    "budget",
    [
        Budget(0.02),
        Budget(0.04, per_class=True),
        Budget(0.1, max_missed=(MissLimit((0,), 0.03),)),
    ],
    ids=["plain", "per class", "a limit on misses"],
)
def test_the_median_forecast_is_within_3_points_of_a_second_try(budget):
    rng, budget, gaps = np.random.default_rng(0), budget.for_try(2), []
    for _ in range(9):
        run = run_of(2000, 4000, rng)
        gaps.append(forecast_median(run, budget, run.candidates(budget)) - coverage(run, budget))
    assert np.median(np.abs(gaps)) < 0.03


def test_with_few_labels_a_range_holds_the_result_four_times_in_five_and_a_median_does_not():
    rng, tested, in_range, near_median = np.random.default_rng(0), Budget(0.05).for_try(1), [], []
    budgets = [Budget(max_error).for_try(2) for max_error in (0.03, 0.075)]
    for _ in range(25):
        run = run_of(200, 300, rng, apart=2.2)
        ranges = forecast_coverages(run, tested, run.measure_coverage(tested), budgets)
        for budget in budgets * bool(ranges):
            real, (low, high) = coverage(run, budget), ranges[budget.max_error]
            in_range.append(low <= real <= high)
            near_median.append(abs(forecast_median(run, budget, run.candidates(tested)) - real))
    assert len(in_range) >= 40
    assert np.mean(in_range) >= 0.8 > np.mean(np.less(near_median, 0.05))


def test_a_result_that_the_tune_split_rules_out_gets_no_forecast_and_no_advice():
    rng, budget = np.random.default_rng(0), Budget(0.05)
    run = replace(run_of(1000, 10, rng, apart=4), certify=sample(1000, rng, mislabelled=0.2))
    assert forecast_coverages(run, budget.for_try(1), 0, [Budget(0.1).for_try(2)]) == {}
    with pytest.raises(NotCertified, match="can't forecast") as refusal:
        run.certified_policy(budget.for_try(1), budget.for_try(2))
    assert not re.search(r"--max-error \d|would probably", str(refusal.value))


def test_a_tune_split_without_an_error_foretells_a_good_model():
    rng, budget = np.random.default_rng(0), Budget(0.02).for_try(2)
    run = run_of(180, 1000, rng, apart=4.2)
    run = replace(run, tune=replace(run.tune, labels=run.tune.signals["first_label"]))
    foretold = forecast_median(run, budget, run.candidates(budget))
    assert foretold == pytest.approx(coverage(run, budget), abs=0.03)


def test_the_table_shows_nothing_where_there_are_too_few_images_for_the_try():
    run, budget = run_of(300, 400, np.random.default_rng(0), apart=5), Budget(0.01)
    like = run.candidates(budget.for_try(1))
    assert forecast_median(run, budget.for_try(1), like) > 0.95
    assert forecast_median(run, budget.for_try(2), like) == 0


def test_fresh_labels_that_are_few_are_not_spent_on_starts_that_cannot_pass():
    rng, budget = np.random.default_rng(0), Budget(0.01).for_try(2)
    runs = (replace(run_of(400, 900, rng, apart=3.6), like_tune=False) for _ in range(20))
    assert sum(coverage(run, budget) > 0.6 for run in runs) >= 18


def refusals(count, rng, budget, *sizes, **model):
    while count:
        run = run_of(*sizes, rng, **model)
        try:
            run.certified_policy(budget.for_try(1), budget.for_try(2))
        except NotCertified as refusal:
            count -= 1
            yield run, str(refusal)


@pytest.mark.slow
def test_the_advice_of_a_refusal_comes_true_four_times_in_five():
    rng, budget, model = np.random.default_rng(0), Budget(0.02), {"apart": 2.0}
    again, wider, labelled, naive = budget.for_try(2), [], [], []

    def passes_on(run, count):
        fresh = sample(count, rng, **model)
        return coverage(replace(run, certify=fresh, like_tune=False), again) > 0

    for run, message in refusals(25, rng, budget, 1000, 300, **model):
        assert "unlikely" not in message
        suggested = float(re.search(r"--max-error ([\d.]+)\)", message)[1])
        wider.append(coverage(run, replace(again, max_error=suggested)) > 0)
        naive.append(passes_on(run, 2 * run.certify.images))
        if count := re.search(r"about ([\d,]+) more", message):
            labelled.append(passes_on(run, int(count[1].replace(",", ""))))
    assert len(labelled) >= 20
    assert min(np.mean(wider), np.mean(labelled)) >= 0.8 > np.mean(naive)


def test_where_wrong_labels_alone_break_the_budget_no_more_are_asked_for():
    rng = np.random.default_rng(0)
    ((_, message),) = refusals(1, rng, Budget(0.01), 2000, 2000, mislabelled=0.05)
    assert "unlikely to do" in message
