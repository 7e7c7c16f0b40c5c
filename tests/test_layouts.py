import gc
import io
import os
import shutil
import tarfile
import tempfile
import zipfile
from collections import Counter

import numpy as np
import pytest
from pictures import encoded, noise, write

from tfgalve import BadInput
from tfgalve.data.sources import archives
from tfgalve.data.sources.class_indices import index_labels
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import open_source, read_dataset

PHOTO = noise(12, 12)
MASK = np.where(PHOTO > 127, 255, 0).astype(np.uint8)
UNLABELLED, MASKS = "images without a label", "masks of other images"


@pytest.fixture
def found(tmp_path):
    """Write an image at each of `files`, and the sheets; give what is found, as "split/class"."""

    def found(files, sheets=(), masks="", **options):
        for names, pixels in ((files, PHOTO), (masks, MASK)):
            for name in names.split():
                write(tmp_path / name, pixels, "JPEG" if name.endswith(".jpg") else "PNG")
        for name, text in dict(sheets).items():
            (tmp_path / name).write_text(text.replace(" ", "\n"))
        source = open_source(tmp_path, DataOptions(**options))
        class_names, indices, _ = index_labels(source)
        images = [f"{split}/{class_names[x]}" for split, labels in indices.items() for x in labels]
        return " ".join(sorted(images)), {why: len(x) for why, x in source.skipped.items()}

    return found


@pytest.mark.parametrize(
    ("files", "expected", "unlabelled"),
    [
        ("train/a/1 train/b/2 test/3", "train/a train/b", 1),
        ("Training/a/1 Training/b/2 TEST/test/3 Validation/a/4", "train/a train/b val/a", 1),
        ("train/a/1 train/b/2 test/unknown/3 test1/images/4", "train/a train/b", 2),
        ("train/a/1 train/b/2 val/a/3 validation/b/4", "train/a train/b val/a val/b", 0),
        (
            "seg_train/seg_train/a/1 seg_train/seg_train/b/2 seg_test/seg_test/a/3 "
            "seg_pred/seg_pred/4",
            "test/a train/a train/b",
            1,
        ),
        ("cars_train/a/1 cars_train/b/2 cars_test/a/3", "test/a train/a train/b", 0),
        (
            "pets/v1/TrainSet/images/a/1 pets/v1/TrainSet/images/b/2 pets/v1/test/a/3 cover",
            "test/a train/a train/b",
            1,
        ),
        ("train/a/x/1 train/b/2 test/a/x/3 test/a/y/4", "test/a test/a train/a train/b", 0),
        ("train/good/1 test/good/2 test/crack/3", "test/crack test/good train/good", 0),
        ("a/train/1 a/test/2 b/train/3", "test/a train/a train/b", 0),
        ("train/A/1 train/B/2 test/a/3", "test/A train/A train/B", 0),
        (
            "Cat/1 Cat/2 cat/3 a/4 A/5 unlabeled/6",
            "train/A train/Cat train/Cat train/a train/cat",
            1,
        ),
        ("trainingset/a/1 trainingset/b/2 testdata/3", "train/a train/b", 1),
        ("fruit_train/a/1 fruit_train/b/2 test/3", "train/a train/b", 1),
        ("train/a/1 train/b/2 public_test/a/3", "test/a train/a train/b", 0),
        ("train/a/1 train/b/2 test/batch1/3 test/batch2/4", "train/a train/b", 2),
        ("train_val/train/a/1 train_val/val/a/2 test/a/3", "test/a train/a val/a", 0),
        ("cat/1 dog/2 unlabelled_images/3", "train/cat train/dog", 1),
        ("cat/1 dog/2 evaluation/3", "train/cat train/dog train/evaluation", 0),
        ("glass/1 paper/2 unsorted_waste/3", "train/glass train/paper train/unsorted_waste", 0),
        ("valid/1 unsorted_waste/2", "train/unsorted_waste train/valid", 0),
        ("none/1 ?/2 .22/3", "train/.22 train/? train/none", 0),
        ("photos/1 drawings/2", "train/drawings train/photos", 0),
        ("a/day1/1 a/day2/2 b/day1/3 b/day2/4", "train/a train/a train/b train/b", 0),
        ("a/2026-01-01/1 a/2026-01-02/2 b/2026-01-01/3", "train/a train/a train/b", 0),
        ("a/ann/1 a/bo/2 b/cy/3 b/di/4", "train/a train/a train/b train/b", 0),
        ("control/1 test/2", "train/control train/test", 0),
        ("bus/1 car/2 train/3", "train/bus train/car train/train", 0),
        ("bus/1 train/2", "train/bus train/train", 0),
        ("bus/Imgs/1 train/Imgs/2", "train/bus train/train", 0),
        ("invalid/1 valid/2 NA/3", "train/NA train/invalid train/valid", 0),
        ("test_tube/x/1 train_station/y/2", "train/test_tube train/train_station", 0),
    ],
)
def test_folders(found, files, expected, unlabelled, tmp_path):
    (tmp_path / "valid").mkdir()
    assert found(files) == (expected, {UNLABELLED: unlabelled} if unlabelled else {})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("train/1 test/2", "no class folders"),
        ("x/train_images/1 x/test_images/2", "no class folders"),
        ("train/1 val/2 test/3 more/4", "no class folders"),
        ("train/cat/1 train/dog/2 test/cats/3 test/dogs/4", "one name in all splits"),
        ("train/a/1 train/b/2 more/3", r"beside them images in \['more'\]"),
    ],
)
def test_split_folders_never_become_classes(found, files, message):
    with pytest.raises(BadInput, match=message):
        found(files)


