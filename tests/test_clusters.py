"""The test by image, in simulations at a known risk. The naive method is the exact test alone."""

from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import stats

import tfgalve
from tfgalve.selection import clusters, gaffke
from tfgalve.selection.binomial import Budget, MissLimit
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.missed import Misses
from tfgalve.selection.policy import Evidence, Policy
from tfgalve.selection.search import Options
from tfgalve.selection.units import Units

TRIAL_COUNT = 300
DELTA = 0.05
MAX_FALSE_COUNT = stats.binom.ppf(0.99, TRIAL_COUNT, DELTA)
# Group sizes, and the probability of each.
SIZE_DISTRIBUTIONS = {
    "mostly lone": ([1, 2, 3, 6], [0.85, 0.08, 0.04, 0.03]),
    "geometric": (np.arange(1, 16), stats.geom.pmf(np.arange(1, 16), 0.4) / (1 - 0.6**15)),
    "a few large": ([1, 16], [0.97, 0.03]),
}


def compute_exact_p_value(units, answered, wrong, max_error):
    return gaffke.p_value(units.excess(answered, wrong, max_error), units.cap * (1 - max_error))


def draw_groups(distribution, group_count, rng):
    """Return the group index and the group size of each image."""
    sizes, probabilities = SIZE_DISTRIBUTIONS[distribution]
    drawn = rng.choice(sizes, group_count, p=probabilities)
    return np.arange(group_count).repeat(drawn), drawn.repeat(drawn)


def draw_size_dependent_errors(distribution, rng):
    """Return groups, the classifier's errors, and a mask of answers of which 5.05% are wrong.

    A group is answered and is wrong as a whole, with a risk that rises with its size.
    """
    sizes, probabilities = map(np.array, SIZE_DISTRIBUTIONS[distribution])
    scale = 0.0505 / np.average(np.sqrt(sizes), weights=sizes * probabilities)
    groups, image_sizes = draw_groups(distribution, 900, rng)
    answered = (rng.random(900) < 0.7)[groups]
    risks = scale * np.sqrt(image_sizes) * np.where(answered, 1, 6)
    return groups, rng.random(900)[groups] < risks, answered


@pytest.mark.parametrize("distribution", SIZE_DISTRIBUTIONS)
def test_where_large_groups_err_more_the_error_rate_holds_by_image(distribution):
    rng, false_count, naive_count = np.random.default_rng(0), 0, 0
    for _ in range(TRIAL_COUNT):
        groups, misclassified, answered = draw_size_dependent_errors(distribution, rng)
        units, wrong = Units.of(groups, 1, None, misclassified), misclassified & answered
        false_count += units.p_value(answered, wrong, Budget(0.05)) <= DELTA
        naive_count += compute_exact_p_value(units, answered, wrong, 0.05) <= DELTA
    assert false_count <= MAX_FALSE_COUNT < naive_count / 2


def test_large_groups_without_an_error_in_the_sample_do_not_hide_their_risk(monkeypatch):
    """About 6 of 200 groups have 16 images. They are wrong 13% of the time, and the rest 2%."""

    def count_false_certificates():
        rng, false_count = np.random.default_rng(0), 0
        for _ in range(TRIAL_COUNT):
            groups, sizes = draw_groups("a few large", 200, rng)
            wrong = rng.random(200)[groups] < np.where(sizes > 1, 0.13, 0.02)
            units = Units.of(groups, 1, None, wrong)
            false_count += units.p_value(groups >= 0, wrong, Budget(0.05)) <= DELTA
        return false_count

    assert count_false_certificates() <= MAX_FALSE_COUNT
    monkeypatch.setattr(clusters, "suspect_size_effect", lambda *_: False)
    assert count_false_certificates() > 2 * MAX_FALSE_COUNT


def test_where_large_groups_are_missed_more_the_miss_rate_holds_by_image():
    rng, false_count, naive_count = np.random.default_rng(0), 0, 0
    limit, policy = MissLimit((1,), 0.05), Policy("margin", 0.5)
    for _ in range(TRIAL_COUNT):
        groups, misclassified, answered = draw_size_dependent_errors("geometric", rng)
        groups, missed = groups[answered], misclassified[answered]
        signals = dict.fromkeys(("margin", "realness"), np.ones(len(groups)))
        signals |= dict.fromkeys(("first_label", "second_label"), 1 - missed)
        misses = Misses.among(Evidence(signals, np.ones_like(groups), groups), limit)
        false_count += misses.p_value(policy, Budget()) <= DELTA
        naive_count += compute_exact_p_value(misses.units, *misses.masks(policy), 0.05) <= DELTA
    assert false_count <= MAX_FALSE_COUNT < naive_count / 2


@pytest.mark.parametrize("distribution", SIZE_DISTRIBUTIONS)
def test_it_costs_at_most_3_points_where_size_and_error_are_unrelated(distribution, monkeypatch):
    def measure_mean_coverage():
        rng, total = np.random.default_rng(0), 0
        for _ in range(12):
            groups, _ = draw_groups(distribution, 500, rng)
            difficulty = 0.8 * rng.normal(size=500)[groups] + 0.6 * rng.normal(size=len(groups))
            ranks = stats.norm.cdf(difficulty)
            correct = rng.random(len(groups)) > 0.5 * ranks**3
            with suppress(tfgalve.NotCertified):
                total += tfgalve.certify(-ranks.round(2), correct, 0.05, groups=groups).coverage
        return total / 12

    coverage = measure_mean_coverage()
    monkeypatch.setattr(clusters, "compute_p_value", lambda *_: 0)
    assert coverage > measure_mean_coverage() - 0.03 > 0.4


