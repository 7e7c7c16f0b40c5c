"""Ids of groups, as people and their spreadsheets write them."""

from collections.abc import Iterable

import numpy as np

from tfgalve.text import MISSING, as_text, as_typed

NO_ID = {*MISSING, "none", "<na>", "unknown", "-", "?", "-1"}


def as_ids(cells: np.ndarray) -> np.ndarray:
    """One spelling of each id, so that 12 and 12.0 are one; "" where there is none."""
    distinct, rows = np.unique(as_text(cells), return_inverse=True)
    return np.array(["" if x in NO_ID else x for x in map(as_typed, distinct.tolist())], str)[rows]


def numbered(ids: Iterable[str]) -> np.ndarray:
    """Equal ids get equal numbers from 0 on. Each "" gets a negative number of its own."""
    numbers: dict[str, int] = {}
    found = (numbers.setdefault(x, len(numbers)) if x else -1 - row for row, x in enumerate(ids))
    return np.fromiter(found, int)
