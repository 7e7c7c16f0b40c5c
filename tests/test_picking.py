"""What to label next."""

import json
from pathlib import Path

import numpy as np
import pytest
from pictures import folder_of, write
from review_sheets import filled, rows_in

import tfgalve
from tfgalve.data.reviewed import read_reviewed
from tfgalve.production.badge import badge_order
from tfgalve.production.picking import pick
from tfgalve.production.review_app.opening import open_desk


def test_it_picks_the_doubtful_and_spreads_them():
    """Of eight clusters, four are doubtful. By doubt alone, all picks would be of the first."""
    rng, clusters = np.random.default_rng(0), np.arange(400) % 8
    features = np.eye(8)[clusters] + rng.normal(0, 0.01, (400, 8))
    doubt = np.array([0.45, 0.4, 0.4, 0.4, 0.001, 0.001, 0.001, 0.001])[clusters]
    order = badge_order(features, np.stack([1 - doubt, doubt], 1), 4, rng)
    assert sorted(clusters[order]) == [0, 1, 2, 3]


def test_copies_are_picked_once_also_by_a_model_that_is_sure_of_all():
    rng = np.random.default_rng(0)
    features = np.tile(rng.normal(size=(10, 300)).astype(np.float32), (3, 1))
    order = badge_order(features, np.tile(np.float32([1, 1e-12]), (30, 1)), 25, rng)
    assert sorted(order % 10) == [*range(10)]


def test_picked_images_are_trained_on_and_never_audited(cli, model, clothes, tmp_path, monkeypatch):
    monkeypatch.setattr("tfgalve.load", lambda _: model)
    images, folder = clothes["x_test"][1000:1300], tmp_path / "picked"
    paths = folder_of(images, tmp_path / "new")
    paths[0].write_bytes(b"")
    command = ("pick", model.run.folder, tmp_path / "new", "--out", folder, "--count", 30, "--json")
    status, out, err = cli(*command)
    picked = json.loads(out)["paths"]
    assert (status, len({*picked}), "1 unreadable" in err) == (0, 30, True)
    wrong = model.predict(images).suggestion != clothes["y_test"][1000:1300]
    assert wrong[[int(Path(path).stem) for path in picked]].mean() > 1.5 * wrong.mean()
    assert "never overwrites" in cli(*command)[2]

    desk = open_desk(folder)
    assert [str(desk.review(image).path) for image in desk.order] == picked
    assert not desk.has_audit
    sheet = filled(folder / "review.csv", rows_in(folder), lambda _: "Coat")
    status, _, err = cli("audit", model.run.folder, sheet)
    assert (status, "picked for training" in err) == (2, True)
    assert len(read_reviewed([sheet], (28, 28, 1), model.class_names, 8)) == 30


def test_a_file_that_changes_during_the_selection_is_skipped(model, clothes, tmp_path, monkeypatch):
    paths = folder_of(clothes["x_test"][:5], tmp_path / "new")
    expected = {path: path.read_bytes() for path in paths[2:]}

    def overwrite_and_select(*arguments):
        write(paths[0], clothes["x_test"][5])
        paths[1].unlink()
        return badge_order(*arguments)

    monkeypatch.setattr("tfgalve.production.picking.badge_order", overwrite_and_select)
    picked = pick(model, paths, out=tmp_path / "picked")
    assert sorted(picked.rows) == [2, 3, 4]
    reviews = open_desk(tmp_path / "picked").sheet.reviews.values()
    assert {each.path: each.file().read_bytes() for each in reviews} == expected


def test_arrays_get_their_rows_but_no_folder(model, clothes, tmp_path):
    assert sorted(pick(model, clothes["x_test"][:5]).rows) == [*range(5)]
    with pytest.raises(tfgalve.BadInput, match="needs files"):
        pick(model, clothes["x_test"][:5], out=tmp_path)
