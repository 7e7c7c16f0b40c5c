"""`--max-missed`: by simulation with a known true risk, and on a small real run."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from pictures import folder_of, noise
from review_sheets import filled, rows_in
from scipy import stats

import tfgalve
from tfgalve.data.miss_limits import miss_limits
from tfgalve.selection import search
from tfgalve.selection.binomial import Budget, MissLimit
from tfgalve.selection.guards import widened
from tfgalve.selection.held_out import HeldOutEvidence
from tfgalve.selection.missed import Misses
from tfgalve.selection.policy import Evidence, tally
from tfgalve.selection.search import Options, plain_policies

DEFECT = MissLimit((1,), 0.1)
CASCADE = Options(relabel=True)


@pytest.fixture(autouse=True)
def few_candidates(monkeypatch):
    monkeypatch.setattr(search, "COVERAGES", np.linspace(0, 1, 41)[1:])


def parts(count, rng, each=1):
    """A quarter are defects, and the model's log-odds of that are true. Views of a part agree."""
    labels = (rng.random(count) < 0.25).astype(int)
    odds = (1.8 * (rng.normal(size=count) + 1.8 * (labels - 0.5)) - np.log(3)).repeat(each)
    signals = dict.fromkeys(("margin", "belief_margin", "realness"), np.abs(odds).astype("float32"))
    signals |= dict.fromkeys(("first_label", "second_label"), (odds > 0).astype(int))
    return Evidence(signals, labels.repeat(each), np.arange(count * each) // each)


def missed(policy, evidence):
    return Misses.among(evidence, DEFECT, 1).masks(policy)[1].mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("each", "per_class", "like_tune"), [(1, False, True), (4, False, False), (1, True, True)]
)
def test_both_promises_hold_at_one_confidence_level(each, per_class, like_tune):
    rng, trials, false, issued, naive = np.random.default_rng(0), 60, 0, 0, 0
    budget, population = Budget(0.15, 0.9, per_class, (DEFECT,)), parts(50_000, rng)
    for _ in range(trials):
        tune, certify = parts(300, rng, each), parts(700, rng, each)
        with suppress(tfgalve.NotCertified):
            policy = HeldOutEvidence(tune, certify, None, Options(), like_tune).certified_policy(
                budget
            )
            issued += 1
            false += missed(policy, population) > 0.1 or tally(policy, population).error_rate > 0.15
        plain = plain_policies(tune, "margin", Options())
        naive += missed([x for x in plain if missed(x, certify) <= 0.1][-1], population) > 0.1
    assert false <= stats.binom.ppf(0.99, trials, budget.delta) < naive
    assert issued > 0.8 * trials


@pytest.mark.slow
def test_a_miss_rate_that_is_just_over_the_limit_whatever_the_score_is_seldom_certified():
    rng, trials, false = np.random.default_rng(0), 100, 0
    budget = Budget(0.3, 0.9, max_missed=(DEFECT,))

    def flat(count):
        """The defects that it misses look just like the good parts of which it is surest."""
        labels = (rng.random(count) < 0.25).astype(int)
        given = labels * (rng.random(count) > 0.101)
        signals = dict.fromkeys(("margin", "belief_margin", "realness"), np.float32(given == 0))
        signals |= {"first_label": given, "second_label": given}
        return Evidence(signals, labels, np.arange(count))

    for _ in range(trials):
        with suppress(tfgalve.NotCertified):
            held_out = HeldOutEvidence(flat(200), flat(800), None, Options(), True)
            false += missed(held_out.certified_policy(budget), flat(4000)) > 0
    assert false <= stats.binom.ppf(0.99, trials, budget.delta)


def test_guarding_one_class_costs_no_answers_of_that_class():
    rng, budget = np.random.default_rng(0), Budget(0.2, max_missed=(DEFECT,))
    held_out = HeldOutEvidence(parts(1000, rng), parts(4000, rng), None, Options(), True)
    policy, population = held_out.certified_policy(budget), parts(50_000, rng)
    answers, said = policy.answers(population.signals), population.signals["first_label"]
    assert np.mean(answers[said == 1] == 1) > 0.97
    assert 0.06 < missed(policy, population) <= 0.1


def test_few_labels_give_more_answers_that_cannot_be_a_miss_than_widening_alone(monkeypatch):
    def answered():
        rng, budget = np.random.default_rng(0), Budget(0.08, max_missed=(MissLimit((1,), 0.05),))
        population = parts(10_000, rng)
        splits = ((parts(300, rng), parts(500, rng)) for _ in range(8))
        runs = (HeldOutEvidence(*each, None, Options(), True) for each in splits)
        policies = (run._widest(budget.for_try(1)) for run in runs)
        return sum(tally(policy, population).coverage for policy in policies if policy) / 8

    with_a_lead = answered()
    monkeypatch.setattr(search, "LEADS", (0,))
    assert with_a_lead > answered() + 0.03


def test_widening_misses_no_further_image_even_through_a_second_look(monkeypatch):
    monkeypatch.setattr(search, "LEADS", (0,))  # So that there is something left to widen.
    rng, limits = np.random.default_rng(0), (MissLimit((1,), 0.1), MissLimit((1, 2), 0.2))

    def scattered(count):
        signals = {name: rng.random(count, "f") for name in ("margin", "belief_margin", "realness")}
        signals |= {name: rng.integers(3, size=count) for name in ("first_label", "second_label")}
        return Evidence(signals, rng.integers(3, size=count), np.arange(count))

    held_out = HeldOutEvidence(scattered(500), new := scattered(2000), None, CASCADE, True)
    ladder = held_out.candidates(Budget(0.7, max_missed=limits)).policies
    for policy in ladder[3:20:4]:
        widest = widened(policy, ladder)[-1]
        assert tally(widest, new).answered > tally(policy, new).answered
        for misses in (Misses.among(new, limit) for limit in limits):
            assert np.all(misses.masks(widest)[1] <= misses.masks(policy)[1])


