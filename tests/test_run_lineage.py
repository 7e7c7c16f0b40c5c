"""What a run must remember: attempts, calibration images, certificates and inherited images."""

import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from by_brightness import dark_and_bright
from pictures import noise, write
from released_runs import extract_run
from review_folders import write_review_for_training
from review_sheets import filled, rows_in

import tfgalve
from tfgalve.data.labelled import hashes
from tfgalve.pipeline import fitting
from tfgalve.pipeline.inheritance import resolve
from tfgalve.pipeline.inspection import plan_fit
from tfgalve.run.folder import Run
from tfgalve.run.tries import AttemptFile, Tries

IMAGES, TRUE_LABELS = dark_and_bright(900)
# The model is right on every image, so its errors are the 10% of the labels that are flipped.
IS_FLIPPED = np.arange(900) % 20 < 2
LABELS = np.where(IS_FLIPPED, 1 - TRUE_LABELS, TRUE_LABELS)
DATA = IMAGES[:300], LABELS[:300]
OUTLIERS = noise(20, 8, 8, 1, seed=5)
SETTINGS = {"classifier": "lenet", "gate": False, "relabel": False, "steps": 30, "max_error": 0.3}


@pytest.fixture(scope="module", autouse=True)
def skip_export_and_report():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "tfgalve.pipeline.model.publish", lambda _, base, *__: (base / "1").mkdir(parents=True)
        )
        for name in ("render_report", "render_refusal"):
            patch.setattr(f"tfgalve.pipeline.certification.{name}", lambda *_: "report")
        yield


@pytest.fixture(scope="module")
def generations(tmp_path_factory, skip_export_and_report):
    """A directory with a run `parent`, and `child` with outliers and reviews of deleted files.

    The reviews add images 300 to 309, correct a label of the train split, and exclude an image.
    """
    directory = tmp_path_factory.mktemp("generations")
    model = tfgalve.fit(DATA, directory / "parent", **SETTINGS)
    is_train = np.isin(hash_images(DATA[0]), model.run.history.fingerprints_of("train"))
    corrected, excluded = np.flatnonzero(is_train & IS_FLIPPED[:300])[:2]
    rows = [*range(300, 310), corrected, excluded]
    paths = [write(directory / f"images/{row}.png", IMAGES[row]) for row in rows]
    write_review_for_training(model.run, model.predict(paths), directory / "review")

    def get_label(row):
        index = int(Path(row["path"]).stem)
        return "none" if index == excluded else str(TRUE_LABELS[index])

    table = filled(directory / "review/review.csv", rows_in(directory / "review"), get_label)
    inputs = {"start_from": directory / "parent", "reviewed": table, "strangers": OUTLIERS}
    tfgalve.fit(DATA, directory / "child", steps=30, **inputs)
    return directory


@pytest.fixture
def runs(generations, tmp_path):
    return shutil.copytree(generations, tmp_path / "runs")


def hash_images(images):
    return hashes(image.tobytes() for image in images)


def downgrade_to_format_3(directory):
    """Remove what format 4 added."""
    record = json.loads((directory / "run.json").read_bytes())
    for name in ("ancestors", "fit_digest", "reviewed"):
        del record[name]
    (directory / "run.json").write_text(json.dumps(record | {"format": 3}))
    for name in ("reviewed.npz", "strangers.npz", "previous-certificates.json"):
        (directory / name).unlink(missing_ok=True)
    shutil.rmtree(directory / "calibration", ignore_errors=True)


def plan_child(parent, data=DATA, reviewed=()):
    return plan_fit(data, *resolve({}, parent), reviewed)


def get_training_set(plan):
    train = plan.splits.train
    return sorted(zip(train.fingerprints.tolist(), train.labels.tolist(), strict=True))


def brighten(images):
    return np.minimum(images, 253) + 2


@pytest.mark.parametrize("transform", [np.copy, brighten], ids=["exact", "near-duplicates"])
def test_certify_guards_the_calibration_split_of_fit(runs, transform):
    parent, images = runs / "parent", transform(IMAGES[:300])
    with pytest.raises(tfgalve.NotCertified):
        tfgalve.recertify(parent, (images, TRUE_LABELS[:300]), max_error=0.12, score="confidence")
    is_kept = ~IS_FLIPPED[:300]
    with pytest.raises(tfgalve.BadInput, match="would be flattered"):
        tfgalve.recertify(parent, (images[is_kept], LABELS[:300][is_kept]))


