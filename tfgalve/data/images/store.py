"""Where images are kept: in memory, or if they are many in a temporary file."""

import tempfile
from collections.abc import Iterable

import numpy as np

LARGEST_IN_MEMORY = 2**29


class OnDisk:
    """uint8 `[N, ...]` in a file that has no name, and so goes with the process.

    It is not mapped: a full disk would then be a crash, and each page read would stay in memory.
    """

    def __init__(self, chunks: Iterable[np.ndarray], shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as this object.
        self.file.writelines(chunk.tobytes() for chunk in chunks)
        self.file.flush()

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        images = np.empty((len(rows), *self.shape[1:]), np.uint8)
        for row, image in zip(rows.tolist(), images, strict=True):
            self.file.seek(row * image.size)
            self.file.readinto(image.data)
        return images


type Store = np.ndarray | OnDisk


def stored(chunks: Iterable[np.ndarray], count: int, shape: tuple[int, ...]) -> Store:
    if count * np.prod(shape) > LARGEST_IN_MEMORY:
        return OnDisk(chunks, (count, *shape))
    return np.concatenate([np.empty((0, *shape), np.uint8), *chunks])
