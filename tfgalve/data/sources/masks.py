"""Segmentation masks, which data sets ship beside their images."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path
from statistics import median_low

import numpy as np

from tfgalve.data.images.files import MOST_CONVERTED_PIXELS
from tfgalve.data.images.listing import Skipped, image_files
from tfgalve.data.images.pillow import read_pixels
from tfgalve.data.images.problems import Unreadable
from tfgalve.data.sources.split_names import words

MASKS = "masks of other images"
MARK = r"masks?|gt|ground[ _-]?truths?|truth|segmentations?|labels?|annotations?"
MARKED = re.compile(
    rf"(?:[ ._-]|(?<=\d))(?:{MARK}|seg)(?:[ ._-]?\d+)?$|^(?:{MARK}|seg)(?:[ ._-]|(?=\d))", re.I
)
# What else tells a mask from its image: 7_m from 7, or 7_mask from 7_image.
TAG = re.compile(r"[._-](?:1st|2nd)?[a-z]+$|^(?:image|img)[ ._-]?", re.I)
LOSSY = (".jpg", ".jpeg")
SAMPLED = 9
# A mask has few values, or is black and white but for smoothed or compressed edges.
MOST_VALUES, EDGE_SHARE, NEAR = 16, 0.02, 32


class Look(IntEnum):
    """How much like a mask an image is: by its pixels, or in the end by its name."""

    PHOTO, TWO_TONE, FLAT, MARKED = range(4)


def images_without_masks(root: Path) -> tuple[list[Path], Skipped]:
    """The images under a folder, and what was passed over."""
    skipped: Skipped = {}
    images = list(image_files(root, skipped))
    folders: dict[Path, list[Path]] = defaultdict(list)
    for path in images:
        folders[path.parent].append(path)
    masks = _beside_their_images(folders) | _in_their_own_folders(folders, root)
    return [path for path in images if path not in masks], skipped | {MASKS: sorted(masks)}


def _beside_their_images(folders: dict[Path, list[Path]]) -> set[Path]:
    """Namesakes differ by a kind of name, such as ".png" or "_gt.bmp". A kind is judged whole."""
    namesakes: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for folder, paths in folders.items():
        for path in paths:
            namesakes[folder, _subject(path)].append(path)
    alike: dict[tuple[str, ...], list[list[Path]]] = defaultdict(list)
    for (_, subject), paths in namesakes.items():
        if len(paths) > 1:
            alike[tuple(path.name.replace(subject, "", 1) for path in paths)].append(paths)
    masks: set[Path] = set()
    for groups in alike.values():
        kinds = list(zip(*groups, strict=True))
        looks = [*map(_look_of_kind, kinds)]
        stems, image_look = Counter(path.stem for path in groups[0]), min(looks)
        for kind, look in zip(kinds, looks, strict=True):
            # Handwriting is black and white too, and 7.png may lie beside 7_blurred.png.
            if look > image_look and (look > Look.TWO_TONE or stems[kind[0].stem] > 1):
                masks.update(kind)
    return masks


def _look_of_kind(paths: Sequence[Path]) -> Look:
    if MARKED.search(paths[0].stem):
        return Look.MARKED
    return Look.PHOTO if paths[0].suffix.lower() in LOSSY else _usual_look(paths)


def _in_their_own_folders(folders: dict[Path, list[Path]], root: Path) -> set[Path]:
    """A class may be called "mask" too, and its files be numbered as another's are."""
    apart = {x for x in folders if any(map(_mentions_masks, x.parts[len(root.parts) :]))}
    subjects = {_subject(x) for folder in folders.keys() - apart for x in folders[folder] if apart}
    masks = set()
    for paths in (folders[folder] for folder in apart):
        if 2 * sum(_subject(x) in subjects for x in paths) > len(paths) and _usual_look(paths):
            masks.update(paths)
    return masks


def _subject(path: Path) -> str:
    return TAG.sub("", MARKED.sub("", path.stem))


def _mentions_masks(folder: str) -> bool:
    return any(re.fullmatch(MARK, word) for word in words(folder))


def _usual_look(paths: Sequence[Path]) -> Look:
    return median_low(map(_look, paths[:: max(len(paths) // SAMPLED, 1)]))


def _look(path: Path) -> Look:
    try:
        pixels = read_pixels(path, MOST_CONVERTED_PIXELS)
    except Unreadable:
        return Look.PHOTO
    counts = np.bincount(pixels[..., :3].max(axis=-1)[:: 1 + len(pixels) // 512].ravel())
    if np.count_nonzero(counts) <= MOST_VALUES:
        return Look.FLAT
    two_tone = len(counts) == 256 and counts[NEAR:-NEAR].sum() <= EDGE_SHARE * counts.sum()
    return Look.TWO_TONE if two_tone else Look.PHOTO
