"""From any form of DATA to labelled images of one size."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tfgalve.data.images.depth import settle_bit_depth
from tfgalve.data.images.files import as_path, is_path, probe_shape, visible_shape
from tfgalve.data.images.listing import log_skipped
from tfgalve.data.images.loading import load_images
from tfgalve.data.images.pixels import is_long_and_thin
from tfgalve.data.images.problems import Unreadable
from tfgalve.data.labelled import Dataset, Labelled, Shape
from tfgalve.data.sources import archives, tables
from tfgalve.data.sources.arrays import as_array, as_pixels
from tfgalve.data.sources.class_indices import index_labels
from tfgalve.data.sources.finding import Finder
from tfgalve.data.sources.folders import read_folder
from tfgalve.data.sources.formats import read_npz
from tfgalve.data.sources.label_sheet import read_label_sheet
from tfgalve.data.sources.labels import check_classes
from tfgalve.data.sources.masks import images_without_masks
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.source import Source, labelled_source, origin
from tfgalve.data.sources.tf_data import read_tf_dataset, read_tfds
from tfgalve.errors import BadInput
from tfgalve.text import as_text

LARGEST_SIDE = 64
SMALLEST_SIDE = 8
PROBED_IMAGES = 30
FEWEST_STRANGERS = 2
SHOWN_FILES = 20
FORMS = "a folder, a .zip or .tar, a .csv or .xlsx of paths and labels, an .npz, or tfds:NAME"

log = logging.getLogger(__name__)


def open_source(data: Any, options: DataOptions | None = None) -> Source:
    """Find the images and labels of DATA, (images, labels) or a `tf.data.Dataset`."""
    options = options or DataOptions()
    source = data if isinstance(data, Source) else _opened(data, options)
    parts = {name: part for name, part in source.parts.items() if len(part[0])}
    if not parts:
        raise BadInput(f"The data holds no labelled images. Pass {FORMS}.")
    label_spellings = options.label_spellings or source.label_spellings
    source = source._replace(parts=parts, label_spellings=label_spellings).skipping({})
    return source if options.groups is None else _with_groups(source, options.groups)


def _with_groups(source: Source, groups: Any) -> Source:
    ids = np.asarray(groups, object)
    sizes = [len(images) for images, _ in source.parts.values()]
    if ids.shape != (sum(sizes),):
        raise BadInput(
            f"groups needs one id for each of the {sum(sizes):,} labelled images, in their order, "
            f"but has the shape {list(ids.shape)}."
        )
    in_turn = np.split(np.arange(len(ids)), np.cumsum(sizes)[:-1])
    places = source.places or dict(zip(source.parts, in_turn, strict=True))
    texts = np.char.strip(as_text(np.array(["" if x is None else x for x in ids], object)))
    columns = source.columns or {}
    return source._replace(
        columns={s: columns.get(s, {}) | {"groups=": texts[places[s]]} for s in source.parts}
    )


def read_dataset(
    data: Any,
    shape: Shape | None = None,
    class_names: list[str] | None = None,
    bit_depth: int | None = None,
    *,
    allow_new_classes: bool = False,
) -> Dataset:
    """Give `shape`, `class_names` and `bit_depth` to read it for an existing model.

    With `allow_new_classes`, the data's other classes are appended to `class_names`.
    """
    source = open_source(data)
    is_new_model = class_names is None or allow_new_classes
    if not is_new_model:  # For a new model, `inspect` tells the user.
        log_skipped(source.skipped or {})
    class_names, numbers, merges = index_labels(
        source, class_names, allow_new_classes=allow_new_classes
    )
    if is_new_model:
        check_classes(class_names)
    elif merges:
        log.warning("Merged labels: %s.", "; ".join(map(str, merges)))

    sets = {name: images for name, (images, _) in source.parts.items()}
    shape = shape or within(usual_shape(source), LARGEST_SIDE)
    bit_depth = bit_depth or settle_bit_depth(sets.values(), np.concatenate([*numbers.values()]))
    parts, unreadable = _loaded(sets, numbers, source.columns or {}, shape, bit_depth)
    if unreadable:
        shown = "\n  ".join(unreadable[:SHOWN_FILES])
        log.warning("Unreadable files skipped (%d):\n  %s", len(unreadable), shown)
    return Dataset(parts, class_names, unreadable, source.skipped or {}, bit_depth, merges)


def read_stranger_splits(
    data: Any, shape: Shape, bit_depth: int | None = None
) -> dict[str, Labelled]:
    """Images whose labels don't matter, by split: DATA, folders of images, or an array."""
    sets = _stranger_sets(data)
    parts, unreadable = _loaded(
        sets,
        {s: np.zeros(len(x), np.int32) for s, x in sets.items()},
        {},
        shape,
        bit_depth or settle_bit_depth(sets.values()),
    )
    if unreadable:
        log.warning("Unreadable strangers skipped: %d.", len(unreadable))
    return {name: part for name, part in parts.items() if len(part)}