def test_images_of_a_refused_attempt_are_guarded_in_certify_and_in_fit_from(runs):
    parent, images, labels = runs / "parent", IMAGES[400:], LABELS[400:]
    with pytest.raises(tfgalve.NotCertified):
        tfgalve.recertify(parent, (images, labels), max_error=0.05)
    with pytest.raises(tfgalve.NotCertified):
        tfgalve.recertify(parent, (images, TRUE_LABELS[400:]), max_error=0.05)
    is_kept = ~IS_FLIPPED[400:]
    for run in (parent, runs / "child"):
        with pytest.raises(tfgalve.BadInput, match="would be flattered"):
            tfgalve.recertify(run, (images[is_kept], labels[is_kept]))
    assert tfgalve.recertify(parent, (images[100:], labels[100:])).certificate.images == 400

    splits = plan_child(parent, (IMAGES, np.r_[LABELS[:400], TRUE_LABELS[400:]])).splits
    is_certify = splits.names == "certify"
    np.testing.assert_array_equal(splits.images.labels[is_certify], LABELS[is_certify])
    rows = np.r_[:400, 400 + np.flatnonzero(is_kept)]
    assert "would be flattered" in plan_child(parent, (IMAGES[rows], LABELS[rows])).splits.shortfall


def test_fresh_evidence_of_format_3_is_recognized_by_its_signals(runs):
    parent = runs / "parent"
    tfgalve.recertify(parent, (IMAGES[400:700], LABELS[400:700]))
    downgrade_to_format_3(parent)
    tfgalve.recertify(parent, (IMAGES[700:], LABELS[700:]))
    rows = 400 + np.flatnonzero(~IS_FLIPPED[400:700])
    with pytest.raises(tfgalve.BadInput, match="would be flattered"):
        tfgalve.recertify(parent, (IMAGES[rows], LABELS[rows]))


def test_format_2_run_refuses_its_calibration_images_without_the_errors(tmp_path):
    directory = extract_run("format-2", tmp_path)
    sample = np.load(tfgalve.SAMPLE)
    images = sample["x_train"][:1200, ::3, ::3]
    labels = sample["class_names"][sample["y_train"][:1200]]
    is_correct = tfgalve.load(directory).predict(images).suggestion_name == labels
    with pytest.raises(tfgalve.BadInput, match="would be flattered"):
        tfgalve.recertify(directory, (images[is_correct], labels[is_correct]))


def test_exact_repeats_weigh_by_their_count(runs):
    rows = np.r_[400:600, [402] * 30]
    result = tfgalve.evaluate(tfgalve.load(runs / "parent"), (IMAGES[rows], LABELS[rows]))
    assert result["images"] == 230


