"""The certificate for plain scores, by simulation with a known true risk."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tfgalve
from tfgalve.selection.binomial import Budget, error_bound
from tfgalve.selection.metrics import auroc, risk_curve
from tfgalve.selection.units import Units

GRID = (np.arange(20_000) + 0.5) / 20_000

# The chance of an error at each score, with scores uniform in [0, 1].
RISKS = {
    "flat, just over": lambda s: np.full_like(s, 0.0505),
    "flat": lambda s: np.full_like(s, 0.06),
    "falling": lambda s: 0.2 * (1 - s),
    "steep": lambda s: 0.6 * (1 - s) ** 4,
    "confident mistakes": lambda s: np.where(s > 0.9, 0.15, np.where(s > 0.3, 0.035, 0.2)),
    "wavy": lambda s: 0.051 + 0.04 * np.sin(25 * s),
}

WITHOUT_A_TRUE_THRESHOLD = {
    "flat": RISKS["flat, just over"],
    "rising with the score": lambda s: 0.0481 + 0.004 * s,
}


def draw(risk, images, rng):
    scores = rng.random(images)
    return scores, rng.random(images) >= risk(scores)


@pytest.mark.parametrize("images", [300, 3000])
@pytest.mark.parametrize("name", RISKS)
def test_false_certificates_are_at_most_delta(name, images):
    rng, trials, delta, false = np.random.default_rng(0), 1000, 0.1, 0
    for _ in range(trials):
        try:
            certificate = tfgalve.certify(*draw(RISKS[name], images, rng), 0.05, 1 - delta)
        except tfgalve.NotCertified:
            continue
        false += RISKS[name](GRID[certificate.threshold <= GRID]).mean() > 0.05
    assert false <= stats.binom.ppf(0.99, trials, delta)


@pytest.mark.parametrize("name", WITHOUT_A_TRUE_THRESHOLD)
def test_the_widest_threshold_that_passes_is_false_too_often_and_ours_is_not(name):
    rng, trials, budget, ours, naive = np.random.default_rng(0), 200, Budget(0.05, 0.9), 0, 0
    risk = WITHOUT_A_TRUE_THRESHOLD[name]
    assert np.min(np.cumsum(risk(GRID)[::-1]) / np.arange(1, len(GRID) + 1)) > budget.max_error
    for _ in range(trials):
        scores, correct = draw(risk, 3000, rng)
        curve = risk_curve(scores, correct)
        naive += budget.p_value(curve.errors, curve.answered).min() <= budget.delta
        with suppress(tfgalve.NotCertified):
            ours += bool(tfgalve.certify(scores, correct, 0.05, 0.9))
    assert ours <= stats.binom.ppf(0.99, trials, budget.delta) < naive


@pytest.mark.parametrize(
    ("risk", "max_error"),
    [(lambda s: 0.5 * (1 - s) ** 7, 0.01), (RISKS["steep"], 0.05), (RISKS["falling"], 0.05)],
)
def test_coverage_is_within_3_points_of_the_uncorrected_threshold(risk, max_error):
    rng, gaps = np.random.default_rng(0), []
    for _ in range(100):
        scores, correct = draw(risk, 10_000, rng)
        curve = risk_curve(scores, correct)
        passing = stats.binom.cdf(curve.errors, curve.answered, max_error) <= 0.05
        ours = tfgalve.certify(scores, correct, max_error).coverage
        gaps.append(curve.coverage[passing].max() - ours)
    assert 0 <= np.mean(gaps) < 0.03


def test_59_flawless_answers_prove_five_percent_and_58_do_not():
    assert tfgalve.certify(np.ones(59), np.ones(59, bool), 0.05).answered == 59
    with pytest.raises(tfgalve.NotCertified, match="takes 59 answers"):
        tfgalve.certify(np.ones(58), np.ones(58, bool), 0.05)


def test_strict_thresholds_that_answer_too_few_do_not_stop_the_search():
    assert tfgalve.certify(np.arange(1000), np.ones(1000, bool), 0.05).coverage == 1
    np.testing.assert_allclose(error_bound(0, [5, 100], 0.05), [0.451, 0.030], atol=5e-4)


@given(st.integers(0, 10**6), st.sampled_from([3, 50, 10**6]))
def test_the_counts_are_those_at_the_threshold_even_with_ties(seed, levels):
    scores, correct = draw(lambda s: 0.3 * (1 - s) ** 6, 2000, np.random.default_rng(seed))
    scores = (np.floor(scores * levels) / levels).astype("float32")
    certificate = tfgalve.certify(scores, correct, 0.03)
    answered = scores >= certificate.threshold
    assert certificate.answered == answered.sum()
    assert certificate.errors == (answered & ~correct).sum()


def test_refutation_is_an_exact_test_at_one_percent():
    assert stats.binom.sf(18, 1000, 0.01) < 0.01 < stats.binom.sf(17, 1000, 0.01)
    units, rows = Units.of(np.arange(1000), 1), np.arange(1000)
    refuted = [units.refutes(rows >= 0, rows < errors, Budget(), 1) for errors in (0, 18, 19)]
    assert refuted == [False, False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0.1, 0.9]], [True]), "p.max"),
        (([np.nan], [True]), "NaN"),
        (([0.5], [7]), "predictions == labels"),
        (([], []), "one entry an image"),
        (([0.5], [True], 1), "write 0.01"),
        (([0.5], [True], 0.01, 0.05), "write 0.95"),
    ],
)
def test_bad_arguments_name_the_remedy(arguments, message):
    with pytest.raises(tfgalve.BadInput, match=message):
        tfgalve.certify(*arguments)


def test_auroc_takes_scores_as_they_are():
    assert auroc(np.array([100, 101]), np.array([98, 99])) == 1
    assert auroc(np.array([1, 2]), np.array([1, 2])) == 0.5


def test_tied_scores_enter_the_risk_curve_together():
    curve = risk_curve(np.array([3, 2, 2, 1]), np.array([True, True, False, False]))
    assert (curve.answered.tolist(), curve.errors.tolist()) == ([1, 3, 4], [0, 1, 2])
    assert curve.area == pytest.approx(0.5 / 3 + 0.25 / 2)