def test_widening_stops_short_of_answers_that_would_break_the_budget(monkeypatch):
    monkeypatch.setattr(search, "LEADS", (0,))
    rng, budget = np.random.default_rng(0), Budget(0.06, max_missed=(MissLimit((1,), 0.05),))
    held_out = HeldOutEvidence(parts(2000, rng), parts(8000, rng), None, Options(), True)
    policy, population = held_out.certified_policy(budget), parts(50_000, rng)
    ladder = held_out.candidates(budget).policies
    assert policy not in ladder
    unchecked = replace(ladder[-1], guards=policy.guards)
    assert tally(policy, population).error_rate < 0.06 < tally(unchecked, population).error_rate


def test_a_guarded_class_that_the_tune_split_lacks_is_certified_all_the_same():
    rng, budget, coverages = np.random.default_rng(0), Budget(0.2, max_missed=(DEFECT,)), []
    for _ in range(10):
        tune, certify = parts(100, rng), parts(1000, rng)
        held_out = HeldOutEvidence(tune[tune.labels == 0], certify, None, Options(), True)
        coverages.append(tally(held_out.certified_policy(budget), certify).coverage)
    assert min(coverages) > 0.4


def test_classes_are_named_as_people_write_them():
    names = ["Crack", "dent", "fine", "rust, light", "7"]
    given = {"crack, DENT": 0.02, ("dent", "Crack"): 0.05, "rust, light,7": 0.1, 7: 0.3}
    assert miss_limits(given, names) == (((0, 1), 0.02), ((3, 4), 0.1), ((4,), 0.3))
    for wrong, message in [
        ({"crak": 0.1}, "no class"),
        ({"dent,rust": 0.1}, "no class"),
        ({"dent": 10}, "between 0 and 1"),
        (0.1, "a rate for each class"),
        ({",".join(names): 0.1}, "names every class"),
    ]:
        with pytest.raises(tfgalve.BadInput, match=message):
            miss_limits(wrong, names)


def test_too_few_of_a_class_are_refused_before_training_with_a_number_that_will_do(tmp_path):
    def data(defects):
        return noise(1000, 8, 8), (np.arange(1000) < defects).astype(int)

    asked = {"max_error": 0.2, "max_missed": {"1": 0.1}}
    with pytest.raises(tfgalve.BadInput, match=r"32 unrelated.*about 80, and have 40"):
        tfgalve.fit(data(40), tmp_path / "run", **asked)
    assert not (tmp_path / "run").exists()
    assert not any(tfgalve.inspect(data(80), seed=seed, **asked).problem for seed in range(4))


def test_from_the_command_to_the_export_and_the_audit(cli, run, clothes, tmp_path):
    limits = ("--max-missed", "shirt=0.3", "--max-missed", "Sandal,Sneaker=0.1")
    status, out, err = cli("certify", run, "--max-error", 0.25, *limits, "--json")
    assert status == 0, err
    exported = json.loads((run / "saved_model/2/assets.extra/certificate.json").read_bytes())
    promised = [(x["classes"], x["max_missed"], x["in_any_mix"]) for x in exported["max_missed"]]
    assert promised == [(["Sandal", "Sneaker"], 0.1, False), (["Shirt"], 0.3, True)]
    assert "truly are Shirt, at most 30% are answered as" in (run / "report.html").read_text(
        "utf-8"
    )

    model, shirts = tfgalve.load(run), clothes["y_test"][:600] == 6
    answers = model.predict(clothes["x_test"][:600]).label[shirts]
    counted = json.loads(out)["missed"][1]
    assert (counted["images"], counted["missed"]) == (
        shirts.sum(),
        np.sum(~np.isin(answers, (-1, 6))),
    )

    images, labels = clothes["x_test"][1000:1400], clothes["y_test"][1000:1400]
    assert not tfgalve.evaluate(model, (images, labels))["refuted"]

    paths = folder_of(images, tmp_path / "new")
    assert (
        cli("predict", run, tmp_path / "new", "--review", tmp_path / "review", "--sample", 1)[0]
        == 0
    )
    trousers_are_sandals = np.where(labels == 1, 5, labels)
    assert "are missed" in tfgalve.evaluate(model, (images, trousers_are_sandals))["problem"]
    truth = dict(zip(map(str, paths), clothes["class_names"][trousers_are_sandals], strict=True))
    filled(tmp_path / "filled.csv", rows_in(tmp_path / "review"), lambda row: truth[row["path"]])
    status, out, _ = cli("audit", run, tmp_path / "filled.csv", "--json")
    overall, shoes, _ = json.loads(out)["promises"]
    assert (status, shoes["verdict"], overall["verdict"] != "refuted") == (3, "refuted", True)
    assert shoes["reviewed"] == np.isin(trousers_are_sandals, (5, 7)).sum()


def test_a_limit_stays_until_it_is_dropped(run, no_export):
    assert tfgalve.recertify(run, max_error=0.2, max_missed={"Shirt": 0.4}).certificate.max_missed
    assert tfgalve.recertify(run, max_error=0.25).certificate.max_missed
    assert tfgalve.recertify(run, max_missed={}).certificate.max_missed is None
