"""Inputs after public bug reports, which cases/make.py beside the test data writes."""

import csv
import json
import runpy
from collections import defaultdict

import numpy as np
import pytest

from tfgalve.data.sources.class_indices import index_labels
from tfgalve.data.sources.reading import open_source, read_dataset

NAMES = ("one", "two", "zero")
UNLABELLED = "images without a label"


@pytest.fixture(scope="module")
def maker(public_data):
    if not (script := public_data.parent / "cases/make.py").is_file():
        pytest.skip("There are no cases beside the test data")
    return runpy.run_path(str(script))


@pytest.fixture
def data(case, maker, tmp_path):
    maker["CASES"][case](tmp_path)
    files = (tmp_path / name for name in ("labels.csv", "labels.xlsx", "digits.zip"))
    return next((file for file in files if file.exists()), tmp_path)


@pytest.mark.parametrize(
    ("case", "names", "splits", "skipped"),
    [
        ("flat-test", NAMES, {}, {UNLABELLED: 30}),
        ("empty-val", NAMES, {"train": 240, "test": 60}, {}),
        ("doubled-folders", NAMES, {"train": 240, "test": 60}, {UNLABELLED: 30}),
        ("competition", NAMES, {}, {UNLABELLED: 30, "sheets that give no labels": 1}),
        ("one-hot", NAMES, {"train": 180, "val": 60, "test": 60}, {}),
        ("masks", NAMES, {}, {"masks of other images": 300}),
        ("no-extension", NAMES, {}, {}),
        ("archive", NAMES, {}, {}),
        ("workbook", NAMES, {}, {}),
        ("short-utf8", "零壹贰", {}, {}),
        ("decimal-labels", "012", {}, {}),
        ("accents", ("one", "two", "zéro"), {}, {}),
    ],
)
def test_three_classes_of_100(data, names, splits, skipped):
    source = open_source(data)
    class_names, indices, _ = index_labels(source)
    labels = [class_names[index] for part in indices.values() for index in part]
    assert sorted(labels) == sorted([*names] * 100)
    assert {split: len(x) for split, (x, _) in source.parts.items()} == (splits or {"train": 300})
    assert {why: len(files) for why, files in source.skipped.items()} == skipped


@pytest.mark.parametrize(
    ("case", "cause"), [("cyrillic", "--encoding cp1251"), ("open-quote", "line 202,")]
)
def test_the_cause_is_named(data, cause, cli):
    status, output, errors = cli("inspect", data)
    assert (status, output) == (2, "")
    assert cause in errors


@pytest.mark.parametrize("case", ["missing-labels"])
def test_missing_labels_are_counted(data, cli):
    found = json.loads(cli("inspect", data, "--json")[1])
    assert (tuple(found["classes"]), sum(found["classes"].values())) == (NAMES, 290)
    assert len(found["skipped"][UNLABELLED]) == 10


@pytest.mark.parametrize("case", ["twelve-bit"])
def test_twelve_bits_give_the_8_bit_pictures(data, maker):
    part = read_dataset(data).parts["train"]
    expected = [maker["PICTURES"][int(path.stem)][2] for path in part.origins]
    np.testing.assert_array_equal(part.images[..., 0], expected)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["augmented", "lesions"])
def test_relatives_stay_in_one_split(data, cli, tmp_path_factory):
    table = tmp_path_factory.mktemp("splits") / "splits.csv"
    found = json.loads(cli("inspect", data, "--splits", table, "--json")[1])
    lesions = {x["path"]: x["lesion_id"] for x in rows_of(data)} if data.is_file() else {}
    splits = defaultdict(set)
    for row in rows_of(table):
        name = row["path"].rpartition("/")[2]
        splits[lesions.get(f"img/{name}") or name.split("_")[0]].add(row["split"])
    assert len(splits) == 1200
    assert {len(names - {"unused"}) for names in splits.values()} == {1}
    assert found["groups"] > 1100


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))
