"""Relatives that the structure of the data shows, as `inspect` finds and reports them."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from pictures import noise, write
from PIL import Image
from scipy import ndimage

import tfgalve
from tfgalve.data.fresh import fresh_images
from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.search import find_relatives
from tfgalve.data.sources.reading import read_dataset
from tfgalve.data.splits import plan_splits
from tfgalve.selection.binomial import Budget


def views(objects, each, seed=0):
    """Views of an object look alike, but are no copies of one picture."""
    rng = np.random.default_rng(seed)
    shapes = ndimage.gaussian_filter(rng.normal(size=(objects, 16, 16)), (0, 2, 2))
    images = 128 + 200 * shapes.repeat(each, 0) + rng.normal(0, 25, (objects * each, 16, 16))
    return images.clip(0, 255).astype(np.uint8)


@pytest.fixture
def inspected(cli, tmp_path):
    """What `inspect` says of a folder, and each file's row of its splits."""

    def inspect(data, *options):
        options = ("--max-error", 0.1, "--splits", tmp_path / "splits.csv", "--json", *options)
        status, out, err = cli("inspect", data, *options)
        assert status == 0, err
        with (tmp_path / "splits.csv").open(encoding="utf-8") as file:
            return json.loads(out), {row["path"]: row for row in csv.DictReader(file)}

    return inspect


def leaked(rows, paths, objects):
    """The share of the certify split that has a true relative in train."""
    splits, objects = np.array([rows[str(path)]["split"] for path in paths]), np.array(objects)
    return np.isin(objects[splits == "certify"], objects[splits == "train"]).mean()


def sheet_of(folder, images, **columns):
    paths = [write(folder / f"{n:04}.png", image) for n, image in enumerate(images)]
    with (folder / "labels.csv").open("w", newline="") as file:
        rows = zip((path.name for path in paths), *columns.values(), strict=True)
        csv.writer(file).writerows([["path", *columns], *rows])
    return paths


@pytest.mark.parametrize("header", ["lesion_id", "Video ID", "studyUID", "wafer"])
def test_a_column_of_ids_groups_whatever_its_name(inspected, tmp_path, header):
    objects = np.random.default_rng(0).permutation(600) // 4
    columns = {
        "label": objects % 2,
        header: [f"{n}.0" if row % 2 else n for row, n in enumerate(objects)],
        "age": np.random.default_rng(1).integers(20, 80, 600),
        "site": [f"site {n % 3}" for n in objects],
    }
    paths = sheet_of(tmp_path / "data", noise(600, 12, 12), **columns)
    found, rows = inspected(tmp_path / "data")
    assert (found["groups"], found["largest_group"], leaked(rows, paths, objects)) == (150, 4, 0)
    assert found["strata"] == {"the column site": ["site 0", "site 1", "site 2"]}


