"""All that is known of some images when their relatives are sought."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from tfgalve.data.images.exif import capture_time
from tfgalve.data.images.files import is_path, thumbnail
from tfgalve.data.labelled import Labelled, hashes
from tfgalve.data.relatives.dicom_ids import read_dicom_ids
from tfgalve.data.relatives.sketches import LARGEST_SIDE, sketch_of
from tfgalve.data.relatives.threads import one_blas_thread
from tfgalve.progress import image_bar

PROBED_FOR_TIMES = 50


@dataclass(frozen=True)
class Clues:
    """`parts` numbers the user's splits. Arrays have no `paths`; `times` is NaN without EXIF."""

    sketches: np.ndarray
    fingerprints: np.ndarray
    labels: np.ndarray
    parts: np.ndarray
    paths: Sequence[str] = ()
    times: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    dicom_ids: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, images: Labelled, given: np.ndarray | None = None) -> Self:
        with one_blas_thread():
            sketches = np.concatenate([*map(sketch_of, images.chunks())])
        files = images.origins.tolist() if all(map(is_file, images.origins)) else []
        paths = [str(file).replace(os.sep, "/") for file in files]
        parts = np.zeros(len(images), int) if given is None else np.unique_inverse(given)[1]
        metadata = _times(files), images.columns, read_dicom_ids(files)
        return cls(sketches, images.fingerprints, images.labels, parts, paths, *metadata)

    @classmethod
    def of_files(cls, files: Sequence[Path], labels: np.ndarray, paths: Sequence[Path]) -> Self:
        """Without TensorFlow. `paths` are those that the files first had."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            pictures = [*image_bar("Comparing", len(files), pool.map(_grey_picture, files))]
        side = int(np.median([max(picture.size) for picture in pictures]))
        sketches = np.stack([picture.resize((side, side)) for picture in pictures])
        fingerprints = hashes(sketch.tobytes() for sketch in sketches)
        parts, names = np.zeros(len(files), int), [path.as_posix() for path in paths]
        times, dicom_ids = _times([*files]), read_dicom_ids(files)
        return cls(sketches, fingerprints, labels, parts, names, times, dicom_ids=dicom_ids)

    def __len__(self) -> int:
        return len(self.labels)


def _grey_picture(file: Path) -> Image.Image:
    pixels = thumbnail(file, LARGEST_SIDE)
    return Image.new("L", (8, 8)) if pixels is None else Image.fromarray(pixels).convert("L")


def is_file(origin: object) -> bool:
    """An array's row is named by text that ends in its number, such as "train[7]"."""
    return is_path(origin) and not (isinstance(origin, str) and origin.endswith("]"))


def _times(files: list[os.PathLike]) -> np.ndarray | None:
    if not any(map(capture_time, files[:: 1 + len(files) // PROBED_FOR_TIMES])):
        return None
    return np.array([*map(capture_time, files)], float)
