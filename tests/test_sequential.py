"""False alarms and delay of the audit and of the drift alarm, by simulation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tfgalve.selection.binomial import Budget
from tfgalve.selection.drift import DriftCharts
from tfgalve.selection.sequential import Reviewed, compute_traffic_weights, verdict
from tfgalve.selection.units import Units

RATES = np.array([0.68, 0.14, 0.17, 0.01, 0])


def judged(wrong, passed_over=None, groups=None, cap=1):
    passed_over = np.zeros(len(wrong), bool) if passed_over is None else passed_over
    units = Units.of(np.arange(len(wrong)) if groups is None else groups, cap)
    return verdict(Reviewed(wrong & ~passed_over, passed_over, units), Budget(0.01))


def reviews_until(wanted, wrong, looks):
    return next((count for count in looks if judged(wrong[:count]) == wanted), np.inf)


def streams(error_rate, trials, answers):
    return np.random.default_rng(0).random((trials, answers)) < error_rate


@pytest.mark.slow
@pytest.mark.parametrize(("wrongly", "level"), [("refuted", 0.02), ("holds", 0.05)])
def test_many_audits_of_one_growing_sheet_err_no_more_than_one_may(wrongly, level):
    """The plain binomial test, asked as often, errs far more."""
    looks, wrong = np.arange(100, 2001, 100), streams(0.01, 200, 2000)
    allowed = stats.binom.ppf(0.99, 200, level)
    assert sum(reviews_until(wrongly, each, looks) < np.inf for each in wrong) <= allowed
    errors = wrong.cumsum(1)
    sizes = np.arange(1, 2001)
    plain = stats.binom.cdf(errors, sizes, 0.01), stats.binom.sf(errors - 1, sizes, 0.01)
    assert (plain[wrongly == "refuted"] <= level).any(1).sum() > allowed


@pytest.mark.parametrize(
    ("wanted", "error_rate", "median"),
    [
        ("refuted", 0.1, 60),
        ("refuted", 0.03, 450),
        ("refuted", 0.02, 1600),
        ("holds", 0, 460),
        ("holds", 0.005, 2800),
    ],
)
def test_delay(wanted, error_rate, median):
    looks = np.linspace(0, median, 5, dtype=int)[1:]
    wrong = streams(error_rate, 200, median)
    assert np.mean([reviews_until(wanted, each, looks) < np.inf for each in wrong]) >= 0.45


def test_a_fresh_break_shows_within_400_answers_however_long_the_clean_stretch():
    rates = np.repeat([0.005, 0.05], [20_000, 400])
    wrong = streams(rates, 21, len(rates))
    assert [judged(each[:20_000]) for each in wrong[:5]] == ["holds"] * 5
    assert np.mean([judged(each) == "refuted" for each in wrong]) > 0.5
    assert wrong.mean(1).max() < 0.01  # Pooled, they are all within the budget.


def test_at_the_budget_false_alarms_come_less_than_once_in_50_000_answers():
    assert sum(judged(each) == "refuted" for each in streams(0.01, 40, 10_000)) < 8


def test_answers_that_are_passed_over_help_neither_verdict():
    (wrong,) = streams(0.05, 1, 2000)
    assert judged(wrong[~wrong]) == "holds"
    assert judged(wrong, passed_over=wrong) == "undecided"


@pytest.mark.parametrize("cap", [1, 30])
def test_relatives_are_not_counted_as_independent(cap):
    """Of 40 groups of 30, each is wholly wrong with a chance of 1.5%, or else of 0.9%."""
    groups = np.arange(1200) // 30
    for rate, false in ((0.015, "holds"), (0.009, "refuted")):
        wrong = streams(rate, 100, 40)[:, groups]
        assert sum(judged(each) == false for each in wrong) > 20
        assert sum(judged(each, groups=groups, cap=cap) == false for each in wrong) <= 2


def count_confirmations(error_rates, traffic, reviewed_counts, *, weighted):
    """Return in how many of 100 audits of one table a day the verdict on 5% is "holds"."""
    rng, confirmations = np.random.default_rng(0), 0
    weights = compute_traffic_weights(np.array(traffic), np.array(reviewed_counts))
    for _ in range(100):
        # The worse day comes first, so that the test for a recent break can't stand in.
        wrong = rng.random(sum(reviewed_counts)) < np.repeat(error_rates, reviewed_counts)
        units = Units.of(np.arange(len(wrong)), 1)
        row_weights = weights.repeat(reviewed_counts) if weighted else None
        reviewed = Reviewed(wrong, np.zeros_like(wrong), units, row_weights)
        confirmations += verdict(reviewed, Budget(0.05)) == "holds"
    return confirmations


@pytest.mark.parametrize(
    ("traffic", "reviewed_counts"),
    [([10_000, 10_000], [50, 1000]), ([100_000, 100_000], [100, 2000])],
    ids=["partly reviewed", "sampled at a lower rate"],
)
def test_a_bad_day_with_few_reviews_counts_by_its_traffic(traffic, reviewed_counts):
    assert count_confirmations([0.1, 0.02], traffic, reviewed_counts, weighted=False) > 85
    assert count_confirmations([0.1, 0.02], traffic, reviewed_counts, weighted=True) <= 5


def test_a_day_of_few_groups_counts_by_its_traffic_too():
    """The first day's 100 rows are 5 groups, which are all right by luck."""
    groups, wrong = np.append(np.arange(100) // 20, 5 + np.arange(1000)), np.arange(1100) % 50 == 0
    wrong[:100], weights = False, np.repeat([1, 0.1], [100, 1000])
    unweighted = Reviewed(wrong, np.zeros_like(wrong), Units.of(groups, 1))
    assert verdict(unweighted, Budget(0.05)) == "holds"
    assert verdict(replace(unweighted, traffic_weights=weights), Budget(0.05)) == "undecided"


def test_two_good_days_hold_at_unequal_review_rates():
    assert count_confirmations([0.02, 0.02], [10_000] * 2, [500, 1000], weighted=True) > 90


def test_no_reviews_are_no_evidence():
    assert judged(np.zeros(0, bool)) == "undecided"


@pytest.mark.parametrize("certified_on", [500, 9000])
def test_a_clean_stream_raises_no_alarm(certified_on):
    rng = np.random.default_rng(0)
    for _ in range(30):
        charts = DriftCharts(rng.multinomial(certified_on, RATES))
        assert not charts.update(rng.choice(5, 100_000, p=RATES)).any()


@pytest.mark.parametrize(
    ("drifted", "within"),
    [([0, 0, 0, 1, 0], 30), ([0.61, 0.13, 0.16, 0.1, 0], 500), ([0.5, 0.15, 0.34, 0.01, 0], 400)],
)
def test_drift_is_found_even_one_image_at_a_time(drifted, within):
    rng = np.random.default_rng(0)
    charts = DriftCharts(rng.multinomial(9000, RATES))
    charts.update(rng.choice(5, 5000, p=RATES))
    assert any(charts.update(one).any() for one in rng.choice(5, (within, 1), p=drifted))


def test_a_few_large_groups_that_are_wholly_wrong_keep_it_from_holding():
    groups = np.append(np.arange(20_000), 20_000 + np.arange(240) // 12)
    wrong = groups >= 20_000
    order = np.argsort(np.random.default_rng(0).random(20_020)[groups])
    numbered = np.cumsum(np.diff(groups[order], prepend=-1) != 0)
    assert wrong.mean() > 0.01
    assert judged(wrong[order], groups=numbered) != "holds"
