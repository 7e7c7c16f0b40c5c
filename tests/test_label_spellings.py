"""Which spellings of a label are one class: in directories, tables, arrays and against a run."""

from types import SimpleNamespace

import numpy as np
import pytest
from pictures import noise, write

import tfgalve
from tfgalve import BadInput
from tfgalve.data.labelled import LabelMerge
from tfgalve.data.miss_limits import miss_limits
from tfgalve.data.sources.class_indices import index_labels
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import open_source, read_dataset
from tfgalve.pipeline.earlier_data import read_again

SHAPE = (8, 8, 1)
AMBIGUOUS_SPELLINGS = [
    ["10", "10,000"],
    ["1", "1.000"],
    ["CO", "Co"],
    ["AA", "Aa", "aa"],
    ["Aabb", "aabb"],
    ["0", "00"],
    ["001", "01"],
    ["type A", "type a"],
]


def write_directories(root, directories):
    for index, directory in enumerate(directories):
        write(root / directory / f"{index}.png", noise(8, 8, seed=index))
    return root


def write_table(root, labels):
    write_directories(root, ["images"] * len(labels))
    rows = "".join(f'images/{index}.png,"{label}"\n' for index, label in enumerate(labels))
    (root / "labels.csv").write_text(f"path,label\n{rows}", "utf-8")
    return root / "labels.csv"


def write_npz(root, labels):
    np.savez(root / "data.npz", x_train=noise(len(labels), 8, 8), y_train=labels)
    return root / "data.npz"


def make_arrays(_, labels):
    return noise(len(labels), 8, 8), labels


def read_labels(data, model_classes=None, **options):
    class_names, indices, _ = index_labels(open_source(data, DataOptions(**options)), model_classes)
    return [class_names[index] for part in indices.values() for index in part]


@pytest.mark.parametrize("names", [*AMBIGUOUS_SPELLINGS, ["Cat", "cat"], ["1", "1.0"]])
def test_sibling_directories_are_distinct_classes(names, tmp_path):
    write_directories(tmp_path, [f"{split}/{x}" for split in ("train", "test") for x in names])
    assert read_labels(tmp_path / "train") == names
    assert read_labels(tmp_path, label_spellings="merge") == names * 2


def test_sibling_directories_stay_distinct_beside_a_table_that_agrees(tmp_path):
    write_directories(tmp_path, ["Cat", "cat", "cat"])
    (tmp_path / "labels.csv").write_text("path,label\nCat/0.png,Cat\ncat/1.png,cat\n")
    assert read_labels(tmp_path) == ["Cat", "cat", "cat"]


def test_one_hot_columns_are_distinct_classes(tmp_path):
    write_directories(tmp_path, [".", ".", "."])
    (tmp_path / "a.csv").write_text("file,Co,CO,unsorted\n0.png,1,0,0\n1.png,0,1,0\n2.png,0,0,1\n")
    assert read_labels(tmp_path) == ["Co", "CO", "unsorted"]
    assert read_labels(tmp_path, label_column="Co,CO") == ["Co", "CO"]


def test_siblings_with_one_normalized_name_are_refused(tmp_path):
    with pytest.raises(BadInput, match="differ only in Unicode normalization"):
        read_labels(write_directories(tmp_path, ["cat", "cat ", "dog"]))


def test_spellings_across_splits_are_merged_and_listed(tmp_path):
    write_directories(tmp_path, ["train/NG", "train/OK", "train/OK", "val/ok", "test/NG"])
    labels = index_labels(open_source(tmp_path))
    assert (labels.class_names, labels.merges) == (["NG", "OK"], [LabelMerge("ok", "OK", 1)])


