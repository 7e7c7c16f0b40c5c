"""The certificate over the whole decision graph, on simulated signals."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tfgalve import NotCertified
from tfgalve.selection import search
from tfgalve.selection.binomial import Budget
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.policy import Evidence, Policy, answers_and_errors, tally
from tfgalve.selection.search import Options

EVERYTHING = Options(gate=True, relabel=None)


def weak(score):
    return 0.5 * (1 - score) ** 2


def strong(score):
    return 0.4 * (1 - score) ** 5


def flat(score):
    return np.full_like(score, 0.053)


def just_over(score):
    return np.full_like(score, 0.0505)


def evidence(images, rng, first=weak, second=strong):
    """The true label is 0. `first` and `second` give each stage's chance of error by score."""
    margin = rng.random(images, np.float32)
    belief = np.clip(margin + rng.normal(0, 0.1, images), 0, 1).astype(np.float32)
    signals = {
        "margin": margin,
        "belief_margin": belief,
        "realness": rng.random(images, np.float32),
        "first_label": (rng.random(images) < first(margin)).astype(int),
        "second_label": (rng.random(images) < second(belief)).astype(int),
    }
    return Evidence(signals, np.zeros(images, int), np.arange(images))


def held_out(rng, images=3000, test=None, like_tune=True, **risks):
    tune, certify = (evidence(size, rng, **risks) for size in (images // 2, images))
    return HeldOutEvidence(tune, certify, test, EVERYTHING, like_tune)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("risks", "like_tune"),
    [
        ({}, True),
        ({}, False),
        ({"second": lambda score: 0.3 * score}, True),
    ],
    ids=["cascade", "cascade, fresh labels", "overconfident relabels"],
)
def test_false_certificates_are_at_most_delta(risks, like_tune, monkeypatch):
    monkeypatch.setattr(search, "COVERAGES", np.linspace(0, 1, 41)[1:])  # For speed.
    rng, budget, trials, false = np.random.default_rng(0), Budget(0.05, 0.9), 200, 0
    population = evidence(300_000, rng, **risks)
    for _ in range(trials):
        try:
            policy = held_out(rng, 1000, like_tune=like_tune, **risks).certified_policy(budget)
        except NotCertified:
            continue
        false += tally(policy, population).error_rate > budget.max_error
    assert false <= stats.binom.ppf(0.99, trials, budget.delta)


@pytest.mark.parametrize(
    ("risk", "like_tune"),
    [(just_over, True), (just_over, False), (lambda score: 0.0481 + 0.004 * score, True)],
    ids=["flat", "flat, fresh labels", "rising with the score"],
)
def test_just_over_the_budget_the_widest_that_passes_is_false_too_often_and_ours_is_not(
    risk, like_tune, monkeypatch
):
    """Every policy is wrong on a little over 5% of its answers, so every certificate is false."""
    monkeypatch.setattr(search, "COVERAGES", np.linspace(0, 1, 41)[1:])
    rng, budget, trials, ours, naive = np.random.default_rng(0), Budget(0.05, 0.9), 200, 0, 0
    for _ in range(trials):
        tune, certify = (evidence(n, rng, risk) for n in (500, 2000))
        candidates = HeldOutEvidence(tune, certify, None, Options(), like_tune).candidates(budget)
        ours += candidates.certify(certify, budget, like_tune=like_tune) is not None
        answers, errors = answers_and_errors(candidates.policies, certify)
        naive += budget.p_value(errors, answers).min() <= budget.delta
    assert ours <= stats.binom.ppf(0.99, trials, budget.delta) < naive


@pytest.mark.slow
def test_coverage_is_within_3_points_of_the_uncorrected_choice():
    rng, budget, gaps = np.random.default_rng(0), Budget(0.01), []
    for _ in range(8):
        trial = held_out(rng, 10_000)
        tallies = [tally(policy, trial.certify) for policy in trial.candidates(budget).policies]
        best = max(t.coverage for t in tallies if budget.p_value(t.errors, t.answered) <= 0.05)
        gaps.append(best - tally(trial.certified_policy(budget), trial.certify).coverage)
    assert np.mean(gaps) < 0.03


@pytest.mark.slow
def test_a_new_sample_is_seldom_over_budget_either(monkeypatch):
    monkeypatch.setattr(search, "COVERAGES", np.linspace(0.5, 1, 101))
    rng, budget = np.random.default_rng(0), Budget(0.03)
    candidates = held_out(rng).candidates(budget)

    def over_budget(trials):
        for _ in range(trials):
            policy = candidates.certify(evidence(3000, rng), budget, like_tune=True)
            yield tally(policy, evidence(3000, rng)).error_rate > budget.max_error

    assert sum(over_budget(500)) <= stats.binom.ppf(0.99, 500, 0.05)


def test_relabelling_is_kept_only_if_it_helps():
    rng, budget = np.random.default_rng(0), Budget(0.03)
    helpful = held_out(rng)
    assert helpful.certified_policy(budget).uses_relabeller
    stages = helpful.by_stage(budget)
    assert stages["with both"].coverage > stages["a threshold alone"].coverage + 0.2
    assert not held_out(rng, first=strong, second=weak).certified_policy(budget).uses_relabeller


def test_the_gate_is_not_credited_with_the_gain_of_another_score():
    def draw_evidence(image_count):
        """Only `prominence` predicts the errors, and the gate's score is noise."""
        drawn = evidence(image_count, rng, first=strong)
        noise = rng.random(image_count, np.float32) / 100
        scores = {"prominence": drawn.signals["margin"], "margin": noise}
        scores |= {"belief_prominence": noise}
        return replace(drawn, signals=drawn.signals | scores)

    rng, options = np.random.default_rng(0), Options(["margin", "prominence"], gate=True)
    splits = HeldOutEvidence(draw_evidence(1000), draw_evidence(2000), None, options, True)
    stages = splits.by_stage(Budget(0.03))
    assert stages["ranked by plain confidence"] is None
    assert stages["a threshold alone"].coverage > 0.7
    assert abs(stages["with the gate"].coverage - stages["a threshold alone"].coverage) < 0.03
    assert stages["with the gate"] == tally(splits.certified_policy(Budget(0.03)), splits.certify)


def test_a_shifted_test_split_withdraws_the_certificate():
    rng = np.random.default_rng(0)
    shifted = evidence(2000, rng, first=flat, second=flat)
    with pytest.raises(NotCertified, match=r"withdrawn.*shifted.*tfgalve certify RUN NEW_DATA"):
        held_out(rng, test=shifted).certified_policy(Budget(0.02))


def test_a_refusal_suggests_a_budget_and_a_number_of_labels():
    def slight(score):
        return np.full_like(score, 0.01)

    trial = held_out(np.random.default_rng(3), 400, first=slight, second=slight)
    with pytest.raises(NotCertified, match=r"--max-error 0\.0\d.*more"):
        trial.certified_policy(Budget(0.011))


def test_a_gate_that_is_set_on_few_images_stops_no_more_than_its_share_of_new_ones():
    rng = np.random.default_rng(0)
    for images in (48, 120, 300):
        thresholds = [search.gate_threshold(rng.logistic(size=images)) for _ in range(500)]
        assert 0.005 < np.mean(stats.logistic.cdf(thresholds)) < 0.0165


def two_answers(images, rng):
    """Class 0 is common and easy, class 1 rare and hard, and answers of class 2 are guesses."""
    given = rng.choice(3, images, p=[0.7, 0.25, 0.05])
    signals = dict(evidence(images, rng).signals, first_label=given, second_label=given)
    risk = np.choose(given, [0.002, 0.35 * (1 - signals["margin"]) ** 2, 0.0505])
    labels = np.where(rng.random(images) < risk, (given + 1) % 3, given)
    return Evidence(signals, labels, np.arange(images))


@pytest.mark.slow
def test_per_class_certificates_hold_for_every_answer_at_once(monkeypatch):
    monkeypatch.setattr(search, "COVERAGES", np.linspace(0, 1, 41)[1:])
    rng, trials, false, hard = np.random.default_rng(0), 150, 0, []
    population = two_answers(400_000, rng)

    def errors_by_answer(budget):
        trial = HeldOutEvidence(
            two_answers(2000, rng), two_answers(6000, rng), None, EVERYTHING, True
        )
        answers = trial.certified_policy(budget).answers(population.signals)
        hard.append(np.mean(answers == 1) / 0.25)
        return [np.mean(population.labels[answers == c] != c) for c in set(answers) - {-1}]

    assert max(errors_by_answer(Budget(0.05, 0.9))) > 0.1
    for _ in range(trials):
        false += max(errors_by_answer(Budget(0.05, 0.9, per_class=True))) > 0.05
    assert false <= stats.binom.ppf(0.99, trials, 0.1)
    assert np.median(hard) > 0.45


def test_a_score_on_the_threshold_is_answered_and_the_float_below_is_not():
    at = np.float32(0.3)
    margins = np.array([np.nextafter(at, 0), at, np.nextafter(at, 1), np.nan], np.float32)
    signals = {"margin": margins, "realness": np.zeros(4), "first_label": np.zeros(4)}
    assert Policy("margin", float(at)).accepts(signals).tolist() == [False, True, True, False]
