"""Which output of the user's model stands for which class."""

import csv
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, special
from scipy.sparse import csgraph, csr_array

from tfgalve.errors import BadInput
from tfgalve.text import as_text, as_typed

# The chance, over all the changes that could have been tried, of changing an order that is right.
FALSE_ALARM = 1e-3


def listed_classes(given: Any) -> list[str]:
    """From a list of names, from "A,B,C", or from a file with a name on each line."""
    if not isinstance(given, str | os.PathLike):
        return as_text(np.asarray(list(given))).tolist()
    if isinstance(given, str) and "," in given:
        return next(csv.reader([given], skipinitialspace=True))
    try:
        text = Path(given).expanduser().read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise BadInput(
            f"Can't read the class order from {given}: {error}. Give a UTF-8 file with a class on "
            "each line, or the classes with commas between them."
        ) from error
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    # Teachable Machine, among others, puts the output's number before each name.
    numbered = [re.fullmatch(rf"{n}[\s:,]+(.+)", line) for n, line in enumerate(lines)]
    return [match[1] for match in numbered if match] if all(numbered) else lines


def order_from(listed: list[str], class_names: list[str]) -> np.ndarray | None:
    """For each class, its place in the list; None unless that names each class once."""
    typed = [as_typed(name) for name in listed]

    def places(name: str) -> list[int]:
        if name in listed:
            return [listed.index(name)]
        return [n for n, each in enumerate(typed) if _stands_for(each, as_typed(name))]

    order = [found[0] for found in map(places, class_names) if len(found) == 1]
    whole = len(listed) == len(class_names) and sorted(order) == list(range(len(listed)))
    return np.array(order) if whole else None


def _stands_for(listed: str, name: str) -> bool:
    """Teachable Machine cuts long names short, with three dots."""
    return name.startswith(listed[:-3]) if listed.endswith("...") else name == listed


def believed_order(labels: np.ndarray, answers: np.ndarray, order: np.ndarray) -> np.ndarray:
    """`order`, except where the model's answers overwhelmingly say otherwise.

    The best match of outputs to classes always gains on the images that it was fitted to, and
    with many classes it gains much. So each cycle of classes that it would exchange must pass a
    sign test, corrected for the number of such cycles, and suit every class in it.
    """
    classes = len(order)
    counts = np.zeros((classes, classes), int)
    np.add.at(counts, (labels, answers), 1)
    counts = counts[:, order]
    # Ties, as for a class that the images lack, go to the order as it stands.
    rows, best = optimize.linear_sum_assignment(counts + 0.5 * np.eye(classes), maximize=True)
    gains, losses = counts[rows, best], counts[rows, rows]
    _, cycle_of = csgraph.connected_components(csr_array((np.ones(classes), (rows, best))))
    proven = np.zeros(classes, bool)
    for cycle in (cycle_of == number for number in np.unique(cycle_of[best != rows])):
        suits_all = (gains >= losses)[cycle].all()
        proven[cycle] = suits_all and _overwhelming(gains[cycle], losses[cycle], classes)
    # Once most of the order is refuted, the rest of it is no better than the best match.
    return order[best if proven.mean() > 0.5 else np.where(proven, best, rows)]


def _overwhelming(gains: np.ndarray, losses: np.ndarray, classes: int) -> bool:
    trials = gains.sum() + losses.sum()
    wins = np.arange(gains.sum(), trials + 1)
    # In logarithms, since neither the chance nor the number of cycles fits a float.
    ways = -np.log(trials + 1) - special.betaln(wins + 1, trials - wins + 1)
    chance = special.logsumexp(ways) - trials * np.log(2)
    cycles = np.log(classes - np.arange(len(gains))).sum() - np.log(len(gains))
    return bool(chance + cycles < np.log(FALSE_ALARM))
