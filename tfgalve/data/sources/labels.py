"""Users' labels, checked and put into one form."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from tfgalve.errors import BadInput
from tfgalve.text import MISSING, as_text, as_typed

MOST_CLASSES = 1000
SPREADSHEET_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
TRAILING_PERIOD = re.compile(r"(?<=[^\W\d_]{3})\.$")


def as_labels(labels: ArrayLike, images: int) -> np.ndarray:
    """One integer or one name an image, also from a column or from one-hot rows."""
    array = np.asarray(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and len(array) == images and np.isin(array, (0, 1)).all():
        if (counts := array.sum(1)).max(initial=0) > 1:
            raise several_labels(f"Row {counts.argmax()}", np.flatnonzero(array[counts.argmax()]))
        array = array.argmax(1) if counts.all() else array
    if array.shape != (images,):
        raise BadInput(
            f"{images:,} images need one label each, but the labels have the shape "
            f"{list(np.shape(labels))}. Pass class numbers, class names or one-hot rows."
        )
    if array.dtype.kind not in "biuf":
        return np.char.strip(as_text(array))
    if not (np.isfinite(array) & (array == np.round(array))).all():
        raise BadInput("Some labels are missing or fractional. Pass class numbers or class names.")
    return array.astype(np.int64)


def several_labels(place: str, labels: Iterable, remedy: str = "") -> BadInput:
    return BadInput(
        f"{place} has several labels for one image: {', '.join(map(str, labels))}. tfgalve gives "
        f"an image one class, and does not read multi-label data. Keep one label an image{remedy}."
    )


def is_missing(label: str) -> bool:
    """`Na` is sodium, and `NA` a missing value."""
    return (label.casefold() in MISSING and label != "Na") or label in SPREADSHEET_ERRORS


def class_key(name: str) -> str:
    """Equal for spellings that may denote one class. In handwriting, a and A are two."""
    name = unicodedata.normalize("NFC", name.strip()).translate(FULL_WIDTH_TO_ASCII)
    name = TRAILING_PERIOD.sub("", name)
    return name if len(name) == 1 and name.isalpha() else as_typed(name)


def name_labels(labels: np.ndarray, class_names: list[str] | None) -> np.ndarray:
    """Each label as a name. A number indexes `class_names`, or without them is its own name."""
    if labels.dtype.kind != "i" or class_names is None:
        return labels.astype(str)
    if labels.size and not 0 <= labels.min() <= labels.max() < len(class_names):
        raise BadInput(
            f"Labels run from {labels.min()} to {labels.max()}, but there are {len(class_names)} "
            f"class names. Number the classes from 0 to {len(class_names) - 1}."
        )
    return np.array(class_names)[labels]


def check_classes(class_names: list[str]) -> None:
    if not 2 <= len(class_names) <= MOST_CLASSES:
        raise BadInput(
            f"A model needs 2 to {MOST_CLASSES:,} classes, but the data has {len(class_names):,}: "
            f"{class_names[:5]}. Check that the labels, or the folders, name classes."
        )
    if len(set(class_names)) < len(class_names):
        raise BadInput(f"Two classes share a name in {class_names[:20]}. Give each its own.")
    if garbled := [name for name in class_names if re.search("[\ud800-\udfff]", name)]:
        raise BadInput(f"The name of the class {garbled[0]!a} is not in UTF-8. Rename its folder.")
