"""Prediction, beside the stock baselines.

python benchmarks/prediction.py FASHION_MNIST LENET_RUN DEFAULT_RUN
"""

import os
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"

import tfgalve  # It sets TensorFlow's environment, for the baselines too.

# isort: split
import numpy as np
import stock
import tensorflow as tf
from PIL import Image
from timing import HEADER, in_turns, show

from tfgalve.data.batches import to_inputs
from tfgalve.data.sources.reading import read_dataset
from tfgalve.pipeline.model import Model

ROUNDS = 5
BATCH = 128
SINGLE_IMAGES = 100
PHOTOS = 16


def main(data: str, lenet_run: str, default_run: str) -> None:
    images = read_dataset(data).parts["test"].images
    lenet, default = tfgalve.load(lenet_run), tfgalve.load(default_run)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        exports = [tf.saved_model.load(each.export(folder)) for each in (lenet, default)]
        small, large = map(_signatures, exports)
        print(HEADER)
        against_tfp(small["pixels"], images)
        against_every_stage(default, large["pixels"], images)
        decoding(large, images)
        folder_of_pngs(default, large["pixels"], images, folder / "small")
        photos(default, images, folder / "photos")
        client(default, large["serving_default"], images, folder / "socket")


def against_tfp(exported: stock.Graph, images: np.ndarray) -> None:
    model = stock.tfp_lenet(kl_weight=0)
    ways = {"10 draws": stock.draw_by_draw, "10 draws as one batch": stock.draws_as_a_batch}
    for name, way in ways.items():
        graphs = _traced(partial(way, model)), exported
        show(f"LeNet export, 128 images; `tfp.layers`, {name}", *_batches(graphs, images), "ms")
        # A stream of single images for one, then for the other: [rounds, graphs, images].
        rounds = np.split(images[: SINGLE_IMAGES * (ROUNDS + 1)], ROUNDS + 1)
        latencies = np.array([[_latencies(graph, each) for graph in graphs] for each in rounds])[1:]
        show("the same, one image: median", *np.median(latencies, axis=2).T, "ms")
        show("the same, one image: p99", *np.quantile(latencies, 0.99, axis=(0, 2)), "ms")


def against_every_stage(model: Model, exported: stock.Graph, images: np.ndarray) -> None:
    for name, trunk_once in (("10 draws", False), ("10 draws of the last layer alone", True)):
        graphs = _traced(stock.every_stage(model.run.networks, trunk_once=trunk_once)), exported
        show(f"default export, 128 images; every stage, {name}", *_batches(graphs, images), "ms")


def decoding(signatures: dict[str, stock.Graph], images: np.ndarray) -> None:
    for size, count in ((1, 100), (BATCH, 8)):
        raw = [tf.constant(batch) for batch in np.split(images[: size * count], count)]
        inputs = {"pixels": raw, "serving_default": [tf.io.encode_png(batch) for batch in raw]}
        calls = [_over(signatures[name], batches) for name, batches in inputs.items()]
        show(
            f"`serving_default`, batch of {size}; `pixels`", *in_turns(calls, ROUNDS) / count, "ms"
        )


def folder_of_pngs(model: Model, exported: stock.Graph, images: np.ndarray, folder: Path) -> None:
    folder.mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image[..., 0]).save(folder / f"{number:05}.png")
    batches = [tf.constant(batch) for batch in np.array_split(images, len(images) // BATCH)]
    calls = _over(exported, batches), lambda: model.predict(folder)
    show(f"`predict` on {len(images):,} PNGs; `pixels`", *in_turns(calls, ROUNDS))


def photos(model: Model, images: np.ndarray, folder: Path) -> None:
    """Grain makes the files as large as a camera's, and as slow to decode."""
    folder.mkdir()
    grain = np.random.default_rng(0).normal(0, 5, (3000, 4000, 3)).astype(np.float32)
    for number, image in enumerate(images[:PHOTOS]):
        large = np.asarray(Image.fromarray(image[..., 0]).resize((4000, 3000)))[..., None]
        pixels = (0.8 * large.astype(np.float32) + 25 + grain).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=92)
    paths = list(folder.iterdir())
    calls = (
        lambda: [Image.open(path).resize((28, 28)).convert("L") for path in paths],
        lambda: model.predict(folder),
    )
    title = f"`predict`, a 12-megapixel JPEG of {paths[0].stat().st_size / 1e6:.1f} MB; Pillow"
    show(title, *in_turns(calls, 3) / PHOTOS, "ms")


def client(model: Model, exported: stock.Graph, images: np.ndarray, socket: Path) -> None:
    """The tests' stand-in for the server runs in this process, so its Python is counted too."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from stand_in import StandIn

    server, some = StandIn(model.run.folder / "saved_model", socket), images[:1024]
    local = _over(exported, tf.split(tf.io.encode_png(some), len(some) // 32))
    for name, kind in (("REST", "rest"), ("gRPC", "socket")):
        calls = local, partial(tfgalve.Client(server.urls[kind]).predict, some)
        show(f"the client over {name}, 1,024 images; `serving_default`", *in_turns(calls, 3))
    server.stop()


def _signatures(export: tf.Module) -> dict[str, stock.Graph]:
    """Called without its keyword, a signature spends milliseconds on an error that it drops."""
    signatures = export.signatures
    return {
        "pixels": lambda x: signatures["pixels"](pixels=x),
        "serving_default": lambda x: signatures["serving_default"](image_bytes=x),
    }


def _traced(graph: stock.Graph) -> stock.Graph:
    pixels = tf.TensorSpec((None, 28, 28, 1), tf.uint8)
    return tf.function(lambda x: graph(to_inputs(x)), autograph=False).get_concrete_function(pixels)


def _latencies(graph: stock.Graph, images: np.ndarray) -> list[float]:
    return [timeit.timeit(partial(graph, tf.constant(image[None])), number=1) for image in images]


def _over(graph: stock.Graph, batches: list[tf.Tensor]) -> Callable[[], object]:
    return lambda: [graph(batch) for batch in batches]


def _batches(graphs: tuple[stock.Graph, ...], images: np.ndarray, count: int = 6) -> np.ndarray:
    batches = [tf.constant(batch) for batch in np.split(images[: count * BATCH], count)]
    return in_turns([_over(graph, batches) for graph in graphs], ROUNDS) / count


if __name__ == "__main__":
    main(*sys.argv[1:])
