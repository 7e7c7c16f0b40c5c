"""The SavedModel, as the model server's own loader sees it."""

import io
import json
from pathlib import Path

import cpp_loader
import keras
import numpy as np
import pytest
import tensorflow as tf
from pictures import claiming, encoded, noise
from PIL import Image
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from tfgalve import BadInput
from tfgalve.answers import Answers
from tfgalve.classifiers import Classifier
from tfgalve.decision.graph import DecisionGraph
from tfgalve.decision.networks import Networks
from tfgalve.deploy.export import next_version, publish
from tfgalve.selection.policy import Policy

SIGNATURES = ("serving_default", "pixels", "explain")
OUTPUTS = {
    *("decision", "reason", "label", "class_name", "suggestion", "suggestion_name"),
    *("certainty", "reliability"),
}
DETAILS = {
    "first_label",
    "first_certainty",
    "transformed_bytes",
    "heat_map_bytes",
    "second_label",
    "second_certainty",
}


@pytest.fixture(scope="module")
def export(model):
    return model.run.folder / "saved_model" / "1"


@pytest.fixture(scope="module")
def images(clothes):
    return np.concatenate([clothes["x_test"][:200].reshape(-1, 28, 28, 1), noise(2, 28, 28, 1)])


@pytest.fixture(scope="module")
def replies(model, export, images):
    """Every request of this file, made in one process because loading is slow."""
    answers = model.predict(images)
    kinds = np.char.add(answers.decision, answers.reason)
    one_of_each = np.unique(kinds, return_index=True)[1]
    pngs = [encoded(image) for image in images]
    jpeg, frames = (
        encoded(noise(99, 99), "JPEG"),
        [Image.fromarray(noise(9, 9, seed=s)) for s in (1, 2)],
    )
    animation = encoded(frames[0], "GIF", save_all=True, append_images=frames[1:])
    bad = [b"", b"text", pngs[1][:60], jpeg[:2000], animation, claiming(pngs[1], 40_000, 25_000)]
    requests = {}
    for name in SIGNATURES:
        inputs = images if name == "pixels" else pngs
        requests[name, "batch"] = (name, inputs)
        requests[name, "nothing"] = (name, inputs[:0])
        requests |= {(name, int(row)): (name, inputs[row : row + 1]) for row in one_of_each}
    for name in ("serving_default", "explain"):
        requests[name, "some bad"] = (name, [pngs[0], *bad])
        requests[name, "all bad"] = (name, [pngs[1][:60]])
    for size in ((2, 32, 32, 1), (2, 14, 56, 1), (2, 28, 28, 3), (2, 28, 28)):
        requests["pixels", size] = ("pixels", noise(*size))
    requests |= {(name, "warm-up"): (name, values) for name, values in warmup_requests(export)}
    return dict(zip(requests, cpp_loader.call(export, requests.values()), strict=True))


def assert_same(reply, expected, rows=slice(None)):
    assert isinstance(reply, dict), reply
    served = Answers.from_outputs([reply], None)
    for name in OUTPUTS - {"certainty", "reliability"}:
        np.testing.assert_array_equal(served[name], expected[name][rows])
    for name in ("certainty", "reliability"):
        np.testing.assert_allclose(served[name], expected[name][rows], atol=1e-5)


@pytest.mark.parametrize("signature", SIGNATURES)
def test_decisions_are_pythons_alone_and_in_a_batch(signature, replies, model, images):
    expected = model.predict(images)
    assert set(expected.decision) == {"accept", "relabel", "reject"}
    assert set(expected.reason) == {"", "stranger", "uncertain"}
    assert_same(replies[signature, "batch"], expected)
    assert_same(replies[signature, "nothing"], expected, slice(0))
    for name, row in replies:
        if name == signature and isinstance(row, int):
            assert_same(replies[name, row], expected, [row])
    assert set(replies[signature, "batch"]) == OUTPUTS | (
        DETAILS if signature == "explain" else set()
    )


def test_explain_shows_both_looks_at_every_image(replies):
    reply = replies["explain", "batch"]
    for decision, label in ((b"accept", "first_label"), (b"relabel", "second_label")):
        rows = reply["decision"] == decision
        np.testing.assert_array_equal(reply["label"][rows], reply[label][rows])
    assert {Image.open(io.BytesIO(png)).size for png in reply["transformed_bytes"]} == {(28, 28)}
    assert reply["second_label"].min() >= 0


@pytest.mark.parametrize("signature", ["serving_default", "explain"])
def test_bad_images_are_invalid_and_harm_no_other(signature, replies):
    reply, good = replies[signature, "some bad"], replies[signature, "batch"]
    assert reply["decision"].tolist() == [good["decision"][0], *[b"invalid"] * 6]
    assert reply["label"].tolist() == [good["label"][0], *[-1] * 6]
    assert np.isfinite([reply["certainty"], reply["reliability"]]).all()
    assert replies[signature, "all bad"]["reason"].tolist() == [b"damaged image"]