def test_on_lone_images_the_test_by_image_is_the_binomial():
    errors = np.arange(500) < 14
    counts = clusters.count_by_image(np.ones(500), 1.0 * errors, None, has_size_effect=True)
    assert clusters.compute_p_value(counts, 0.05, np.inf) == pytest.approx(
        stats.binom.cdf(14, 500, 0.05)
    )


def test_duplicates_add_no_clause_but_a_released_certificate_keeps_its_own():
    groups = np.append(np.arange(1498), [0, 1])
    certificate = tfgalve.certify(np.ones(1500), np.ones(1500), groups=groups)
    assert certificate.promise == tfgalve.certify(np.ones(1500), np.ones(1500)).promise
    assert asdict(certificate)["groups"] == 1498
    assert "each group counts equally" in replace(certificate, by_image=None).promise


def test_a_recurring_frame_that_is_wrong_is_not_answered():
    groups, scores = np.append(np.arange(1425), [1425] * 75), np.append(np.ones(1425), [0] * 75)
    assert tfgalve.certify(scores, scores == 1, 0.03, groups=groups).threshold == 1


def test_a_recurring_frame_that_is_right_costs_no_answers():
    groups, correct = np.append(np.arange(570), [570] * 30), np.arange(600) >= 10
    assert tfgalve.certify(np.ones(600), correct, 0.05, groups=groups).coverage == 1


def test_large_groups_that_are_wrong_refute_a_budget_that_holds_by_group():
    groups = np.arange(2040).repeat(np.where(np.arange(2040) < 40, 10, 1))
    assert Units.of(groups, 1).refutes(groups >= 0, groups < 40, Budget(0.05), 1)


def count_passes(units, answered, errors, level=DELTA):
    return sum(units.p_value(answered, wrong & answered, Budget(0.05)) <= level for wrong in errors)


def draw_block_errors(block_count, block_size, risk, spread):
    """Return `[TRIAL_COUNT, images]` errors. `spread` is the risks' coefficient of variation."""
    rng = np.random.default_rng(0)
    risks = rng.gamma(spread**-2, risk * spread**2, (TRIAL_COUNT, block_count))
    return rng.random((TRIAL_COUNT, block_count * block_size)) < risks.repeat(block_size, 1)


@pytest.mark.parametrize(("block_count", "spread"), [(12, 1), (12, 1.6), (24, 1), (24, 1.6)])
def test_errors_that_vary_between_blocks_keep_within_delta(block_count, spread):
    rows, errors = np.arange(50 * block_count), draw_block_errors(block_count, 50, 0.051, spread)
    assert count_passes(Units.of(rows, 1, rows // 50), rows >= 0, errors) <= MAX_FALSE_COUNT
    assert count_passes(Units.of(rows, 1), rows >= 0, errors) > 1.5 * MAX_FALSE_COUNT


def test_24_blocks_cost_little_where_errors_do_not_vary_between_them():
    rows, errors = np.arange(1200), draw_block_errors(24, 50, 0.025, 0.01)
    assert count_passes(Units.of(rows, 1, rows // 50), rows >= 0, errors) > 0.95 * TRIAL_COUNT


def make_evidence(labels, answers, blocks):
    """Lone images that every policy answers."""
    signals = dict.fromkeys(("margin", "belief_margin", "realness"), np.ones(len(labels), "f"))
    signals |= dict.fromkeys(("first_label", "second_label"), answers)
    return Evidence(signals, labels, np.arange(len(labels)), blocks)


def test_a_guarded_class_in_one_block_never_passes():
    def count_passes_with(blocks):
        labels, limit, pass_count = 1 * (np.arange(600) < 200), MissLimit((1,), 0.05), 0
        for missed in draw_block_errors(3, 200, 0.051, 1.4):
            misses = Misses.among(make_evidence(labels, labels * ~missed, blocks), limit)
            pass_count += misses.p_value(Policy("margin", 0), Budget()) <= DELTA
        return pass_count

    assert count_passes_with(np.arange(600) // 200) == 0
    assert count_passes_with(None) > TRIAL_COUNT / 3


def test_a_budget_for_each_class_is_certified_only_for_a_class_in_enough_blocks():
    rows = np.arange(6000)
    labels, budget = 1 * (rows < 400), Budget(0.1, per_class=True)
    evidence = make_evidence(labels, labels, rows // 200)
    policy = HeldOutEvidence(evidence, evidence, None, Options(), True).certified_policy(budget)
    assert [thresholds is not None for thresholds in policy.by_class] == [True, False]


def test_a_class_in_3_of_15_blocks_keeps_within_its_level():
    rows, errors = np.arange(1500), draw_block_errors(15, 100, 0.051, 1.4)
    assert count_passes(Units.of(rows, 1, rows // 100), rows < 300, errors, 0.008) <= 2
    assert count_passes(Units.of(rows, 1), rows < 300, errors, 0.008) > 30
