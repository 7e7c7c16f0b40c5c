"""Runs: relatives that follow each other, in the order of their names, of time or of the rows."""

import numpy as np

from tfgalve.data.relatives.chaining import link_without_chaining
from tfgalve.data.relatives.linking import first_with, linked, pairs_of
from tfgalve.data.relatives.neighbours import Neighbours, excess

WINDOW = 5
MOST_ROUNDS = 8
# After the first round, joining goes on while this share of the groups look like one close by.
STILL_RUNNING = 0.2
BLOCKS, BLOCKS_A_CLASS, FEWEST_BLOCKS = 50, 8, 16
# Of the images, the share whose relatives may lie further apart than the blocks allow for.
BEYOND_REACH = 0.05
CUT_WINDOW = 3
# Errors are correlated over up to this many times the distance between similar images. Longer
# blocks would only leave the test fewer of them.
MAX_LENGTH_IN_REACHES = 10


def close_in(
    order: np.ndarray, neighbours: Neighbours, labels: np.ndarray, groups: np.ndarray
) -> tuple[float, np.ndarray]:
    """The `excess` of neighbours that are within a few groups of each other, and those pairs.

    `order` holds each image's place. Only the groups of an image's own class are counted.
    """
    rows = np.lexsort((order, labels))
    keys = labels[rows].astype(np.int64) * (groups.max() + 1) + groups[rows]
    first = first_with(keys)
    places = np.empty(len(rows), int)
    places[rows] = np.cumsum(first == np.arange(len(rows)))[first]
    in_class = np.bincount(labels[rows], first == np.arange(len(rows)))[labels[neighbours.rows]]
    # In a small class a wide window would hold most of the images.
    window = np.clip(in_class // 40, 1, WINDOW)
    hits = np.abs(places[neighbours.rows] - places[neighbours.nearest]) <= window
    chances = np.minimum(2 * window / np.maximum(in_class - 1, 1), 1)
    share = excess(hits, chances)
    # Those that chance put close together are taken to be the least alike.
    pairs = np.stack([neighbours.rows, neighbours.nearest], 1)[hits]
    return share, pairs[: round(share * len(hits))]


def join_runs(
    order: np.ndarray, looks: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Join groups that are close in order and are each other's best match, round after round."""
    joined, links = groups, np.empty((0, 2), int)
    for number in range(MOST_ROUNDS):
        share, pairs = close_in(order, Neighbours.of(looks, labels, joined), labels, joined)
        if not share or (number and share < STILL_RUNNING):
            break
        links = np.concatenate([links, pairs])
        joined = linked(len(groups), pairs_of(groups), links)
    return link_without_chaining(groups, links, looks)


def cut_into_blocks(
    order: np.ndarray, looks: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Long stretches of whole groups, each cut where it parts the fewest similar images."""
    count = len(order)
    neighbours = Neighbours.of(looks, labels, np.arange(count))
    pairs = np.sort([order[neighbours.rows], order[neighbours.nearest]], axis=0)
    reach = _reach(pairs[1] - pairs[0], order, labels)
    usual = min(count / BLOCKS, np.median(np.bincount(labels)[labels]) / BLOCKS_A_CLASS)
    usual = min(usual, MAX_LENGTH_IN_REACHES * max(reach, WINDOW))
    length = int(max(usual, min(2 * reach, count / FEWEST_BLOCKS), 2))
    starts, ends = pairs[:, pairs[1] - pairs[0] <= max(2 * reach, WINDOW)] + 1
    parted = np.cumsum(
        np.bincount(starts, minlength=count + 1) - np.bincount(ends, minlength=count + 1)
    )
    costs = parted[:count] + _continuity(looks[np.argsort(order)])
    cuts = [0]
    while (start := cuts[-1] + length // 2) + length <= count:
        cuts.append(start + costs[start:][:length].argmin())
    return np.searchsorted(cuts, order, "right")[first_with(groups)]


def _reach(distances: np.ndarray, order: np.ndarray, labels: np.ndarray) -> int:
    """How far apart similar images still lie more often than two of a class at random do."""
    shuffled = np.lexsort((np.random.default_rng(0).random(len(order)), labels))
    by_chance = np.abs(np.diff(order[shuffled]))
    within = [
        np.cumsum(np.bincount(x, minlength=len(order))) / len(x) for x in (distances, by_chance)
    ]
    gain = within[0] - within[1]
    return int(np.argmax(gain >= gain.max() - BEYOND_REACH))


def _continuity(looks: np.ndarray) -> np.ndarray:
    """From -1 to 1, how much the few images before each place are like those from it on."""
    padded = np.pad(looks, ((CUT_WINDOW + 1, CUT_WINDOW), (0, 0)))
    sums = np.cumsum(padded, axis=0, dtype=float)
    windows = (sums[CUT_WINDOW:] - sums[:-CUT_WINDOW]) / CUT_WINDOW
    return np.einsum("nd,nd->n", windows[: len(looks)], windows[CUT_WINDOW:][: len(looks)])