def groups_in(**columns):
    """Of 360 images that look nothing alike."""
    rows = np.arange(360)
    texts = {name: np.array(cells(rows), str) for name, cells in columns.items()}
    sketches = noise(360, 8, 8)
    return len(
        set(find_relatives(Clues(sketches, rows, rows // 180, 0 * rows, columns=texts)).group)
    )


@pytest.mark.parametrize(
    "header", ["source_video", "anon_patient_id", "StudyInstanceUID", "clip file", "mouse_id"]
)
def test_a_few_ids_are_known_by_their_header(header):
    assert groups_in(**{header: lambda row: row // 12}) == 30


@pytest.mark.parametrize(
    "columns",
    [
        {"SeriesNumber": lambda row: row % 2, "lesion": lambda row: row % 3},
        {"study": lambda row: row % 9 // 3, "animal": lambda row: row % 4},
        {"patient_age": lambda row: row % 50, "annotator_id": lambda row: row % 25},
        {"labelled_on": lambda row: np.datetime64("2026-01-01") + row % 119},
        {"age_group": lambda row: row // 3 % 4, "has_lesion": lambda row: row // 3 % 2},
        {"slide": lambda row: np.where(row % 2, row, 0)},
    ],
)
def test_other_columns_dont_chain_the_patients(columns):
    assert groups_in(patient_id=lambda row: row // 3, **columns) == 120


def test_paths_that_name_subjects_group_however_the_pictures_look(inspected, tmp_path):
    for row, image in enumerate(noise(720, 8, 8)):
        write(tmp_path / f"views/{row // 360}/P{row // 3:03}_{'LRF'[row % 3]}.png", image)
        write(tmp_path / f"videos/{row // 360}/video_{row // 90 % 4}/{row}.png", image)
    assert inspected(tmp_path / "views")[0]["groups"] == 240
    assert "are 8 groups" in inspected(tmp_path / "videos")[0]["problem"]


def test_long_videos_whose_frames_are_numbered_on_stay_in_one_split(inspected, tmp_path):
    objects = np.arange(960) // 40
    names = (tmp_path / f"data/{n % 2}/{row}.png" for row, n in enumerate(objects))
    paths = [*map(write, names, views(24, 40))]
    assert leaked(inspected(tmp_path / "data")[1], paths, objects) <= 0.03


def test_later_frames_of_learnt_videos_are_known_by_their_folder(tmp_path):
    for row, image in enumerate(views(160, 6)):
        video, frame = divmod(row, 6)
        if frame == 5 or video < 100:
            when = "later" if frame == 5 else "first"
            write(tmp_path / f"{when}/{video % 2}/GOPR{video:04}/frame_{frame}.png", image)
    splits = plan_splits(read_dataset(tmp_path / "first"), Budget(0.1), 0)
    fresh = fresh_images(
        read_dataset(tmp_path / "later").parts, splits.history.known_in("train", "tune")
    )
    learnt = {path.parent.name for part in (splits.train, splits.tune) for path in part.origins}
    assert {Path(name).parent.name for name in fresh.set_aside} == learnt


@pytest.mark.parametrize(
    "name",
    [
        "{label}/part{object}_{hash}.png",
        "{label}/{hash}-{object}.png",
        "{label}/board {object}/{view}.png",
        "{label}/frame{row}.png",
    ],
)
def test_names_and_folders_show_views_of_one_object(inspected, tmp_path, name):
    rng, objects = np.random.default_rng(0), np.arange(720) // 6
    names = (
        name.format(label=n % 2, object=n, view=row % 6, row=row, hash=rng.bytes(4).hex())
        for row, n in enumerate(objects)
    )
    paths = [write(tmp_path / "data" / x, y) for x, y in zip(names, views(120, 6), strict=True)]
    found, rows = inspected(tmp_path / "data")
    assert leaked(rows, paths, objects) <= 0.03
    assert found["groups"] >= 100
    assert leaked(inspected(tmp_path / "data", "--group", "none")[1], paths, objects) > 0.8


def test_exif_times_show_bursts(inspected, tmp_path):
    rng, objects, paths = np.random.default_rng(0), np.arange(480) // 4, []
    for row, image in enumerate(views(120, 4)):
        hour, minute = divmod(7 * objects[row], 60)
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2026:05:04 {hour:02}:{minute:02}:{row % 4:02}"
        path = tmp_path / f"data/{objects[row] % 2}/{rng.bytes(6).hex()}.jpg"
        paths.append(write(path, image, "JPEG", quality=95, exif=exif))
    found, rows = inspected(tmp_path / "data")
    assert (found["groups"], leaked(rows, paths, objects)) == (120, 0)
    assert "EXIF" in found["relatives"][0]["source"]


def test_an_augmented_download_keeps_each_pictures_copies_together(inspected, clothes, tmp_path):
    rng, objects, paths = np.random.default_rng(0), np.arange(1200) // 4, []
    for n in objects:
        copy = Image.fromarray(clothes["x_train"][n].squeeze()).rotate(rng.uniform(-15, 15))
        name = f"{clothes['y_train'][n]}/scan{n}_jpg.rf.{rng.bytes(16).hex()}.jpg"
        paths.append(write(tmp_path / "data" / name, copy, "JPEG"))
    found, rows = inspected(tmp_path / "data")
    assert leaked(rows, paths, objects) == 0
    assert found["groups"] >= 0.97 * 300


def test_independent_images_stay_apart(inspected, clothes, tmp_path):
    labels = clothes["y_train"][:1500]
    width = np.random.default_rng(0).integers(300, 600, 1500)
    sheet_of(tmp_path / "data", clothes["x_train"][:1500], label=labels, width=width)
    found, rows = inspected(tmp_path / "data")
    sizes = np.unique_counts([row["group"] for row in rows.values()]).counts
    assert sizes[sizes > 1].sum() <= 0.03 * 1500
    assert found["classes"] == {str(n): count for n, count in enumerate(np.bincount(labels))}


def test_the_user_can_say_what_the_groups_are(inspected, cli, tmp_path):
    rows, data = np.arange(600), tmp_path / "data"
    sheet_of(data, noise(600, 12, 12), label=rows % 2, patient=rows // 2, Shift=rows // 20)
    assert inspected(data)[0]["groups"] == 300
    assert inspected(data, "--group", "shift")[0]["groups"] == 30
    assert inspected(data, "--group", "none")[0]["groups"] == 600
    assert inspected(data, "--group-pattern", r"^\d{3}")[0]["groups"] == 60
    assert tfgalve.inspect((noise(600, 12, 12), rows % 2), groups=rows // 3).groups == 200
    for options, message in [
        (("--group", "ward"), "Its other columns are ['patient', 'Shift']"),
        (("--group-pattern", "left|right"), "matches no file"),
        (("--group-pattern", "("), "no regular expression"),
        (("--group", "patient", "--group-pattern", "0"), "Give only one"),
    ]:
        status, _, err = cli("inspect", data, *options)
        assert (status, message in err) == (2, True)


def test_inspect_names_the_tightest_budget_that_fit_takes(cli, tmp_path):
    data = noise(400, 12, 12), np.arange(400) % 2
    found = tfgalve.inspect(data, max_error=0.01)
    assert "at least 676" in found.problem
    assert tfgalve.inspect(data, max_error=found.tightest_budget).problem is None
    assert tfgalve.inspect(data, max_error=0.9 * found.tightest_budget).problem
    np.savez(tmp_path / "data.npz", x_train=data[0], y_train=data[1])
    status, out, _ = cli("inspect", tmp_path / "data.npz")
    assert (status, found.problem in out) == (0, True)


def test_fit_splits_as_inspect_does(model, tmp_path):
    data, settings = model.run.folder.parent / "data.npz", {"max_error": 0.1, "classifier": "lenet"}
    tfgalve.inspect(data, splits=tmp_path / "splits.csv", **settings)
    assert (tmp_path / "splits.csv").read_bytes() == (model.run.folder / "splits.csv").read_bytes()
