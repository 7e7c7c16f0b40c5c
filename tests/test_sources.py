import gzip
import struct

import keras
import numpy as np
import pytest
import tensorflow as tf
from pictures import noise, write
from PIL import Image

from tfgalve import BadInput
from tfgalve.data.images.problems import UNKNOWN_FORMAT
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import open_source, read_dataset, read_strangers

IMAGES, LABELS = noise(6, 10, 12), np.array([0, 1, 2, 0, 1, 2])


def assert_is_the_data(dataset, split="train", names=("0", "1", "2")):
    part = dataset.parts[split]
    found = sorted(
        (dataset.class_names[y], x.tobytes()) for x, y in zip(part.images, part.labels, strict=True)
    )
    assert part.images.shape == (6, 10, 12, 1)
    assert found == sorted((names[y], x.tobytes()) for x, y in zip(IMAGES, LABELS, strict=True))


@pytest.mark.parametrize(
    "images",
    [
        IMAGES,
        IMAGES[..., None],
        IMAGES / 255,
        IMAGES.astype("float32"),
        IMAGES.astype(int),
        list(IMAGES),
        [Image.fromarray(image).convert("P") for image in IMAGES],
    ],
)
def test_forms_of_pixels(images):
    assert_is_the_data(read_dataset((images, LABELS)))


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (LABELS[:, None], "012"),
        (np.eye(3)[LABELS], "012"),
        (LABELS.astype(float), "012"),
        (np.array([3, 20, 100])[LABELS], ["3", "20", "100"]),
        (["cat", "dog ", "émeu", " cat", "dog", "émeu"], ["cat", "dog", "émeu"]),
        (["1", "007", "E\u0301", "1.0", "7", "É"], "17É"),
        (np.array([b"a", b"b", b"c"])[LABELS], "abc"),
    ],
)
def test_forms_of_labels(labels, names):
    dataset = read_dataset((IMAGES, labels))
    assert dataset.class_names == list(names)
    assert_is_the_data(dataset, names=names)


@pytest.mark.parametrize("batch", [None, 4])
def test_tf_dataset(batch):
    pairs = tf.data.Dataset.from_tensor_slices((IMAGES, LABELS))
    assert_is_the_data(read_dataset(pairs.batch(batch) if batch else pairs))


@pytest.mark.parametrize("label_mode", ["int", "categorical"])
def test_a_keras_dataset_keeps_its_class_names(label_mode, tmp_path):
    for row, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        write(tmp_path / "zyx"[label] / f"{row}.png", image)
    pairs = keras.utils.image_dataset_from_directory(
        tmp_path, label_mode=label_mode, color_mode="grayscale", batch_size=4, image_size=(10, 12)
    )
    assert_is_the_data(read_dataset(pairs.cache().prefetch(1)), names="zyx")
    assert read_dataset(pairs.map(lambda x, y: (x, y))).class_names == ["0", "1", "2"]


def test_missing_labels_in_a_list_are_counted():
    dataset = read_dataset((IMAGES, ["a", None, "None", float("nan"), "", "a"]))
    assert dataset.class_names == ["None", "a"]
    assert dataset.skipped == {"images without a label": ["train[1]", "train[3]", "train[4]"]}
    np.testing.assert_array_equal(dataset.parts["train"].images[..., 0], IMAGES[[0, 2, 5]])


def test_npz(tmp_path):
    arrays = {"X_train": IMAGES, "y_train": LABELS, "x_test": IMAGES, "y_test": LABELS}
    np.savez(tmp_path / "data.npz", **arrays, class_names=["z", "y", "x"])
    dataset = read_dataset(tmp_path / "data.npz")
    assert dataset.class_names == ["z", "y", "x"]
    assert_is_the_data(dataset, "test", "zyx")


def test_idx(tmp_path):
    images = struct.pack(">4I", 0x803, 6, 10, 12) + IMAGES.tobytes()
    labels = struct.pack(">2I", 0x801, 6) + LABELS.astype(np.uint8).tobytes()
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(images)
    (tmp_path / "t10k-labels.idx1-ubyte").write_bytes(labels)
    assert_is_the_data(read_dataset(tmp_path))
    assert_is_the_data(read_dataset(tmp_path), "test")


@pytest.mark.parametrize(("under", "split"), [("", "train"), ("Validation", "val")])
def test_class_folders_with_litter(under, split, tmp_path):
    names, root = ["café au lait", "test", "train"], tmp_path / under
    for row, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        write(root / names[label] / f"n° {row}.PNG", image)
    write(root / "__MACOSX" / "test" / "copy.png", IMAGES[0])
    for litter in (".DS_Store", "test/Thumbs.db", "test/._1.png", "labels.csv", "test/broken.jpg"):
        (root / litter).write_text("litter")
    dataset = read_dataset(tmp_path)
    assert_is_the_data(dataset, split, names)
    assert dataset.unreadable == [f"{root / 'test/broken.jpg'}: {UNKNOWN_FORMAT}"]


