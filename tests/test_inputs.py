import io

import numpy as np
import pytest
import tensorflow as tf
from pictures import encoded, noise, write
from PIL import Image

from tfgalve import BadInput
from tfgalve.data.images.loading import stream_images
from tfgalve.data.sources.inputs import PORTION, portions

SHAPE = (10, 12, 3)
# Few colours, so that a palette holds them.
IMAGES = noise(5, *SHAPE) // 128 * 255
slices = tf.data.Dataset.from_tensor_slices


def seen(images, shape=SHAPE):
    return np.concatenate([batch.pixels for batch in stream_images(images, shape)])


@pytest.mark.parametrize(
    "form",
    [
        lambda x: iter(x),
        lambda x: tf.constant(x),
        lambda x: (x[:2], x[2:]),
        lambda x: [Image.fromarray(image).quantize(8) for image in x],
        lambda x: (Image.fromarray(image).convert("CMYK") for image in x),
        lambda x: slices(x),
        lambda x: slices((x.astype("f4"), range(5))).batch(2),
    ],
)
def test_forms_of_many_images(form):
    np.testing.assert_array_equal(seen(form(IMAGES)), IMAGES)


def test_forms_of_paths(tmp_path, caplog):
    paths = [write(tmp_path / f"{row}.png", image) for row, image in enumerate(IMAGES)]
    (tmp_path / "notes.txt").touch()
    names = list(map(str, paths))
    for form in (tmp_path, iter(paths), np.array(names), slices(names), slices(names).batch(2)):
        (batch,) = stream_images(form, SHAPE)
        assert batch.paths == paths
        np.testing.assert_array_equal(batch.pixels, IMAGES)
    assert "Passed over 1 files that aren't images" in caplog.text


def test_one_image():
    exif = Image.Exif()
    exif[0x0112] = 3
    turned = Image.open(io.BytesIO(encoded(IMAGES[0, ::-1, ::-1], exif=exif)))
    for image in (IMAGES[0], IMAGES[0] / 255, turned):
        np.testing.assert_array_equal(seen(image), IMAGES[:1])
    np.testing.assert_array_equal(seen(IMAGES[0, ..., 0], (10, 12, 1)), IMAGES[:1, ..., :1])


@pytest.mark.parametrize("channels", [1, 3])
def test_channels_first_is_refused(channels):
    photos = (noise(2, 1, 20, 30) // 2 + noise(2, 3, 20, 30) // 8).astype(np.uint8)
    for images in (photos, photos[0], list(photos), iter(photos), slices(photos)):
        with pytest.raises(BadInput, match="transpose"):
            seen(images, (10, 12, channels))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (noise(1, 9, 9).repeat(3, 0), "channels first"),
        (np.stack([noise(9, 9)] * 3 + [np.full((9, 9), 255)]), "channels first"),
        (noise(5, 81), "is flat"),
        (np.array(3), "is flat"),
    ],
)
def test_a_grey_model_refuses_planes_and_flat_rows_of_its_own_size(array, message):
    with pytest.raises(BadInput, match=message):
        list(portions(array, (9, 9, 1)))


def test_three_grey_images_are_three():
    grey = IMAGES[:3, ..., 0]
    assert len(seen(grey, (10, 12, 1))) == len(seen(grey, (8, 8, 1))) == 3


def test_a_dark_image_in_a_stream_of_floats_stays_dark():
    images = (np.full(SHAPE, 200.0 if row == 0 else 1.0) for row in range(PORTION + 1))
    assert seen(images)[-1].max() == 1


def test_the_first_batch_comes_before_the_rest_is_read(tmp_path):
    paths = iter([write(tmp_path / "1.png", IMAGES[0])] * 10 * PORTION)
    stream = stream_images(paths, SHAPE)
    assert len(next(stream).paths) == PORTION
    stream.close()
    assert len(list(paths)) >= 8 * PORTION
