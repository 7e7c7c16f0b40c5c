"""Runs, review directories and exports of released versions open whole and predict as they did.

Each run has its expected predictions in expected.npz. They are for every third pixel of the first
200 test images of the packaged sample, or for images.npz where the run has that file.

- format-1, format-2: a LeNet with every stage, without its export.
- format-3: the same with groups, `max_missed`, an export and a partly filled review directory.
- format-3-photos: a fine-tuned two-stage cascade on a tiny DINOv2, with its export.
"""

import csv
import json
from pathlib import Path

import cpp_loader
import numpy as np
import pytest
from pictures import encoded
from released_runs import extract_run, write_format_3_data
from review_sheets import filled, rows_in

import tfgalve
from tfgalve.data.sources.reviews import read_reviews

RUNS_WITH_EXPORT = ["format-3", "format-3-photos"]


def read_splits(path):
    with path.open(encoding="utf-8") as file:
        return {Path(row["path"]).name: row["split"] for row in csv.DictReader(file)}


def load_test_images(run_directory, clothes):
    path = run_directory / "images.npz"
    return np.load(path)["images"] if path.exists() else clothes["x_test"][:200, ::3, ::3]


@pytest.mark.parametrize("name", ["format-1", "format-2", *RUNS_WITH_EXPORT])
def test_released_run_predicts_as_before_and_can_be_recertified(name, clothes, tmp_path):
    run_directory = extract_run(name, tmp_path)
    expected = np.load(run_directory / "expected.npz")
    predictions = tfgalve.load(run_directory).predict(load_test_images(run_directory, clothes))
    for field in ("decision", "label"):
        np.testing.assert_array_equal(predictions[field], expected[field])
    for field in ("certainty", "reliability"):
        np.testing.assert_allclose(predictions[field], expected[field], atol=1e-4)

    assert tfgalve.recertify(run_directory, max_error=0.3).certificate.max_error == 0.3
    version = 2 if name in RUNS_WITH_EXPORT else 1
    assert (run_directory / f"saved_model/{version}/saved_model.pb").exists()


@pytest.mark.parametrize("name", RUNS_WITH_EXPORT)
def test_released_export_predicts_as_before(name, clothes, tmp_path):
    run_directory = extract_run(name, tmp_path)
    request = ("serving_default", [*map(encoded, load_test_images(run_directory, clothes))])
    (reply,) = cpp_loader.call(run_directory / "saved_model/1", [request])
    np.testing.assert_array_equal(reply["label"], np.load(run_directory / "expected.npz")["label"])


def test_released_run_keeps_its_splits(tmp_path):
    run_directory = extract_run("format-3", tmp_path)
    table = write_format_3_data(tmp_path / "data", image_count=2500)
    tfgalve.inspect(table, start_from=run_directory, splits=tmp_path / "splits.csv")
    before, after = (read_splits(path / "splits.csv") for path in (run_directory, tmp_path))
    assert np.mean([after[name] == split for name, split in before.items()]) > 0.99
    assert all(after[name] in (split, "unused") for name, split in before.items())


def test_format_2_review_table_can_be_audited(cli, tmp_path):
    run_directory = extract_run("format-2", tmp_path)

    def get_label(row):
        return "none" if int(row["number"]) % 50 == 0 else row["class_name"]

    filled(tmp_path / "filled.csv", rows_in(run_directory), get_label)
    result = json.loads(cli("audit", run_directory, tmp_path / "filled.csv", "--json")[1])
    assert (result["verdict"], result["reviewed"], result["errors"]) == ("holds", 157, 4)


def test_format_3_review_directory_keeps_its_labels_and_can_be_audited(cli, tmp_path):
    run_directory = extract_run("format-3", tmp_path)
    table = run_directory / "review/review.csv"
    expected = json.loads((run_directory / "expected-review.json").read_bytes())
    class_names = json.loads((run_directory / "run.json").read_bytes())["class_names"]
    label_by_text = {"?": None, "none": -1} | {name: i for i, name in enumerate(class_names)}
    reviews = read_reviews([table], class_names)
    assert {each.path.name: each.truth for each in reviews if each.is_marked} == {
        file_name: label_by_text[text] for file_name, text in expected["labels"].items()
    }
    result = json.loads(cli("audit", run_directory, table, "--json")[1])
    for field in ("verdict", "reviewed", "errors", "passed_over", "waiting", "reviewed_rejects"):
        assert result[field] == expected["audit"][field]