def read_strangers(data: Any, shape: Shape, *, held_out: bool) -> np.ndarray:
    """Of several splits, `held_out` takes the test split, and otherwise leaves it."""
    parts = read_stranger_splits(data, shape)
    chosen = [x for name, x in parts.items() if (name == "test") == held_out] or [*parts.values()]
    if sum(map(len, chosen)) < FEWEST_STRANGERS:
        raise BadInput(f"Too few strangers can be read. Bring at least {FEWEST_STRANGERS}.")
    return Labelled.joined(chosen).images


def _stranger_sets(data: Any) -> dict[str, Any]:
    if isinstance(data, np.ndarray):
        return {"train": data}
    if folder := _as_folder(data, DataOptions()):
        images, skipped = images_without_masks(folder)
        if images:
            log_skipped(skipped)
            finder, sets = Finder(folder, lambda: images), defaultdict(list)
            for path in images:
                sets[finder.split_of(path) or "train"].append(path)
            return sets
        data = folder
    return {name: images for name, (images, _) in open_source(data).parts.items()}


def usual_shape(source: Source) -> Shape:
    """The median height and width of some training images, and 3 channels if any has colour."""
    images, _ = source.parts.get("train") or next(iter(source.parts.values()))
    probed = images[:: max(len(images) // PROBED_IMAGES, 1)]
    shapes, problems = [], []
    for image in probed:
        try:
            shapes.append(probe_shape(as_path(image)) if is_path(image) else _shape_of(image))
        except Unreadable as problem:
            problems.append(f"{image}: {problem}")
    if not shapes:
        raise BadInput(f"None of the images tried could be read, such as {problems[0]}.")
    sides, channels = np.array(shapes)[:, :2], min(max(shape[2] for shape in shapes), 3)
    short, long = np.median(np.sort(sides), axis=0)
    if is_long_and_thin((short, long, channels)):  # The decoder lays such images all one way.
        sides = np.sort(sides)[:, :: -1 if np.mean(sides[:, 0] > sides[:, 1]) > 0.5 else 1]
    height, width = np.median(sides, axis=0)
    return round(height), round(width), channels


def _shape_of(image: Any) -> Shape:
    if isinstance(image, Image.Image):
        return visible_shape(as_array(image))
    return as_pixels(np.zeros((1, *np.shape(image)), np.uint8)).shape[1:]


def within(shape: Shape, largest_side: int) -> Shape:
    """`shape`, scaled down in proportion if it is larger."""
    scale = min(largest_side / max(shape[:2]), 1)
    return (*(max(round(scale * side), SMALLEST_SIDE) for side in shape[:2]), shape[2])


def _loaded(
    sets: dict[str, Any],
    labels: dict[str, np.ndarray],
    columns: dict[str, dict[str, np.ndarray]],
    shape: Shape,
    bit_depth: int,
) -> tuple[dict[str, Labelled], list[str]]:
    """The images that can be read, by split, and what is wrong with each of the others."""
    store, problems = load_images([*sets.values()], shape, bit_depth)
    parts, start = {}, 0
    unreadable: list[str] = []
    for name, images in sets.items():
        rows, start = start + np.arange(len(images)), start + len(images)
        origins = [origin(images, row, name) for row in range(len(images))]
        part = Labelled(
            store,
            rows,
            labels[name],
            np.array(origins, object),
            columns=columns.get(name, {}),
        )
        bad = problems[rows] != ""
        unreadable += map("{}: {}".format, part.origins[bad], problems[rows][bad])
        parts[name] = part[~bad]
    return parts, unreadable


def _opened(data: Any, options: DataOptions) -> Source:
    if folder := _as_folder(data, options):
        return read_folder(folder, options)
    if options.class_depth:
        raise BadInput(
            "--class-depth needs DATA to be a directory or an archive. Remove the option."
        )
    path = Path(data).expanduser() if is_path(data) else None
    if path and path.is_file() and path.suffix.lower() in tables.SUFFIXES:
        return read_label_sheet(path, options)
    if options.path_column or options.label_column:
        raise BadInput(
            "--path-column and --label-column are for sheets, and DATA is none. Check it."
        )
    if isinstance(data, tuple | list) and len(data) == 2 and not is_path(data[1]):
        return labelled_source({"train": (data[0], data[1])})
    if hasattr(data, "element_spec"):
        return read_tf_dataset(data)
    if path is None:
        raise BadInput(
            f"Can't read a {type(data).__name__} as labelled images. "
            f"Pass (images, labels), a tf.data.Dataset, or {FORMS}."
        )
    if str(data).startswith("tfds:"):
        return read_tfds(str(data).removeprefix("tfds:"))
    if path.is_file() and path.suffix.lower() == ".npz":
        return read_npz(path)
    problem = "is not a kind of file that tfgalve reads" if path.exists() else "does not exist"
    raise BadInput(f"{path} {problem}. Pass {FORMS}.")


def _as_folder(data: Any, options: DataOptions) -> Path | None:
    if not is_path(data):
        return None
    path = as_path(data).expanduser()
    if path.is_file() and path.name.lower().endswith(archives.SUFFIXES):
        return archives.unpacked(path, options.encoding)
    return path if path.is_dir() else None