@pytest.mark.parametrize(
    ("files", "sheets", "expected"),
    [
        (
            "train/1.png train/2.jpg test/1.png",
            {
                "train.csv": "id,breed 1,a 2,b",
                "test.csv": "id 1",
                "sampleSubmission.csv": "id,breed 1,b",
            },
            "train/a train/b",
        ),
        (
            "train/1.png train/2.png test/1.png",
            {"train_labels.csv": "Id,Category 1,a 2,b", "test_labels.csv": "Id,Category 1,b"},
            "test/b train/a train/b",
        ),
        (
            "train/x.png valid/x.png",
            {
                "train/_classes.csv": "filename,a,b x.png,1,0",
                "valid/_classes.csv": "filename,a,b x.png,0,1",
            },
            "train/a val/b",
        ),
        (
            "ham_part_1/x.png ham_part_1/z.png ham_part_2/y.png",
            {"meta.csv": "lesion_id,image_id,dx,age 1,x,a,5 2,y,a,6 2,z,b,6"},
            "train/a train/a train/b",
        ),
        (
            "img/007.png img/008.png img/009.png",
            {
                "all.csv": "id,label 7,a 8,b 9,b",
                "test.csv": "id,label 9,b",
                "classes.csv": "id,label 7,x 8,y",
            },
            "test/b train/a train/b",
        ),
        (
            "train/cat/1 train/dog/2 test/3 test/4",
            {"test.csv": "file,label test/3,cat test/4,cat"},
            "test/cat test/cat train/cat train/dog",
        ),
        (
            "cat/1 dog/2 dog/3",
            {"about.csv": "file,usage cat/1,train dog/3,test", "log.csv": "epoch,loss 1,9 2,8"},
            "test/dog train/cat train/dog",
        ),
        (
            "train/1.png train/2.png train/3.png test/4.png test/5.png",
            {
                "train.csv": "name,label,set 1,a,A 2,b,B 3,b,A",
                "folds.csv": "id,fold 1,0 2,1 3,0",
                "test.csv": "id,label 4,-1 5,-1",
                "sample_sub.csv": "id,label 4,a 5,a",
            },
            "train/a train/b train/b",
        ),
        (
            "ann/1 ann/2 bo/3",
            {"labels.csv": "path,label ann/1,a ann/2,b bo/3,b"},
            "train/a train/b train/b",
        ),
    ],
)
def test_sheets_beside_the_images(found, files, sheets, expected):
    assert found(files, sheets)[0] == expected


def test_a_sheet_without_labels_adds_its_columns_to_class_folders(found, tmp_path):
    found("cat/1.png dog/2.png", {"visits.csv": "file,patient 2.png,Bo 1.png,Ann"})
    assert open_source(tmp_path).columns["train"]["patient"].tolist() == ["Ann", "Bo"]


def test_a_sheet_given_by_itself_finds_its_images_in_the_split_of_its_name(found, tmp_path):
    found("train/1.png train/2.png test/1.png", {"train.csv": "id,label 1,a 2,b"})
    paths, _ = open_source(tmp_path / "train.csv").parts["train"]
    assert paths == [tmp_path / "train/1.png", tmp_path / "train/2.png"]


def test_a_file_is_not_borrowed_from_another_split(found, tmp_path):
    found("train/1.png train/3.png test/1.png test/2.png", {"train.csv": "id,label 1,a 2,a 3,b"})
    assert read_dataset(tmp_path).unreadable == [f"{tmp_path / '2'}: empty or unreadable file"]


