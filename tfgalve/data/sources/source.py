"""What every reader of DATA gives."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfgalve.data.images.files import is_path
from tfgalve.data.sources.labels import as_labels, is_missing

UNLABELLED = "images without a label"


class Source(NamedTuple):
    """Images and labels by split. Images are one array, or a list of paths or of arrays.

    Labels are as the user wrote them; `index_labels` resolves their spellings.
    """

    parts: dict[str, tuple[Any, Any]]
    class_names: list[str] | None = None
    # By split, a sheet's other columns under their headers, as text.
    columns: dict[str, dict[str, np.ndarray]] | None = None
    # Files and rows that are passed over, by the reason, which reads on from "12 ...".
    skipped: dict[str, list[str]] | None = None
    # By split, each image's place in the data, where that is not one split after another.
    places: dict[str, np.ndarray] | None = None
    # Sets of labels that are distinct classes however similar, as sibling directories are.
    sibling_sets: Sequence[Collection[str]] = ()
    label_spellings: str | None = None

    def skipping(self, more: Mapping[str, Sequence[Any]]) -> Source:
        skipped = dict(self.skipped or {})
        for reason, items in more.items():
            skipped[reason] = [*skipped.get(reason, ()), *map(str, items)]
        return self._replace(skipped={reason: x for reason, x in skipped.items() if x})


class Entry(NamedTuple):
    """One labelled file."""

    path: Any
    label: str
    split: str
    columns: dict[str, str]


def from_entries(entries: list[Entry], sibling_sets: Sequence[Collection[str]]) -> Source:
    splits = np.array([entry.split for entry in entries])
    places = {name: np.flatnonzero(splits == name) for name in dict.fromkeys(splits.tolist())}
    headers = dict.fromkeys(header for entry in entries for header in entry.columns)
    parts, columns = {}, {}
    for name, rows in places.items():
        chosen = [entries[row] for row in rows]
        parts[name] = [x.path for x in chosen], [x.label for x in chosen]
        columns[name] = {h: np.array([x.columns.get(h, "") for x in chosen]) for h in headers}
    return Source(parts, columns=columns, places=places, sibling_sets=sibling_sets)


def labelled_source(
    given: dict[str, tuple[Any, Any]], class_names: list[str] | None = None
) -> Source:
    """From a program's images and labels. Labels in text are read as a sheet's are."""
    parts, unlabelled = {}, []
    for split, (images, labels) in given.items():
        # A pandas Series is indexed by its own row names, and a generator not at all.
        images = images if hasattr(images, "ndim") and images.ndim > 1 else list(images)
        names = as_labels(labels, len(images))
        if names.dtype.kind == "U":
            blank = np.array([x is None for x in np.ravel(np.asarray(labels, object))], bool)
            blank |= np.array([is_missing(x) and x not in (class_names or ()) for x in names], bool)
            unlabelled += [origin(images, row, split) for row in np.flatnonzero(blank).tolist()]
            if blank.any():
                images, names = [images[row] for row in np.flatnonzero(~blank)], names[~blank]
        parts[split] = images, names
    return Source(parts, class_names).skipping({UNLABELLED: unlabelled})


def origin(images: Any, row: int, split: str) -> Any:
    """An image's path, or for pixels a name such as train[7]."""
    return images[row] if is_path(images[0]) else f"{split}[{row}]"