def test_a_class_spelt_in_two_cases_is_one_and_a_loose_image_is_mentioned(tmp_path):
    for row, place in enumerate(["train/cat", "train/cat", "train/dog", "test/Cat", "train"]):
        write(tmp_path / place / f"{row}.png", IMAGES[row])
    dataset = read_dataset(tmp_path)
    assert dataset.class_names == ["cat", "dog"]
    assert dataset.skipped == {"images without a label": [str(tmp_path / "train/4.png")]}


def test_tfds_reads_a_prepared_data_set(tmp_path, monkeypatch, capsys):
    import tensorflow_datasets as tfds

    class TinyShapes(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            image, label = (
                tfds.features.Image(shape=(10, 12, 1)),
                tfds.features.ClassLabel(names=list("abc")),
            )
            features = tfds.features.FeaturesDict({"image": image, "label": label})
            return tfds.core.DatasetInfo(
                builder=self, features=features, supervised_keys=("image", "label")
            )

        def _split_generators(self, _):
            return {"train": self._generate_examples(), "test": self._generate_examples()}

        def _generate_examples(self):
            for row in range(6):
                yield row, {"image": IMAGES[row, ..., None], "label": LABELS[row]}

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    # Otherwise TFDS asks its bucket for a prepared copy.
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    assert_is_the_data(read_dataset("tfds:tiny_shapes"), "test", "abc")
    assert capsys.readouterr().out == ""


def test_labels_are_matched_to_an_existing_model_by_name():
    part = read_dataset((IMAGES[:2], ["dog", "cat"]), (8, 8, 3), ["dog", "emu", "cat"]).parts[
        "train"
    ]
    assert (part.labels.tolist(), part.images.shape) == ([0, 2], (2, 8, 8, 3))
    with pytest.raises(BadInput, match=r"classes that the model doesn't: \['yak'\]"):
        read_dataset((IMAGES[:1], ["yak"]), (8, 8, 3), ["dog", "cat"])


def test_whoever_checks_a_model_hears_of_what_is_passed_over(tmp_path, caplog):
    for name in ("CAT/1.png", "dog/2.png", "3.png"):
        write(tmp_path / name, IMAGES[0])
    assert read_dataset(tmp_path, (8, 8, 1), ["dog", "cat"]).parts["train"].labels.tolist() == [
        1,
        0,
    ]
    assert "Passed over 1 images without a label" in caplog.text


def test_strangers_for_fitting_and_for_reporting_come_from_different_splits(tmp_path):
    path = tmp_path / "other.npz"
    np.savez(path, x_train=IMAGES[:4], y_train=LABELS[:4], x_test=IMAGES[4:], y_test=LABELS[4:])
    assert [len(read_strangers(path, (8, 8, 1), held_out=x)) for x in (False, True)] == [4, 2]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("no/such/folder", "does not exist"),
        (__file__, "not a kind of file"),
        (IMAGES, "Can't read a ndarray"),
        ((IMAGES, LABELS[:5]), "one label each"),
        ((IMAGES, np.zeros(6)), "2 to 1,000 classes"),
        ((IMAGES, np.eye(3)[LABELS].clip([1, 0, 0])), "Row 1 has several labels"),
        ((IMAGES, LABELS + 0.5), "fractional"),
        ((IMAGES / 127.5 - 1, LABELS), "without normalising"),
        ((noise(6, 3, 10, 12), LABELS), "transpose"),
    ],
)
def test_bad_data_names_the_cause(data, message):
    with pytest.raises(BadInput, match=message):
        read_dataset(data)


@pytest.mark.parametrize("under", ["", "shoe/"])
def test_a_folder_of_strangers_keeps_its_test_split_apart(under, tmp_path):
    for row, image in enumerate(IMAGES):
        write(tmp_path / f"{'Train' if row < 4 else 'test'}/{under}{row}.png", image)
    assert [len(read_strangers(tmp_path, (8, 8, 1), held_out=x)) for x in (False, True)] == [4, 2]


def test_groups_follow_the_order_of_a_sheet(tmp_path):
    for row in range(3):
        write(tmp_path / f"{row}.png", IMAGES[row])
    (tmp_path / "a.csv").write_text("path,label,split\n0.png,a,train\n1.png,b,test\n2.png,b,train")
    parts = read_dataset(open_source(tmp_path / "a.csv", DataOptions(groups=[7, 8, None]))).parts
    assert [part.columns["groups="].tolist() for part in parts.values()] == [["7", ""], ["8"]]
    with pytest.raises(BadInput, match="each of the 6 labelled images"):
        open_source((IMAGES, LABELS), DataOptions(groups=[1, 2]))