@pytest.mark.parametrize(
    ("files", "sheet", "message"),
    [
        (
            "cat/1 cat/2 dog/3",
            "file,category cat/1,in cat/2,out dog/3,in",
            "--label-column category",
        ),
        (
            "cat/1 cat/2 dog/3",
            "file,label cat/1,cat cat/2,dog dog/3,dog",
            "label the images differently",
        ),
        ("part1/x part2/y", "file,finding,age x,a,1 y,b,2", "with --label-column"),
        ("part1/x part2/y", "x,a y,b", "Add a header row"),
        (
            "img/x/1.png img/y/1.png img/y/2.png",
            "id,label 1,a 2,a",
            "line 2 names '1', which may be",
        ),
    ],
)
def test_an_unclear_folder_names_the_remedy(found, files, sheet, message):
    with pytest.raises(BadInput, match=message):
        found(files, {"about.csv": sheet})


@pytest.mark.parametrize(
    ("files", "masks"),
    [
        ("a/1.jpg b/2.png", "a/1.png b/2.bmp"),
        ("a/1.png b/2.png", "a/1_mask.png b/2-GT.jpg b/2_mask_1.png a/mask_1.png"),
        ("a/1.png b/2.png", "a/1_lesion.bmp b/2_1stHO.png"),
        ("a/images/1.png b/images/2.png", "a/masks/1.png b/masks/2.jpg"),
        ("train/a/1.png train/b/2.png", "ground_truth/a/1_mask.png"),
    ],
)
def test_masks_are_passed_over(found, files, masks):
    assert found(files, masks=masks) == ("train/a train/b", {MASKS: len(masks.split())})


def test_handwriting_is_told_from_its_mask_and_is_no_mask_of_its_blurred_copy(found, tmp_path):
    writing = np.where(PHOTO > 127, 255 - PHOTO // 8, PHOTO // 8).astype(np.uint8)
    writing[0, 0] = 255
    for name in ("a/1.png", "b/2.png"):
        write(tmp_path / name, writing)
    assert found("b/2_blurred.png", masks="a/1.bmp") == ("train/a train/b train/b", {MASKS: 1})


def test_photos_that_are_only_named_like_masks_are_kept(found):
    files = "mask/1.png mask/2_mask.png face/1.png face/1.jpg face/2.png"
    assert found(files) == ("train/face train/face train/face train/mask train/mask", {})


def test_every_file_is_read_or_counted(found, tmp_path):
    found("a/1.jpg_large b/1.2.840 b/.hidden.png", {"a/notes": "BMW", "a/notes.csv": "x,y"})
    (tmp_path / "b/loop").symlink_to(tmp_path)
    images, skipped = found("")
    assert (images, Counter(skipped.values())) == ("train/a train/b", {1: 4})


def test_a_class_folder_whose_name_is_not_text_is_refused(found, tmp_path):
    found("a/1 " + os.fsdecode(b"caf\xe9/2"))
    with pytest.raises(BadInput, match="not in UTF-8"):
        read_dataset(tmp_path)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_is_unpacked_for_as_long_as_its_files_are_in_use(kind, tmp_path, scratch):
    os.link(write(tmp_path / "pets/img/1.png", PHOTO), tmp_path / "pets/img/é.png")
    (tmp_path / "pets/labels.csv").write_text("id,label\n1,a\né,b", "utf-8")
    archive = shutil.make_archive(tmp_path / "pets", kind, tmp_path, "pets")
    origins = read_dataset(archive).parts["train"].origins
    gc.collect()
    assert list(map(str, origins)) == [f"{archive}/pets/img/{name}.png" for name in "1é"]
    assert origins[1].read_bytes() == encoded(PHOTO)
    del origins
    gc.collect()
    assert not list(scratch.glob("tfgalve-*"))


@pytest.mark.parametrize("name", ["../out.png", "a\\..\\..\\out.png", "{}/out.png", "link"])
def test_no_member_is_written_outside(name, tmp_path, scratch):
    member = tarfile.TarInfo(name.format(scratch))
    if name == "link":
        member.type, member.linkname = tarfile.SYMTYPE, str(scratch)
    with tarfile.open(tmp_path / "a.tar", "w") as bundle:
        bundle.addfile(member, io.BytesIO())
    with pytest.raises(BadInput, match="points outside"):
        open_source(tmp_path / "a.tar")
    assert not list(scratch.iterdir())


def test_an_archive_that_is_too_large_or_cut_off_is_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("a/1.png", bytes(2 * 10**6))
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED", 10**6)
    with pytest.raises(BadInput, match=r"its limit of 0\.001 GB"):
        open_source(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(BadInput, match="can't be unpacked"):
        open_source(path)


def test_names_in_a_zip_from_another_code_page_are_not_garbled(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as bundle:
        for name in ("XXX/1.png", "dog/2.png"):
            bundle.writestr(name, encoded(PHOTO))
    path.write_bytes(path.read_bytes().replace(b"XXX", "кот".encode("cp866")))
    with pytest.raises(BadInput, match="--encoding"):
        open_source(path)
    assert open_source(path, DataOptions(encoding="cp866")).parts["train"][1] == ["dog", "кот"]
