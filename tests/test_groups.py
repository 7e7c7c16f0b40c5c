"""The test with groups as its units, by simulation with a known true risk."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import tfgalve
from tfgalve.selection import gaffke
from tfgalve.selection.binomial import Budget
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.policy import Evidence, tally
from tfgalve.selection.search import Options
from tfgalve.selection.units import Units

TRIALS, DELTA = 300, 0.05
MOST_FALSE = stats.binom.ppf(0.99, TRIALS, DELTA)


def certificates(draw, max_error, how):
    """Those that are issued in so many trials. `draw` gives each image's group, and the errors."""
    rng, issued = np.random.default_rng(0), []
    for _ in range(TRIALS):
        groups, wrong = draw(rng)
        rows = np.unique(groups, return_index=True)[1] if how == "one member" else slice(None)
        ids = groups if how == "groups" else None
        with suppress(tfgalve.NotCertified):
            issued.append(tfgalve.certify(0 * groups[rows], ~wrong[rows], max_error, groups=ids))
    return issued


@pytest.mark.parametrize(("errors", "answers"), [(0, 59), (3, 200), (40, 1000), (900, 20_000)])
def test_on_lone_images_gaffkes_test_is_the_binomial(errors, answers):
    values = (np.arange(answers) < errors) - 0.05
    assert gaffke.p_value(values, 0.95) == pytest.approx(stats.binom.cdf(errors, answers, 0.05))


def test_at_any_size_and_rate_it_is_the_binomial_or_else_too_high_to_matter():
    rng = np.random.default_rng(0)
    for _ in range(1000):
        answers, rate = int(10 ** rng.uniform(0, 4.5)), 10 ** rng.uniform(-3, -0.02)
        errors = rng.binomial(answers, min(rate * 10 ** rng.uniform(-1, 0.5), 1))
        found = gaffke.p_value((np.arange(answers) < errors) - rate, 1 - rate)
        exact = stats.binom.cdf(errors, answers, rate)
        assert found == pytest.approx(exact, rel=1e-4) or (found == 1 and exact > 0.3)


@pytest.mark.parametrize("budget", [0.001, 0.005, 0.01, 0.05])
@pytest.mark.parametrize("answers", [1000, 7477, 50_000])
def test_a_tight_budget_is_refuted_just_where_the_binomial_refutes_it(budget, answers):
    rows = np.arange(answers)
    units, fewest = Units.of(rows, 1), int(stats.binom.isf(0.01, answers, budget)) + 1
    counts = range(int(budget * answers), fewest + 5)
    refuted = [units.refutes(rows >= 0, rows < errors, Budget(budget), 1) for errors in counts]
    assert refuted == [errors >= fewest for errors in counts]


def test_gaffkes_p_value_is_the_chance_that_defines_it():
    rng = np.random.default_rng(0)
    values = rng.binomial(8, 0.04, 40) - 0.8
    sums = rng.exponential(size=(200_000, 41)) @ np.append(values, 7.2)
    assert gaffke.p_value(values, 7.2) == pytest.approx(np.mean(sums >= 0), abs=0.003)


def test_where_whole_groups_are_wrong_only_groups_as_units_keep_within_delta():
    def draw(rng):
        groups = np.repeat(np.arange(300), 10)
        return groups, (rng.random(300) < 0.051)[groups]

    assert len(certificates(draw, 0.05, "images")) > 3 * MOST_FALSE
    assert len(certificates(draw, 0.05, "groups")) <= MOST_FALSE


def large_groups_err_more(count):
    """Of all answers 5.5% are wrong, and of one member of each group 2%."""

    def draw(rng):
        sizes = rng.choice([1, 16], count, p=[0.8, 0.2])
        groups = np.repeat(np.arange(count), sizes)
        return groups, rng.random(len(groups)) < np.where(sizes > 1, 0.067, 0.008)[groups]

    return draw


def test_where_large_groups_err_more_the_promise_is_about_answers():
    assert len(certificates(large_groups_err_more(1000), 0.05, "one member")) > 0.9 * TRIALS
    assert len(certificates(large_groups_err_more(1000), 0.05, "groups")) <= MOST_FALSE
    (loose, *_) = certificates(large_groups_err_more(1000), 0.1, "groups")
    assert loose.largest_group == 16


def test_with_too_few_groups_for_the_exact_test_by_image_it_still_holds_by_image():
    assert len(certificates(large_groups_err_more(400), 0.05, "one member")) > TRIALS / 2
    assert len(certificates(large_groups_err_more(400), 0.05, "groups")) <= MOST_FALSE


def test_groups_of_very_unequal_size_keep_within_delta():
    def draw(rng):
        groups = np.repeat(np.arange(300), rng.choice([1, 2, 30], 300))
        return groups, (rng.random(300) < 0.0505)[groups]

    assert len(certificates(draw, 0.05, "groups")) <= MOST_FALSE


def test_the_largest_group_seen_may_set_the_cap():
    """Sizes have no bound, and the larger the likelier that a group is wholly wrong."""
    sizes = np.arange(1, 200)
    answers, risks = sizes * stats.geom.pmf(sizes, 0.4), np.minimum(0.0128 * sizes, 1)
    true_up_to = np.cumsum(answers * risks) / np.cumsum(answers)

    def draw(rng):
        drawn = rng.geometric(0.4, 3000)
        groups = np.repeat(np.arange(3000), drawn)
        return groups, (rng.random(3000) < risks[drawn - 1])[groups]

    assert true_up_to[13] > 0.05
    assert len(certificates(draw, 0.05, "images")) > 1.5 * MOST_FALSE
    assert len(certificates(draw, 0.05, "groups")) <= MOST_FALSE


