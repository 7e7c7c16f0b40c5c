"""Labelled images."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tfgalve.data.images.store import Store, stored

type Shape = tuple[int, ...]

# What red, green and blue each add to grey.
LUMA = (0.299, 0.587, 0.114)
CHUNK_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Labelled:
    """Some `rows` of a `store` of images, with their int32 class numbers.

    The store holds uint8 `[N, H, W, C]`, or a trunk's feature vectors. Selections share it, so
    it can be larger than memory. `origins` holds each image's path or row number, for messages.
    `groups` has a number that relatives share, and `blocks` one for looser relatives, once they
    have been sought. `columns` has the other cells of each image's row in a sheet.
    """

    store: Store
    rows: np.ndarray
    labels: np.ndarray
    origins: np.ndarray
    groups: np.ndarray | None = None
    blocks: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        groups, blocks = (None if x is None else x[rows] for x in (self.groups, self.blocks))
        columns = {name: values[rows] for name, values in self.columns.items()}
        labels, origins = self.labels[rows], self.origins[rows]
        return type(self)(self.store, self.rows[rows], labels, origins, groups, blocks, columns)

    def __add__(self, other: Self) -> Self:
        """Two selections from one store, with their groups and blocks."""
        names = ("rows", "labels", "origins", "groups", "blocks")
        pairs = ((getattr(self, name), getattr(other, name)) for name in names)
        both: list[Any] = [None if x is None else np.concatenate([x, y]) for x, y in pairs]
        return type(self)(self.store, *both)

    @property
    def group_numbers(self) -> np.ndarray:
        return np.arange(len(self)) if self.groups is None else self.groups

    @property
    def block_numbers(self) -> np.ndarray:
        return self.group_numbers if self.blocks is None else self.blocks

    @property
    def shape(self) -> Shape:
        return self.store.shape[1:]

    @property
    def images(self) -> np.ndarray:
        """A copy in memory, so select first, or use `chunks`."""
        return self.store[self.rows]

    def chunks(self) -> Iterator[np.ndarray]:
        size = max(CHUNK_BYTES // int(np.prod(self.shape)), 1)
        return (self[start : start + size].images for start in range(0, max(len(self), 1), size))

    def holding(self, store: Store) -> Self:
        """The same labels for other images, or for these images' features."""
        return replace(self, store=store, rows=np.arange(len(self)))

    @classmethod
    def joined(cls, parts: Iterable[Labelled]) -> Self:
        """Without their groups, which are numbered within each part."""
        parts = list(parts)
        arrays = ((part.rows, part.labels, part.origins) for part in parts)
        rows, labels, origins = map(np.concatenate, zip(*arrays, strict=True))
        columns = {
            name: np.concatenate(
                [part.columns.get(name, [""] * len(part)) for part in parts if part]
            )
            for name in dict.fromkeys(name for part in parts if part for name in part.columns)
        }
        whole = cls(parts[0].store, rows, labels, origins, columns=columns)
        if all(part.store is whole.store for part in parts):
            return whole
        chunks = (chunk for part in parts for chunk in part.chunks())
        return whole.holding(stored(chunks, len(whole), whole.shape))

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A hash of each image's pixels."""
        return hashes(image.tobytes() for chunk in self.chunks() for image in chunk)


@dataclass(frozen=True)
class LabelMerge:
    """`image_count` images whose `label` is read as a spelling of `class_name`."""

    label: str
    class_name: str
    image_count: int

    def __str__(self) -> str:
        return f"{self.label!r} is read as {self.class_name!r} (images: {self.image_count:,})"


@dataclass(frozen=True)
class Dataset:
    """A source as the user split it: `parts` has some of "train", "val" and "test".

    `bit_depth` is how many bits of its 16-bit images were taken to be in use.
    """

    parts: dict[str, Labelled]
    class_names: list[str]
    unreadable: list[str]
    skipped: dict[str, list[str]] = field(default_factory=dict)
    bit_depth: int = 8
    merged_labels: list[LabelMerge] = field(default_factory=list)


def rows_evenly_by_class(labels: np.ndarray, most: int) -> np.ndarray:
    """The first rows of each class in turn, so that a rare class keeps all of its own."""
    order = np.argsort(labels, kind="stable")
    places = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(places, kind="stable")[:most]])


def hashes(contents: Iterable[bytes]) -> np.ndarray:
    """64 bits each; 0 for empty contents."""
    digests = (hashlib.blake2b(x, digest_size=8).digest() if x else bytes(8) for x in contents)
    return np.frombuffer(b"".join(digests), "<u8")
