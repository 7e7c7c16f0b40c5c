"""What `predict` takes, and when it answers."""

import itertools
import json
import os
import sys

import numpy as np
import pytest
import tensorflow as tf
from pictures import write
from PIL import Image

from tfgalve.answers import OUTPUTS
from tfgalve.data.images import loading
from tfgalve.deploy.client import Client
from tfgalve.pipeline.model import Model


@pytest.fixture
def images(clothes):
    return clothes["x_test"][:12]


@pytest.fixture
def folder(images, tmp_path, model, monkeypatch):
    """Those images, for a `predict` that takes four at a time and loads no model again."""
    for row, image in enumerate(images):
        write(tmp_path / f"{row:02}.png", image)
    monkeypatch.setattr(loading, "PORTION", 4)
    monkeypatch.setattr("tfgalve.load", lambda _: model)
    return tmp_path


def test_every_form_gets_the_same_answers(model, images, folder):
    expected = model.predict(images).certainty
    for form in (
        (path for path in sorted(folder.glob("*.png"))),
        [Image.fromarray(image).convert("P") for image in images],
        tf.data.Dataset.from_tensor_slices(images).batch(5),
    ):
        np.testing.assert_allclose(model.predict(form).certainty, expected, atol=1e-5)
    for one in (images[0], Image.fromarray(images[0]), folder / "00.png"):
        np.testing.assert_allclose(model.predict(one).certainty, expected[:1], atol=1e-5)


def test_files_and_pixels_in_one_list_keep_their_rows(model, images, folder):
    mixed = [images[0], folder / "01.png"]
    for answers in (model.predict(mixed), model.explain(mixed)):
        assert answers.path.tolist() == ["", str(folder / "01.png")]


def test_an_endless_source_is_answered(model, images):
    first = next(model.stream(itertools.cycle(images)))
    assert first.label[:12].tolist() == model.predict(images).label.tolist()


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_rows_are_flushed_before_the_next_batch_is_decided(
    cli, model, folder, options, monkeypatch
):
    stream, events = Model.stream, []

    def watched(self, images):
        for answers in stream(self, images):
            events.append("decided")
            yield answers

    monkeypatch.setattr(Model, "stream", watched)
    monkeypatch.setattr(sys.stdout, "flush", lambda: events.append("flushed"))
    status, out, _ = cli("predict", model.run.folder, folder, *options)
    assert (status, out.count(".png")) == (0, 12)
    assert [event for event, _ in itertools.groupby(events)][-6:] == ["decided", "flushed"] * 3


def test_json_is_one_array_whatever_the_names(cli, model, folder):
    (folder / "00.png").rename(folder / os.fsdecode(b"caf\xe9.png"))
    rows = json.loads(cli("predict", model.run.folder, folder, "--json")[1])
    assert rows == model.predict(folder).rows()


def test_a_missing_path_stops_it_before_the_first_row(cli, model, folder):
    assert cli("predict", model.run.folder, folder, folder / "typo")[:2] == (2, "")


def test_an_older_export_answers_without_the_suggestions_name():
    reply = {name: [0, 0] for name in OUTPUTS if name != "suggestion_name"}
    target = Client("http://127.0.0.1").transport.target
    assert target.checked(reply)["suggestion_name"].tolist() == ["", ""]
