"""`suspects`, and the scores behind it."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from released_runs import extract_run, write_format_3_data
from review_sheets import rows_in
from synthetic_photos import write_photos

import tfgalve
from tfgalve.data.labelled import Labelled
from tfgalve.production.label_issues import score_features, score_logits
from tfgalve.stages.classifier_sources.pretrained import Pretrained

CLASS_COUNT = 5
FEATURE_COUNT = 100


def make_features(image_count, flipped_count, seed=0):
    """Return overlapping classes, whose first `flipped_count` labels are wrong."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(CLASS_COUNT, size=image_count)
    features = rng.normal(size=(image_count, FEATURE_COUNT)) + 4 * np.eye(FEATURE_COUNT)[labels]
    labels[:flipped_count] += rng.integers(1, CLASS_COUNT, flipped_count)
    return features, labels % CLASS_COUNT


def find_issues(features, labels, groups=None):
    rows = np.arange(len(labels))
    images = Labelled(np.float32(features), rows, np.int32(labels), rows.astype(str), groups)
    return score_features(images, labels.max() + 1, FEATURE_COUNT).rank_issues()


@pytest.mark.parametrize("seed", range(3))
def test_most_flipped_labels_are_in_a_list_of_at_most_twice_their_number(seed):
    issues = find_issues(*make_features(400, flipped_count=20, seed=seed))
    assert np.sum(issues < 20) >= 16
    assert len(issues) <= 40


def test_clean_labels_give_a_short_list():
    assert len(find_issues(*make_features(400, flipped_count=0))) <= 8


def test_mislabelled_near_duplicates_do_not_confirm_each_other():
    features, labels = make_features(300, flipped_count=10)
    groups = np.append(np.arange(300), np.repeat(np.arange(10), 3))
    features = features[groups] + np.random.default_rng(1).normal(0, 0.05, (330, FEATURE_COUNT))
    assert np.sum(find_issues(features, labels[groups], groups) < 10) >= 8
    assert np.sum(find_issues(features, labels[groups]) < 10) <= 2


def test_an_image_of_no_class_is_listed_although_its_label_is_the_nearest_class():
    features, labels = make_features(300, flipped_count=0)
    features[:, 50:] *= 0.1
    features[0, 50:] = np.random.default_rng(1).normal(0, 2, 50)
    features[0, labels[0]] = 8
    assert find_issues(features, labels)[0] == 0


def test_a_class_with_one_group_is_not_listed():
    features, labels = make_features(300, flipped_count=0)
    groups = np.where(labels == 0, -1, np.arange(300))
    assert 0 not in labels[find_issues(features, labels, groups)]


def test_the_list_does_not_depend_on_a_classifiers_temperature():
    features, labels = make_features(1000, flipped_count=50)
    calibrated, underconfident = (
        score_logits(scale * features[:, :CLASS_COUNT], labels).rank_issues() for scale in (4, 1)
    )
    assert np.sum(calibrated < 50) >= 45
    assert len({*calibrated} ^ {*underconfident}) <= 1


def test_a_network_that_memorized_its_labels_falls_back_to_pixels(tmp_path, monkeypatch):
    model = tfgalve.load(extract_run("format-3", tmp_path))
    table = write_format_3_data(tmp_path / "data", image_count=1000)
    with table.open(newline="") as file:
        header, *rows = csv.reader(file)
    flipped = {row[0] for row in rows[::20]}
    for row in rows[::20]:
        row[1] = model.class_names[model.class_names.index(row[1]) - 3]
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    monkeypatch.setattr(
        "tfgalve.production.suspects._compute_logits",
        lambda _, images: 10 * np.eye(len(model.class_names))[images.labels],
    )
    found = {Path(each.path).name for each in tfgalve.suspects(model, table)}
    assert len(found & flipped) >= max(10, len(found) / 3)


@pytest.fixture(scope="module")
def photo_model(tmp_path_factory):
    """The released photo run, without its feature cache."""
    run_directory = extract_run("format-3-photos", tmp_path_factory.mktemp("released"))
    shutil.rmtree(run_directory / "features")
    return tfgalve.load(run_directory)


@pytest.fixture
def flipped_photos(photo_model, tmp_path):
    """Write that run's data with two wrong labels a split, and return those to be listed."""
    write_photos(tmp_path / "photos", range(160))
    with (photo_model.run.folder / "splits.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    flipped = {}
    for split in ("train", "tune", "certify"):
        for row in [row for row in rows if row["split"] == split][:2]:
            path = tmp_path / row["path"]
            other_class = "red" if row["class_name"] == "green" else "green"
            flipped[str(path.rename(path.parents[1] / other_class / path.name))] = split
    return {path for path, split in flipped.items() if split != "certify"}


def test_photo_run_lists_training_and_validation_images_only(photo_model, flipped_photos, tmp_path):
    files_before = sorted(photo_model.run.folder.rglob("*"))
    found = tfgalve.suspects(photo_model, tmp_path / "photos", out=tmp_path / "check")
    assert {each.path for each in found if each.reason == "mislabelled"} == flipped_photos
    assert all(each.suggestion_name != each.class_name for each in found[:4])
    assert [row["path"] for row in rows_in(tmp_path / "check")] == [each.path for each in found]
    assert sorted(photo_model.run.folder.rglob("*")) == files_before


def test_a_run_without_a_frozen_backbone_loads_it_or_warns(
    photo_model, flipped_photos, tmp_path, monkeypatch, caplog
):
    cascade = photo_model.run.networks.trunk
    frozen_backbone = cascade.second.trunk
    monkeypatch.setitem(vars(cascade), "second", None)
    assert tfgalve.suspects(photo_model, tmp_path / "photos")
    assert "stores no frozen backbone" in caplog.text

    monkeypatch.setattr(Pretrained, "load_backbones", lambda _: [None, frozen_backbone])
    monkeypatch.setitem(vars(cascade.first), "trunk", None)
    found = tfgalve.suspects(photo_model, tmp_path / "photos", count=4)
    assert {each.path for each in found} == flipped_photos