def test_related_runs_count_each_other_and_a_resumed_fit_counts_once(runs, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    data = IMAGES[:400], LABELS[:400]
    arguments = {"start_from": runs / "parent", "steps": 30}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tfgalve.selection.held_out.HeldOutEvidence.certified_policy", interrupt)
        tfgalve.fit(data, runs / "sibling", **arguments)
    assert Run.open(runs / "parent").tries.next_number == 4
    assert tfgalve.fit(data, runs / "sibling", **arguments).certificate.try_number == 3
    moved = runs.rename(runs.with_name("moved"))
    numbers = [
        tfgalve.recertify(moved / name, max_error=0.4).certificate.try_number
        for name in ("child", "parent", "sibling", "child")
    ]
    assert numbers == [4, 5, 6, 4]


def test_concurrent_attempts_get_distinct_numbers(tmp_path):
    def create_file(name):
        (tmp_path / name).mkdir()
        (tmp_path / name / "tries.json").write_text("[]")
        return AttemptFile(tmp_path / name / "tries.json", {"weights": name})

    parent = create_file("parent")
    children = [Tries(create_file(str(index)), [parent]) for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        numbers = pool.map(lambda tries: tries.record_attempt({}), children)
    assert sorted(numbers) == [*range(1, 9)]


def test_read_only_parent_is_refused_before_training(runs, monkeypatch):
    def fail(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("tfgalve.run.tries.write_text", fail)
    with pytest.raises(tfgalve.BadInput, match="copy it to a writable directory"):
        tfgalve.fit(DATA, runs / "new", start_from=runs / "parent")
    assert not (runs / "new").exists()


def test_every_certificate_is_kept_without_the_exports(runs):
    for max_error in (0.4, 0.5, 0.4):
        tfgalve.recertify(runs / "parent", max_error=max_error)
    shutil.rmtree(runs / "parent/saved_model")
    certificates = Run.open(runs / "parent").list_certificates()
    assert [each.max_error for each in certificates] == [0.3, 0.5, 0.4]
    path = runs / "parent/previous-certificates.json"
    path.write_text(path.read_text().replace('"max_error": 0.3', '"max_error": 0.2'))
    with pytest.raises(tfgalve.NotCertified, match="edited"):
        Run.open(runs / "parent").list_certificates()


def test_released_run_recovers_its_certificates_from_the_exports(tmp_path):
    directory = extract_run("format-3", tmp_path)
    first = Run.open(directory).certificate()
    second = tfgalve.recertify(directory, max_error=0.3).certificate
    (directory / "previous-certificates.json").unlink()
    digests = [each.digest for each in Run.open(directory).list_certificates()]
    assert digests == [first.digest, second.digest]


def test_reviews_and_outliers_are_inherited_after_their_files_are_deleted(
    runs, generations, monkeypatch
):
    expected = get_training_set(plan_child(runs / "parent", reviewed=runs / "review/review.csv"))
    again = plan_child(runs / "child", reviewed=runs / "review/review.csv")
    assert (get_training_set(again), len(again.reviewed)) == (expected, 12)
    shutil.rmtree(runs / "review")
    train, outlier_counts = fitting.train_and_measure, []

    def record_outliers(splits, class_count, outliers, *arguments, **options):
        outlier_counts.append(len(outliers))
        return train(splits, class_count, outliers, *arguments, **options)

    monkeypatch.setattr(fitting, "train_and_measure", record_outliers)
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "compare", lambda *_: "")
        tfgalve.fit(DATA, runs / "grandchild", start_from=runs / "child", steps=30, max_error=0.5)
    for name in ("parent", "child"):
        shutil.rmtree(runs / name)
    plan = plan_child(runs / "grandchild")
    assert (get_training_set(plan), outlier_counts) == (expected, [20])
    for given, count in ((None, 20), (OUTLIERS, 20), (noise(5, 8, 8, 1, seed=6), 25), ("none", 0)):
        arguments = (Run.open(runs / "grandchild"), plan.splits.history, (8, 8, 1), 8, 0)
        assert len(fitting.collect_outliers(given, *arguments) or ()) == count


def test_format_3_parent_recovers_reviews_and_asks_for_what_is_lost(runs, generations):
    expected = get_training_set(plan_child(runs / "child"))
    downgrade_to_format_3(runs / "child")
    assert get_training_set(plan_child(runs / "child")) == expected
    with pytest.raises(tfgalve.BadInput, match=r"20 strangers.*--strangers none"):
        tfgalve.fit(DATA, runs / "new", start_from=runs / "child")
    table = runs / "child/splits.csv"
    table.write_text(table.read_text().replace(str(generations), "/deleted"))
    with pytest.raises(tfgalve.BadInput, match=r"10 reviewed images.*--reviewed"):
        plan_child(runs / "child")
    recovered = plan_child(runs / "child", reviewed=runs / "review/review.csv")
    assert get_training_set(recovered) == expected


def test_format_3_child_counts_the_attempts_of_its_parent(runs):
    downgrade_to_format_3(runs / "child")
    tfgalve.recertify(runs / "parent", max_error=0.4)
    assert Run.open(runs / "child").tries.next_number == 4


def test_read_only_ancestor_is_counted_but_not_written(runs, monkeypatch):
    tfgalve.recertify(runs / "parent", max_error=0.4)
    acquire_lock = AttemptFile.acquire_lock

    def acquire_unless_parent(file):
        if file.path.parent.name == "parent":
            raise OSError(errno.EROFS, "Read-only file system")
        return acquire_lock(file)

    monkeypatch.setattr(AttemptFile, "acquire_lock", acquire_unless_parent)
    assert tfgalve.recertify(runs / "child", max_error=0.5).certificate.try_number == 4
    assert Run.open(runs / "parent").tries.next_number == 4


def test_new_reviews_are_added_to_the_inherited_ones(runs):
    model, paths = tfgalve.load(runs / "child"), [write(runs / "later.png", IMAGES[310])]
    write_review_for_training(model.run, model.predict(paths), runs / "later")
    table = filled(runs / "later/review.csv", rows_in(runs / "later"), lambda _: "0")
    plan = plan_child(runs / "child", reviewed=table)
    assert np.isin(hash_images(IMAGES[300:311]), plan.splits.train.fingerprints).all()


def test_compare_pairs_each_repeat_that_both_runs_hold(runs):
    paths = [write(runs / f"new/{row}.png", IMAGES[row]) for row in range(400, 420)]
    rows = np.r_[:20, [2] * 5]
    data = [paths[row] for row in rows], LABELS[400 + rows]
    assert tfgalve.compare(runs / "parent", runs / "child", data=data).shared_images == 25
