"""`--strangers`, `--reviewed` and `demo`, from the command to the trained run."""

import json
from dataclasses import replace

import numpy as np
import pytest
from by_brightness import dark_and_bright
from pictures import folder_of, noise
from review_folders import write_review
from review_sheets import filled, rows_in

import tfgalve
from tfgalve.pipeline import demo, fitting

pytestmark = pytest.mark.usefixtures("no_export")
BRIEF = ("--classifier", "lenet", "--no-relabel", "--max-error", 0.5)


@pytest.fixture
def trained_on(monkeypatch):
    """The pixels that `fit` hands to training."""
    train, given = fitting.train_and_measure, {}

    def watched(splits, classes, strangers, *arguments, **options):
        given.update(train=splits.train.images, strangers=strangers)
        return train(splits, classes, strangers, *arguments, **options)

    monkeypatch.setattr(fitting, "train_and_measure", watched)
    return given


def among(images, others):
    known = {image.tobytes() for image in others}
    return np.array([image.tobytes() in known for image in images])


def test_strangers_are_learnt_but_for_their_test_split(cli, trained_on, tmp_path):
    """They are as dark as one class, and as noisy, but have a bright left half."""
    images, labels = dark_and_bright(300)
    strangers = noise(140, 8, 8, 1, seed=1) // 3
    strangers[:, :, :4] += 155
    np.savez(tmp_path / "data.npz", x_train=images[:200], y_train=labels[:200])
    np.savez(tmp_path / "new.npz", x_test=images[200:], y_test=labels[200:])
    splits = {"x_train": strangers[:110], "x_test": strangers[100:]}
    np.savez(tmp_path / "strangers.npz", **splits, y_train=np.zeros(110), y_test=np.zeros(40))
    run, option = tmp_path / "run", ("--strangers", tmp_path / "strangers.npz")
    brief = (*BRIEF, "--steps", 40, "--expansion", 4)

    assert cli("fit", tmp_path / "data.npz", "--out", run, *brief, *option)[0] == 0
    assert among(strangers[:100], trained_on["strangers"]).mean() > 0.9
    assert not among(strangers[100:], trained_on["strangers"]).any()
    result = json.loads(cli("evaluate", run, tmp_path / "new.npz", *option, "--json")[1])
    assert result["coverage"] > 0.8
    assert result["known_strangers"]["images"] > 35
    assert result["known_strangers"]["answered"] == 0


def test_reviewed_images_are_trained_on_unless_a_relative_is_held_out(
    cli, model, clothes, trained_on, tmp_path
):
    """The first 200 are mirrored copies of the labelled images, and 100 more are new."""
    images, labels, names = clothes["x_train"], clothes["y_train"], clothes["class_names"]
    np.savez(tmp_path / "data.npz", x_train=images[:500], y_train=labels[:500], class_names=names)
    rows = np.r_[:200, 500:600]
    reviewed = images[rows, :, ::-1]
    paths = folder_of(reviewed, tmp_path / "new")
    write_review(model.run, model.predict(paths), tmp_path / "review", 1)
    truth = dict(zip(map(str, paths), names[labels[rows]], strict=True))
    sheet = rows_in(tmp_path / "review")
    filled(tmp_path / "review/review.csv", sheet, lambda row: truth[row["path"]])

    options = (*BRIEF, "--no-gate", "--steps", 60, "--reviewed", tmp_path / "review/review.csv")
    assert cli("fit", tmp_path / "data.npz", "--out", tmp_path / "run", *options)[0] == 0
    learnt, original_learnt = (among(x, trained_on["train"]) for x in (reviewed, images[:200]))
    assert learnt[:200].tolist() == original_learnt.tolist()
    assert 20 < np.sum(~original_learnt) < 100
    assert learnt[200:].mean() > 0.9
    assert tfgalve.load(tmp_path / "run").certificate.images < 100


@pytest.mark.slow
def test_the_demo_ends_with_examples_that_predict_decides_alike(cli, tmp_path, monkeypatch):
    brief = replace(
        demo.SETTINGS, minutes=None, steps=60, max_error=0.15, gate=False, relabel=False
    )
    monkeypatch.setattr(demo, "SETTINGS", brief)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/demo").mkdir(parents=True)
    status, _, err = cli("demo")
    assert (status, "at most 15% of the answers" in err) == (0, True)
    rows = json.loads(cli("predict", "runs/demo-2", "runs/demo-2/examples", "--json")[1])
    assert [row["decision"] for row in rows] == ["accept"] * 3 + ["reject"] * 3
    assert all(row["decision"] in row["path"] for row in rows)
