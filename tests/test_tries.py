"""The confidence when certify images are used again, by simulation."""

import numpy as np
import pytest
from pictures import noise

from tfgalve.data.labelled import Labelled
from tfgalve.data.reviewed import corrected
from tfgalve.run.tries import AttemptFile, Tries
from tfgalve.selection.binomial import Budget

BUDGET, IMAGES, JUST_OVER = Budget(0.05), 2000, 0.0501


@pytest.fixture
def levels(tmp_path):
    """Those of ten runs, each of which starts from the one before."""
    found, ancestors = [], []
    for run in range(10):
        (path := tmp_path / f"{run}/tries.json").parent.mkdir()
        path.write_text("[]")
        file = AttemptFile(path, {"weights": f"weights {run}"})
        number = Tries(file, ancestors[-1:]).record_attempt({"the same images": True})
        found.append(BUDGET.for_try(number).delta)
        ancestors.append(file)
    return np.array(found)


def next_errors(errors, kept, rng):
    """Of a model just over the budget, which repeats this share of the last one's errors."""
    others = JUST_OVER * (1 - kept) / (1 - JUST_OVER)
    return rng.binomial(errors, kept) + rng.binomial(IMAGES - errors, others)


@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
def test_fitting_again_until_a_certificate_passes_keeps_within_delta(levels, kept):
    rng = np.random.default_rng(0)
    errors = [rng.binomial(IMAGES, JUST_OVER, 10_000)]
    for _ in levels[1:]:
        errors.append(next_errors(errors[-1], kept, rng))
    p_values = BUDGET.p_value(np.transpose(errors), IMAGES)
    assert (p_values <= levels[0]).any(1).mean() > 2 * BUDGET.delta
    assert (p_values <= levels).any(1).mean() <= BUDGET.delta


def test_a_learner_that_exploits_the_last_threshold_keeps_within_delta(levels):
    """Reviewed rejects show the threshold, and so how lucky the model was on the certify split.

    For each threshold, this learner repeats whatever share of those errors is likeliest to pass.
    """
    rng, runs, answered = np.random.default_rng(0), 40_000, np.arange(100, IMAGES + 1, 100)
    rates = JUST_OVER * np.linspace(0.4, 1.6, len(answered))  # Only the last policy is false.
    errors = rng.binomial(100, rates, (runs, len(answered))).cumsum(1)
    passes = BUDGET.p_value(errors, answered) <= levels[0]
    threshold = passes[:, 7:].cumprod(1).sum(1)
    first_is_false = threshold == len(answered) - 7
    later = [next_errors(errors[:, -1], kept, rng) for kept in np.linspace(0, 1, 11)]
    p_values = BUDGET.p_value(np.arange(IMAGES), IMAGES)[np.transpose(later)]

    def false_share(level):
        passed = p_values <= level
        best = np.array([passed[threshold == x].sum(0).argmax() for x in range(len(answered))])
        return np.mean(first_is_false | passed[np.arange(runs), best[threshold]])

    assert false_share(levels[0]) > 1.3 * BUDGET.delta
    assert false_share(levels[1]) <= BUDGET.delta


def test_a_batch_without_its_rejects_would_give_false_certificates():
    """Why `History.was_chosen` keeps it out. The rejects hold most errors of the next model too."""
    rng = np.random.default_rng(0)
    rejected = rng.random((200, IMAGES)) < 0.2
    wrong = rng.random(rejected.shape) < np.where(rejected, 0.2, 0.02)  # 5.6% in all.
    whole = BUDGET.p_value(wrong.sum(1), IMAGES)
    rest = BUDGET.p_value((wrong & ~rejected).sum(1), (~rejected).sum(1))
    assert np.mean(whole <= BUDGET.delta) < BUDGET.delta < 0.9 < np.mean(rest <= BUDGET.delta)


def test_a_second_look_at_disputed_labels_gives_false_certificates_unless_it_is_kept_out():
    """The model is wrong on 6% of the images. In half of those, the label is wrong alike."""
    rng, rows, passed = np.random.default_rng(0), np.arange(IMAGES), {"naive": 0, "ours": 0}
    pixels = noise(IMAGES, 4, 4, 1)
    for _ in range(20):
        kind = rng.choice(4, IMAGES, p=[0.91, 0.03, 0.03, 0.03])
        answers, labels = np.isin(kind, (1, 2)).astype(int), np.isin(kind, (2, 3)).astype(int)
        disputed = answers != labels
        reviewed = Labelled(pixels, rows, 0 * rows, rows)[disputed]
        images, names = Labelled(pixels, rows, labels, rows), np.full(IMAGES, "certify")
        ways = {"naive": labels * ~disputed, "ours": corrected(images, names, reviewed)[0]}
        for way, taken in ways.items():
            passed[way] += BUDGET.p_value(np.sum(answers != taken), IMAGES) <= BUDGET.delta
    assert passed == {"naive": 20, "ours": 0}
