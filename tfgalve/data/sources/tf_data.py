"""Images from a `tf.data.Dataset`, and from TensorFlow Datasets."""

import os
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from tfgalve.data.sources.source import Source, labelled_source
from tfgalve.data.sources.split_names import split_in
from tfgalve.errors import BadInput

ENDLESS = -1


def read_tfds(name: str) -> Source:
    try:
        with redirect_stdout(sys.stderr):  # It prints its progress, and stdout is for results.
            import tensorflow_datasets as tfds  # Slow to import, and seldom needed.

            splits, info = tfds.load(name, as_supervised=True, with_info=True)
        class_names = info.features[info.supervised_keys[1]].names
    except Exception as error:  # TFDS shares no base class among its errors.
        raise BadInput(
            f"TensorFlow Datasets can't load {name!r} as labelled images: "
            f"{str(error).splitlines()[0]} Check the name and the network."
        ) from error
    parts, unused = {}, []
    for own_name, dataset in splits.items():
        split = split_in(str(own_name))
        # Some data sets withhold a split's labels, and write -1.
        if split and split not in parts and ((part := _pairs(dataset))[1] >= 0).all():
            parts[split] = part
        else:
            unused.append(str(own_name))
    return Source(parts, class_names, skipped={"unlabelled or extra splits": unused})


def read_tf_dataset(dataset: Any) -> Source:
    """A finite `tf.data.Dataset` of (image, label) pairs, batched or not."""
    return labelled_source({"train": _pairs(dataset)}, _class_names(dataset))


def dataset_images(dataset: Any) -> Iterator[Any]:
    """Each image or path, without the labels if there are any."""
    for element in _elements(dataset):
        yield from _images_in(element[0] if isinstance(element, tuple) else element, dataset)


def _class_names(dataset: Any) -> list[str] | None:
    """Keras's, also from behind `prefetch` and the like; not `map`, which may have relabelled."""
    while dataset is not None and not hasattr(dataset, "class_names"):
        dataset = (
            None if hasattr(dataset, "_map_func") else getattr(dataset, "_input_dataset", None)
        )
    return getattr(dataset, "class_names", None)


def _pairs(dataset: Any) -> tuple[Any, np.ndarray]:
    if not isinstance(dataset.element_spec, tuple) or len(dataset.element_spec) != 2:
        raise BadInput("A tf.data.Dataset must yield (image, label) pairs. Map it to pairs.")
    images, labels = [], []
    for image, label in _elements(dataset):
        batch = _images_in(image, dataset)
        images += batch
        labels += [label] if batch[0] is image or not np.ndim(label) else list(label)
    return images, np.array(labels)


def _elements(dataset: Any) -> Iterator[Any]:
    if dataset.cardinality() == ENDLESS or isinstance(dataset.element_spec, dict):
        raise BadInput(
            "A tf.data.Dataset must yield images or (image, label) pairs, and must end. "
            "Map it to those, and leave out .repeat()."
        )
    return dataset.as_numpy_iterator()


def _images_in(element: Any, dataset: Any) -> list[Any]:
    if isinstance(element, bytes) or element.dtype == object:
        return [os.fsdecode(path) for path in np.ravel(np.array(element, object))]
    spec = dataset.element_spec
    declared = (spec[0] if isinstance(spec, tuple) else spec).shape
    # A first axis that is always 3 long holds channels, for `as_pixels` to refuse.
    grey_batch = element.ndim == 3 and element.shape[-1] > 4 and declared.rank and declared[0] != 3
    return list(element) if element.ndim == 4 or grey_batch else [element]
