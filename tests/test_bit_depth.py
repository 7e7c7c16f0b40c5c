"""A run on 12 bits stored in 16 reads them alike wherever images come in."""

import json
import shutil
import tempfile

import keras
import numpy as np
import pytest
from by_brightness import dark_and_bright
from pictures import write
from stand_in import StandIn

import tfgalve
from tfgalve.data.images.depth import settle_bit_depth
from tfgalve.data.images.problems import OTHER_DEPTH
from tfgalve.data.sources.reading import read_dataset

PIXELS, LABELS = dark_and_bright(400)
DEEP = PIXELS.astype(np.uint16) * 16
OLD, NEW = slice(300), slice(300, None)


@pytest.fixture(scope="module")
def twelve_bit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twelve-bit")
    for row, image in enumerate(DEEP[OLD]):
        write(folder / f"data/{LABELS[row]}/{row}.png", image)
    layers = [keras.Input((8, 8, 1)), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2)]
    by_brightness = keras.Sequential(layers)
    by_brightness.set_weights([np.array([[0, 0.05]]), np.array([0, -6.4])])
    options = {"held_out": "all", "preprocessing": "0-255", "gate": False, "relabel": False}
    return tfgalve.fit(
        folder / "data", folder / "run", classifier=by_brightness, max_error=0.2, **options
    )


def test_inspect_shows_the_depth():
    assert "read at 8×8×1 from 12 bits" in str(tfgalve.inspect((DEEP, LABELS)))


@pytest.mark.parametrize(
    ("bit_depth", "outlier_maxima"),
    [(12, [65535]), (12, [16000, 40000, 65535]), (10, [4095]), (10, [65535]), (8, [1023, 4095])],
)
def test_outliers_are_skipped_and_do_not_darken_other_images(bit_depth, outlier_maxima):
    images, outlier_count = PIXELS.astype(np.uint16) << bit_depth - 8, len(outlier_maxima)
    images.reshape(len(images), -1)[:outlier_count, 0] = outlier_maxima
    dataset = read_dataset((images, LABELS))
    assert dataset.bit_depth == bit_depth
    assert dataset.unreadable == [f"train[{row}]: {OTHER_DEPTH}" for row in range(outlier_count)]
    expected = PIXELS[outlier_count:]
    np.testing.assert_array_equal(dataset.parts["train"].images.reshape(expected.shape), expected)


def make_constant_images(maxima):
    return np.array(maxima, np.uint16)[:, None, None]


def test_a_continuous_range_of_maxima_has_no_outliers():
    assert settle_bit_depth([make_constant_images([*[900] * 97, 1000, 1500, 2900])]) == 12


def test_a_rare_bright_class_is_not_skipped_as_outliers():
    sets = [make_constant_images([900] * 50), make_constant_images([900] * 45 + [4000] * 5)]
    assert settle_bit_depth(sets, np.repeat([0, 1], [95, 5])) == 12
    assert settle_bit_depth(sets, np.repeat([0, 1], [50, 50])) == 10


def test_a_mixture_of_scales_is_refused():
    with pytest.raises(tfgalve.BadInput, match="differ in scale: image 99 reaches 60,000"):
        settle_bit_depth([make_constant_images([4000] * 70 + [60000] * 30)])


def test_predict_and_the_client_see_the_8_bit_pictures(twelve_bit, tmp_path):
    """The first alone would pass for 10 bits, and the last is out of range."""
    rows = [DEEP[0] // 32 * 16, DEEP[1], DEEP[1] * 16]
    files = [write(tmp_path / f"{at}.tif", x, "TIFF") for at, x in enumerate(rows)]
    expected = twelve_bit.predict(np.stack([PIXELS[0] // 2, PIXELS[1]]))
    assert expected.suggestion.tolist() == [0, 1]
    with tempfile.TemporaryDirectory() as folder:
        server = StandIn(twelve_bit.run.folder / "saved_model", f"{folder}/grpc")
        deciders = tfgalve.load(twelve_bit.run.folder), tfgalve.Client(server.urls["rest"])
        replies = [x.predict(images) for x in deciders for images in (files, rows)]
        server.stop()
    for answers in replies:
        np.testing.assert_allclose(answers.certainty[:2], expected.certainty, atol=1e-5)
        assert (answers.decision[2], answers.reason[2]) == ("invalid", OTHER_DEPTH)


def test_further_labels_are_read_at_the_runs_depth(twelve_bit):
    """These would pass for 10 bits, and then look bright."""
    darker = (DEEP[NEW][1::2] // 4, np.zeros(50, int))
    result = tfgalve.evaluate(twelve_bit, darker)
    assert (result["images"], result["errors"]) == (50, 0)


def test_the_certificate_covers_the_depth(twelve_bit, tmp_path):
    record = shutil.copytree(twelve_bit.run.folder, tmp_path / "run") / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"bit_depth": 14}))
    with pytest.raises(tfgalve.NotCertified, match="has been edited"):
        tfgalve.load(tmp_path / "run")
