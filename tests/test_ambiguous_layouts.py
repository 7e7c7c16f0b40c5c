"""Data with two plausible readings is refused, and each remedy in the message works."""

import json
import re

import pytest
from pictures import noise, write

from tfgalve import BadInput
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import open_source

PIXELS = noise(8, 8)
FINDINGS = {"1.png": "dent", "2.png": "good", "3.png": "good", "4.png": "dent"}
SITES = {"1.png": "north", "2.png": "north", "3.png": "south", "4.png": "south"}


def write_images(root, paths):
    for path in paths:
        write(root / path, PIXELS)


def write_site_directories(root):
    write_images(root, [f"{site}/{name}" for name, site in SITES.items()])


def format_rows(template, values):
    return "".join(template.format(name=name, value=x) + "\n" for name, x in values.items())


def read_labels(root, **options):
    parts = open_source(root, DataOptions(**options)).parts.values()
    return {path.name: label for part in parts for path, label in zip(*part, strict=True)}


@pytest.mark.parametrize(
    ("paths", "expected_class"),
    [
        *(
            (f"cat/1 dog/2 {name}/3", name)
            for name in ("test", "validation", "unsorted", "unlabeled_bottle", "images")
        ),
        ("labeled/1 mislabeled/2 unlabeled/3", "unlabeled"),
        ("drawings/1 maps/2 photos/2026/3", "photos"),
        ("train/a/1 train/b/2 train/unsorted/3", "unsorted"),
        ("train/a/1 train/b/2 val/a/4 test/crack/3", "crack"),
    ],
)
def test_a_directory_that_may_be_a_class_is_not_skipped(paths, expected_class, tmp_path):
    write_images(tmp_path, paths.split())
    with pytest.raises(BadInput, match=f"{expected_class} may .*be a class") as error:
        read_labels(tmp_path)
    class_depth = int(re.search(r"--class-depth (\d)", str(error.value))[1])
    labels = read_labels(tmp_path, class_depth=class_depth)
    assert (labels["3"], len(labels)) == (expected_class, len(paths.split()))


@pytest.mark.parametrize(
    ("paths", "class_depth"),
    [
        ("color/a/1 color/b/2 gray/a/3 gray/b/4", 2),
        ("color/0/1 color/1/2 gray/0/3 gray/1/4", 2),
        ("train/north/a/1 train/north/b/2 train/south/a/3 test/north/b/4", 3),
        ("bolt/train/good/1 bolt/test/bent/2 nut/train/good/3 nut/test/cut/4", 3),
        (" ".join(f"src/pets/{'ab'[n % 2]}/{n}" for n in range(1, 10)) + " docs/0", 3),
    ],
)
def test_classes_that_may_lie_deeper_are_refused(paths, class_depth, tmp_path):
    write_images(tmp_path, paths.split())
    with pytest.raises(BadInput, match=f"--class-depth {class_depth} to read them all"):
        read_labels(tmp_path)
    expected = dict(path.split("/")[:-3:-1] for path in paths.split() if path != "docs/0")
    assert read_labels(tmp_path, class_depth=class_depth) == expected


def test_a_partial_table_explains_only_the_directories_that_it_lists(tmp_path):
    write_images(tmp_path, ["cat/1", "dog/2", "test/3"])
    (tmp_path / "test.csv").write_text("file,label\ntest/3,cat\n")
    assert read_labels(tmp_path) == {"1": "cat", "2": "dog", "3": "cat"}
    write_images(tmp_path, ["unsorted/4"])
    with pytest.raises(BadInput, match="unsorted may be a class"):
        read_labels(tmp_path)


def test_class_depth_keeps_the_splits(tmp_path):
    write_images(tmp_path, ["train/test/1", "train/a/2", "train/a/val/3", "test/a/4", "a/5"])
    source = open_source(tmp_path, DataOptions(class_depth=2))
    labels = {split: labels for split, (_, labels) in source.parts.items()}
    assert labels == {"test": ["a"], "train": ["a", "a", "test"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_depth": 0}, "positive integer"),
        ({"class_depth": 2}, "no directories with images at --class-depth 2"),
        ({"class_depth": 1, "label_column": "a"}, "Pass one"),
        ({"label_spellings": "keep"}, "is not one of"),
    ],
)
def test_invalid_options_are_refused(options, message, tmp_path):
    write_site_directories(tmp_path)
    with pytest.raises(BadInput, match=message):
        read_labels(tmp_path, **options)


