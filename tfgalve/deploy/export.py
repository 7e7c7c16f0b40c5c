"""Write the decision graph as a SavedModel, and publish it as the next version."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tfgalve.classifiers import Classifier
from tfgalve.classifiers.graphs import needs_xla
from tfgalve.classifiers.precision import full_precision
from tfgalve.classifiers.traced import traced
from tfgalve.data.images.decoding import decode
from tfgalve.decision.batched import SMALL_BATCH
from tfgalve.decision.graph import DecisionGraph
from tfgalve.decision.networks import Tensors
from tfgalve.deploy.warmup import write_warmup
from tfgalve.errors import BadInput

# Rounding differs between processors, and can move an image that sits on a threshold.
MOST_DISAGREEMENT = 0.005


def publish(
    graph: DecisionGraph,
    base: Path,
    assets: Mapping[str, str],
    pixels: np.ndarray,
    labels: np.ndarray,
) -> Path:
    """Write `base/<next version>`, once the saved model has given `labels` for `pixels`.

    The server loads any folder with a number for a name, finished or not, so the version gets
    its name last.
    """
    base.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=base) as scratch:
        draft = Path(scratch) / "model"
        _write_export(_ungrouped(graph), draft, assets)
        _refuse_xla(draft)
        _verify(draft, pixels, labels)
        return draft.rename(next_version(base))


def next_version(base: Path) -> Path:
    """The folder that the next version would get. `base` need not exist yet."""
    versions = [int(path.name) for path in base.glob("*") if path.name.isdecimal()]
    return base / str(max(versions, default=0) + 1)


def _write_export(graph: DecisionGraph, directory: Path, assets: Mapping[str, str]) -> None:
    """Raise `OSError` for a failed write, which TensorFlow reports with its own error types."""
    try:
        _save(graph, directory)
        (directory / "assets.extra").mkdir()
        for name, text in assets.items():
            (directory / "assets.extra" / name).write_text(text, encoding="utf-8")
        write_warmup(directory / "assets.extra", graph.shape)
    except tf.errors.OpError as error:
        # The message ends with the path and the system's description: "PATH; No space left ...".
        match = re.search(r"; ([^;\n\[]+)", error.message)
        raise OSError(match[1].strip() if match else error.message) from error


def _ungrouped(graph: DecisionGraph) -> DecisionGraph:
    """Runs of formats 1 and 2 hold Keras's own layers, whose grouped convolutions need XLA."""

    def is_grouped(model: keras.Model) -> bool:
        return any(getattr(layer, "groups", 1) > 1 for layer in model._flatten_layers())

    networks = graph.networks
    if networks.trunk and is_grouped(networks.trunk):
        networks = replace(networks, trunk=traced(networks.trunk, graph.shape))
    elif is_grouped(networks.classifier.trunk):
        body = traced(networks.classifier.trunk, graph.shape)
        networks = replace(networks, classifier=Classifier(body, networks.classifier.head))
    return replace(graph, networks=networks)


def _save(graph: DecisionGraph, folder: Path) -> None:
    encoded = tf.TensorSpec([None], tf.string, "image_bytes")
    raw = tf.TensorSpec([None, *graph.shape], tf.uint8, "pixels")
    # Traced once, and called by two signatures.
    problems = tf.TensorSpec([None], tf.string)
    decide = tf.function(graph.from_pixels, [raw, problems], autograph=False)

    def serving_default(image_bytes: tf.Tensor) -> Tensors:
        return decide(*decode(image_bytes, graph.shape, graph.bit_depth))

    def from_pixels(pixels: tf.Tensor) -> Tensors:
        return decide(*graph.check(pixels))

    def explain(image_bytes: tf.Tensor) -> Tensors:
        return graph.explain(*decode(image_bytes, graph.shape, graph.bit_depth))

    # The server finds only the variables tracked here, and Keras's exporter stores each twice.
    module = tf.Module()
    module.weights = [weight.value for weight in graph.networks.weights]
    signatures = {
        "serving_default": tf.function(serving_default, [encoded], autograph=False),
        "pixels": tf.function(from_pixels, [raw], autograph=False),
        "explain": tf.function(explain, [encoded], autograph=False),
    }
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(folder), signatures, options)


def _refuse_xla(folder: Path) -> None:
    (saved,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    if needs_xla(saved.graph_def):
        raise BadInput(
            "The export needs XLA, which the model server has off, and was not published. "
            "Fit again: a new run holds its classifier in stock ops."
        )


def _verify(folder: Path, pixels: np.ndarray, labels: np.ndarray) -> None:
    model = tf.saved_model.load(str(folder))
    serve = model.signatures["serving_default"]
    batches = np.array_split(pixels, 1 + len(pixels) // SMALL_BATCH)
    with full_precision():
        replies = [serve(image_bytes=tf.io.encode_png(batch)) for batch in batches]
    answers = np.concatenate([reply["label"] for reply in replies])
    if (differing := np.mean(answers != labels)) > MOST_DISAGREEMENT:
        raise RuntimeError(
            f"The export answers {differing:.1%} of the run's sample images differently from the "
            "certified model, and was not published. Export with the versions in run.json."
        )