def test_pixels_of_another_size_are_never_misread(replies):
    wrong = [reply for (_, size), reply in replies.items() if isinstance(size, tuple)]
    assert [reply["reason"].tolist() for reply in wrong] == [[b"pixels must be 28x28x1"] * 2] * 4


def test_no_xla_and_each_weight_once(model, export):
    saved = saved_model_pb2.SavedModel.FromString((export / "saved_model.pb").read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        assert not any(each.attr["_XlaMustCompile"].b for each in (function, *function.node_def))
    stored = tf.train.list_variables(str(export / "variables" / "variables"))
    weights = sum(np.prod(weight.shape) for weight in model.graph.networks.weights)
    assert sum(np.prod(shape) for _, shape in stored if shape) == weights


def test_the_certificate_and_the_classes_travel_with_it(model, export):
    extra = export / "assets.extra"
    assert (
        json.loads((extra / "certificate.json").read_bytes())["digest"] == model.certificate.digest
    )
    assert json.loads((extra / "class_names.json").read_bytes()) == model.class_names


def warmup_requests(export):
    for record in tf.data.TFRecordDataset(str(export / "assets.extra/tf_serving_warmup_requests")):
        request = PredictionLog.FromString(record.numpy()).predict_log.request
        signature = request.model_spec.signature_name
        values = tf.make_ndarray(
            request.inputs["pixels" if signature == "pixels" else "image_bytes"]
        )
        yield signature, values if signature == "pixels" else values.tolist()


def test_each_signature_has_a_warm_up_request_that_runs(export, replies):
    assert tuple(signature for signature, _ in warmup_requests(export)) == SIGNATURES
    for signature in SIGNATURES:
        assert replies[signature, "warm-up"]["reason"].tolist() == [b"stranger"] * 2


@pytest.mark.slow
def test_the_shipped_model_keeps_its_promise(clothes):
    shipped = Path(__file__).parents[1] / "saved_models/clothes/1"
    certificate = json.loads((shipped / "assets.extra/certificate.json").read_bytes())
    pngs = [encoded(image) for image in clothes["x_test"]]
    reply, *warmed = cpp_loader.call(
        shipped, [("serving_default", pngs), *warmup_requests(shipped)]
    )
    answered = reply["label"] >= 0
    assert answered.mean() == pytest.approx(certificate["coverage"], abs=0.03)
    assert np.mean((reply["label"] != clothes["y_test"])[answered]) <= certificate["max_error"]
    assert [type(each) for each in warmed] == [dict] * 3
    assert sum(path.stat().st_size for path in shipped.rglob("*")) < 10**7


def around(*layers, as_trunk=False):
    """A graph whose classifier is made of Keras's own layers, as in a run of format 2."""
    body = keras.Sequential([keras.Input((8, 8, 3)), *layers, keras.layers.Flatten()])
    head = keras.Sequential([keras.Input(body.output_shape[1:]), keras.layers.Dense(2)])
    same = keras.Sequential([keras.Input(body.output_shape[1:]), keras.layers.Identity()])
    networks = (
        Networks(Classifier(same, head), trunk=body)
        if as_trunk
        else Networks(Classifier(body, head))
    )
    return DecisionGraph(networks, Policy("margin", -1.0), (8, 8, 3), ["a", "b"])


@pytest.mark.parametrize("as_trunk", [False, True])
def test_a_grouped_convolution_is_served_without_xla(as_trunk, tmp_path):
    graph, images = (
        around(keras.layers.Conv2D(6, 3, groups=3), as_trunk=as_trunk),
        noise(9, 8, 8, 3),
    )
    expected = graph.from_pixels(tf.constant(images), tf.fill([9], ""))
    export = publish(graph, tmp_path, {}, images, expected["label"].numpy())
    (reply,) = cpp_loader.call(export, [("pixels", images)])
    np.testing.assert_allclose(reply["certainty"], expected["certainty"], atol=1e-4)
    assert next_version(tmp_path) == tmp_path / "2"


def test_an_export_that_needs_xla_is_not_published(tmp_path):
    compiled = keras.layers.Lambda(tf.function(lambda x: 2 * x, jit_compile=True))
    with pytest.raises(BadInput, match="needs XLA"):
        publish(around(compiled), tmp_path, {}, noise(1, 8, 8, 3), np.zeros(1))
    assert list(tmp_path.iterdir()) == []


def test_an_export_that_answers_differently_is_not_published(tmp_path):
    graph, images = around(), noise(9, 8, 8, 3)
    labels = graph.from_pixels(tf.constant(images), tf.fill([9], ""))["label"].numpy()
    labels[0] = 1 - labels[0]
    with pytest.raises(RuntimeError, match=r"answers 11\.1% .* was not published"):
        publish(graph, tmp_path, {}, images, labels)
    assert list(tmp_path.iterdir()) == []