def test_a_table_that_could_hold_the_labels_is_refused(tmp_path):
    write_site_directories(tmp_path)
    (tmp_path / "meta.csv").write_text("file,finding\n" + format_rows("{name},{value}", FINDINGS))
    with pytest.raises(BadInput, match="--label-column finding, or add --class-depth 1"):
        read_labels(tmp_path)
    assert read_labels(tmp_path, label_column="finding") == FINDINGS
    assert read_labels(tmp_path, class_depth=1) == SITES


@pytest.mark.parametrize(("header", "values"), [("camera", FINDINGS), ("region", SITES)])
def test_metadata_or_a_column_that_agrees_keeps_the_directories(header, values, tmp_path):
    write_site_directories(tmp_path)
    (tmp_path / "meta.csv").write_text(f"file,{header}\n" + format_rows("{name},{value}", values))
    assert read_labels(tmp_path) == SITES


@pytest.mark.parametrize(
    ("file_name", "template"),
    [
        ("list.txt", "{name}  {value} 7"),
        ("import.csv", "TRAIN,gs://bucket/{name},{value}"),
        ("metadata.jsonl", '{{"file_name": "{name}", "label": "{value}"}}'),
        ("annotations.xml", '<image name="{name}"><tag>{value}</tag></image>'),
    ],
)
def test_an_unsupported_annotation_file_is_refused_unless_it_agrees(file_name, template, tmp_path):
    write_site_directories(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"epochs": 3}))
    (tmp_path / file_name).write_text(format_rows(template, SITES))
    assert read_labels(tmp_path) == SITES
    (tmp_path / file_name).write_text(format_rows(template, FINDINGS))
    with pytest.raises(BadInput, match=f"{file_name} lists images and may hold their labels"):
        read_labels(tmp_path)
    assert read_labels(tmp_path, class_depth=1) == SITES


def write_numbered_table(root, header, template):
    """The `id` of each row is the number of another row's file."""
    write_images(root, [f"images/{name}" for name in FINDINGS])
    rows = (
        f"{index % 4 + 1},{template.format(index)},{label}\n"
        for index, label in enumerate(FINDINGS.values(), 1)
    )
    (root / "export.csv").write_text(f"id,{header},label\n{''.join(rows)}")


@pytest.mark.parametrize(
    ("header", "template"),
    [("image", "/data/upload/1/0a1b2c3d-{}.png"), ("Bild", "{}.png"), ("name", "images/{}.png")],
)
def test_file_names_take_precedence_over_a_numeric_id(header, template, tmp_path):
    write_numbered_table(tmp_path, header, template)
    assert read_labels(tmp_path) == read_labels(tmp_path / "export.csv") == FINDINGS


@pytest.mark.parametrize(
    ("header", "template", "message"),
    [
        ("image", "uploads/x-{}.png", "'image', with .* names files that do not exist"),
        ("url", "https://example.invalid/x{}.jpg?size=2", "'url', with .* do not exist"),
        ("photo_number", "{}", "Add --path-column photo_number"),
    ],
)
def test_a_numeric_id_that_another_column_contradicts_is_refused(
    header, template, message, tmp_path
):
    write_numbered_table(tmp_path, header, template)
    with pytest.raises(BadInput, match=message):
        read_labels(tmp_path)
    assert read_labels(tmp_path, path_column="id")["2.png"] == FINDINGS["1.png"]


@pytest.mark.parametrize(("header", "template"), [("patient_id", "{}"), ("mask", "m/{}.png")])
def test_a_numeric_id_names_the_files_beside_unrelated_columns(header, template, tmp_path):
    write_numbered_table(tmp_path, header, template)
    assert read_labels(tmp_path)["2.png"] == FINDINGS["1.png"]