@pytest.mark.parametrize(
    ("directories", "message"),
    [
        ("train/10 train/20 test/10,000 test/20", "may be separate classes"),
        ("train/Co train/Fe test/CO test/Fe", "may be separate classes"),
        ("train/Cat train/cat test/CAT", "'CAT' matches several classes"),
    ],
)
def test_ambiguous_spellings_across_splits_are_refused(directories, message, tmp_path):
    write_directories(tmp_path, directories.split())
    with pytest.raises(BadInput, match=message):
        read_labels(tmp_path)
    assert len(set(read_labels(tmp_path, label_spellings="distinct"))) == 3


@pytest.mark.parametrize("make_data", [write_table, write_npz, make_arrays])
@pytest.mark.parametrize("spellings", AMBIGUOUS_SPELLINGS)
def test_ambiguous_labels_need_the_option(make_data, spellings, tmp_path):
    labels = [*spellings, "other"]
    data = make_data(tmp_path, labels)
    with pytest.raises(BadInput, match="--label-spellings distinct") as error:
        read_labels(data)
    assert str(spellings) in str(error.value)
    assert read_labels(data, label_spellings="distinct") == labels
    assert len(set(read_labels(data, label_spellings="merge"))) == 2
    assert read_labels(data, model_classes=labels[::-1]) == labels


def test_labels_that_resemble_special_values_are_classes(tmp_path):
    labels = ["none", "?", "Na", "5,000", "1.000"]
    assert read_labels(write_table(tmp_path, labels)) == labels


def test_inspect_lists_every_merge():
    labels = ["cat"] * 20 + ["Cat"] * 3 + ["CAT"] + ["1"] * 20 + ["1.0"] * 2
    inspection = tfgalve.inspect(make_arrays(None, labels))
    assert inspection.classes == {"1": 22, "cat": 24}
    assert inspection.as_json()["merged_labels"] == [
        {"label": "1.0", "class_name": "1", "image_count": 2},
        {"label": "CAT", "class_name": "cat", "image_count": 1},
        {"label": "Cat", "class_name": "cat", "image_count": 3},
    ]
    assert str(inspection).count(" is read as ") == 3


def test_an_exact_match_with_a_model_class_wins(tmp_path):
    labels = ["cat", "cat", "Cat"]
    assert read_labels(write_table(tmp_path, labels), ["Cat", "cat"]) == labels


@pytest.mark.parametrize(
    ("directories", "model_classes", "message"),
    [
        (["CAT", "dog"], ["Cat", "cat", "dog"], "'CAT' matches several classes"),
        (["10,000", "20"], ["10", "20"], "'10' is an existing class"),
        (["Cat", "cat"], ["cat", "dog"], r"classes that the model doesn't: \['Cat'\]"),
    ],
)
def test_an_inexact_match_with_a_model_class_is_refused(
    directories, model_classes, message, tmp_path
):
    with pytest.raises(BadInput, match=message):
        read_labels(write_directories(tmp_path, directories), model_classes)


def test_a_merge_into_a_model_class_is_logged(caplog):
    read_dataset(make_arrays(None, ["CAT", "dog"]), SHAPE, ["cat", "dog"])
    assert "'CAT' is read as 'cat'" in caplog.text


def test_a_similar_sibling_is_a_new_class_for_a_parent_run(tmp_path):
    source = open_source(write_directories(tmp_path, ["CO", "Co", "IRON"]))
    parent = SimpleNamespace(class_names=["iron", "Co"], shape=SHAPE, bit_depth=8, folder="run")
    dataset = read_again(source, parent)
    assert dataset.class_names == ["iron", "Co", "CO"]
    assert dataset.parts["train"].labels.tolist() == [2, 1, 0]
    assert dataset.merged_labels == [LabelMerge("IRON", "iron", 1)]


def test_max_missed_does_not_read_two_classes_as_a_decimal_number():
    assert miss_limits({"1,0": 0.1}, ["0", "1", "2"]) == (((0, 1), 0.1),)
    assert miss_limits({"10,000": 0.1}, ["10", "10,000"]) == (((1,), 0.1),)