def in_blocks(count, risk, rng):
    """Blocks of 50 images, each wrong with `risk(rank, block)`, where rank runs from 0 to 1."""
    rows, ranks = np.arange(50 * count), rng.random(50 * count, np.float32)
    signals = dict.fromkeys(("margin", "belief_margin", "realness"), -ranks)
    wrong = rng.random(len(rows)) < risk(ranks, rows // 50)
    signals["first_label"] = signals["second_label"] = wrong.astype(int)
    return Evidence(signals, 0 * rows, rows, rows // 50)


def test_blocks_that_are_harder_than_those_of_the_tune_split_get_a_stricter_policy():
    rng, budget = np.random.default_rng(0), Budget(0.15)
    tune = in_blocks(4, lambda rank, _: 0.1 * rank, rng)
    certify = in_blocks(24, lambda rank, _: 1.2 * rank**2, rng)
    policy = HeldOutEvidence(tune, certify, None, Options(), True).certified_policy(budget)
    assert tally(policy, certify).coverage > 0.4
    unrelated = HeldOutEvidence(tune, replace(certify, blocks=None), None, Options(), True)
    with pytest.raises(tfgalve.NotCertified):
        unrelated.certified_policy(budget)


def test_a_refusal_for_one_bad_block_among_few_names_that_and_promises_nothing():
    rng = np.random.default_rng(0)
    tune = in_blocks(4, lambda rank, _: 0.1 * rank, rng)
    certify = in_blocks(6, lambda _, block: 0.6 * (block == 0), rng)
    with pytest.raises(tfgalve.NotCertified, match=r"lie in 6 blocks.*more objects"):
        HeldOutEvidence(tune, certify, None, Options(), True).certified_policy(Budget(0.15))


def frames(objects, rng):
    """Each object has 30, of which 0.5% are wrong, whatever their score."""
    count = 30 * objects
    signals = dict.fromkeys(("margin", "belief_margin", "realness"), rng.random(count, np.float32))
    signals["first_label"] = signals["second_label"] = (rng.random(count) < 0.005).astype(int)
    return Evidence(signals, np.zeros(count, int), np.arange(count) // 30)


def test_every_image_of_a_group_counts():
    rng, ours, one_each = np.random.default_rng(0), [], []
    for _ in range(20):
        drawn = frames(1300, rng)
        scores, correct = drawn.signals["margin"], drawn.signals["first_label"] == 0
        ours.append(tfgalve.certify(scores, correct, 0.01, groups=drawn.groups).coverage)
        with suppress(tfgalve.NotCertified):
            one_each.append(tfgalve.certify(scores[::30], correct[::30], 0.01).coverage)
    assert np.mean(ours) >= 0.85 > 0.7 > sum(one_each) / 20


def test_that_holds_too_where_fit_needs_some_of_the_groups_to_train_and_tune():
    rng, coverages = np.random.default_rng(0), []
    for _ in range(20):
        held_out = HeldOutEvidence(frames(156, rng), frames(780, rng), None, Options(), True)
        with suppress(tfgalve.NotCertified):
            policy = held_out.certified_policy(Budget(0.01).for_try(1))
            coverages.append(tally(policy, held_out.certify).coverage)
    assert sum(coverages) / 20 >= 0.85


def test_fits_own_test_counts_groups_too():
    """Each object's frames are all right or all wrong, a little too often."""
    rng, budget, issued = np.random.default_rng(0), Budget(0.05), 0

    def objects(count):
        some = frames(count, rng)
        wrong = (rng.random(count) < 0.051).astype(int).repeat(30)
        return replace(some, labels=some.signals["first_label"] + wrong)

    held_out = HeldOutEvidence(objects(20), objects(100), None, Options(), True)
    candidates = held_out.candidates(budget)
    for _ in range(60):
        issued += candidates.certify(objects(100), budget, like_tune=True) is not None
    assert issued <= stats.binom.ppf(0.99, 60, DELTA)


def test_ids_are_read_as_people_mean_them():
    ids = np.repeat([[str(n), f"{n}.0", f" {n} "] for n in range(200)], 1).tolist()
    certificate = tfgalve.certify(np.ones(603), np.ones(603), 0.05, groups=[*ids, None, "", np.nan])
    assert certificate.groups == 203
    with pytest.raises(tfgalve.BadInput, match="one id for each of the 600"):
        tfgalve.certify(np.ones(600), np.ones(600), groups=[1, 2])


def test_ten_tries_together_keep_within_delta():
    """Each try brings new labels, on which the true error is just over the budget."""
    errors, budget = np.random.default_rng(0).binomial(2000, 0.0501, (4000, 10)), Budget(0.05)
    p_values = budget.p_value(errors, 2000)
    levels = [budget.for_try(number).delta for number in range(1, 11)]
    assert (p_values <= budget.delta).any(1).mean() > 0.3
    assert (p_values <= levels).any(1).mean() <= budget.delta
    assert sum(budget.for_try(number).share for number in range(1, 10_000)) < 1
