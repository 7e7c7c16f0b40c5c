"""Why this answer: heat maps, and the nearest training images."""

import io

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tfgalve.classifiers import Classifier
from tfgalve.decision.heat_maps import heat_maps
from tfgalve.decision.networks import Networks


@pytest.mark.parametrize(("label", "corner"), [(0, (0, 0)), (1, (1, 1))])
def test_the_tint_lies_on_what_speaks_for_the_label(label, corner):
    """Each class has its own corner, and counts how bright that is."""
    corners = np.zeros((2, 12, 24), np.float32)
    corners[0, :4, :8] = corners[1, -4:, -8:] = 0.1
    trunk = keras.Sequential([keras.Input((12, 24, 1)), keras.layers.Flatten()])
    head = keras.Sequential([keras.Input((12 * 24,)), keras.layers.Dense(2, use_bias=False)])
    head.set_weights([corners.reshape(2, -1).T])
    pixels = np.uint8(2000 * corners.sum(0))[None, ..., None]
    (tinted,) = heat_maps(Networks(Classifier(trunk, head)), tf.constant(pixels), [label]).numpy()
    redness = (tinted[..., 0].astype(int) - tinted[..., 2]).reshape(2, 6, 2, 12).sum((1, 3))
    assert redness[corner] > 0.9 * redness.sum() > 0


def test_explain_gives_each_valid_image_a_heat_map_and_its_nearest(model, clothes, tmp_path):
    explained = model.explain(clothes["x_test"][:40])
    pictures = [Image.open(io.BytesIO(png)) for png in explained.heat_map_bytes]
    assert {(each.size, each.mode) for each in pictures} == {((28, 28), "RGB")}
    assert explained.nearest.shape == (40, 3)
    assert np.mean(explained.nearest_label[:, 0] == clothes["y_test"][:40]) > 0.6

    (tmp_path / "empty.png").touch()
    invalid = model.explain(tmp_path / "empty.png")
    assert (invalid.heat_map_bytes[0], invalid.nearest_label.max()) == (b"", -1)
