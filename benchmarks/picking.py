"""How many labels `pick` saves over three rounds, against a random order and against other orders.

python benchmarks/picking.py DATA BATCH FEATURES.npz

DATA is a set of photos. A logistic head on their DINOv2 features starts from BATCH random labels,
and gets BATCH more in each round. The features are kept in FEATURES.npz, for the next time.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from frozen_trunk import features_of
from scipy import optimize, special

from tfgalve.pipeline.inspection import plan_fit
from tfgalve.production.badge import badge_order
from tfgalve.stages.settings import Settings

SEEDS, ROUNDS, TEST_SHARE = range(40), 3, 0.3
# The random order's learning curve is measured after so many rounds.
CURVE = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 13])

type Order = Callable[[np.ndarray, np.ndarray, int, np.random.Generator], np.ndarray]


def head(x: np.ndarray, y: np.ndarray, classes: int) -> Callable[[np.ndarray], np.ndarray]:
    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, classes)
        logs = special.log_softmax(x @ weights, axis=1)
        gradient = x.T @ (np.exp(logs) - np.eye(classes)[y]) + weights
        return flat @ flat / 2 - logs[np.arange(len(y)), y].sum(), gradient.ravel()

    start, options = np.zeros(x.shape[1] * classes), {"maxiter": 60}
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    return lambda others: special.softmax(others @ best.reshape(-1, classes), axis=1)


def by_margin(_: np.ndarray, probabilities: np.ndarray, count: int, __: object) -> np.ndarray:
    second, first = np.sort(probabilities)[:, -2:].T
    return np.argsort(first - second)[:count]


def by_distance(x: np.ndarray, _: np.ndarray, count: int, __: object) -> np.ndarray:
    """Greedy k-centre."""
    x = x / np.linalg.norm(x, axis=1, keepdims=True)
    order, likeness = [], np.full(len(x), -1.0)
    for _ in range(count):
        order.append(likeness.argmin())
        likeness = np.maximum(likeness, x @ x[order[-1]])
    return np.array(order)


ORDERS: dict[str, Order] = {"`pick`": badge_order, "margin": by_margin, "k-centre": by_distance}


def scores(probabilities: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The error rate, and the area under the curve of errors against answers."""
    wrong = (probabilities.argmax(1) != labels)[by_margin(None, probabilities, None, None)[::-1]]
    return wrong.mean(), np.mean(wrong.cumsum() / np.arange(1, len(wrong) + 1))


def trial(x: np.ndarray, y: np.ndarray, groups: np.ndarray, batch: int, seed: int) -> np.ndarray:
    """The scores along the random order's curve, and then those that each order ends with."""
    rng, classes = np.random.default_rng(seed), y.max() + 1
    test = rng.random(groups.max() + 1)[groups] < TEST_SHARE
    pool = rng.permutation(np.flatnonzero(~test))
    labelled = [pool[: batch * (1 + rounds)] for rounds in CURVE]
    for order in ORDERS.values():
        known = pool[:batch]
        for _ in range(ROUNDS):
            rest, model = np.setdiff1d(pool, known), head(x[known], y[known], classes)
            known = np.append(known, rest[order(x[rest], model(x[rest]), batch, rng)])
        labelled.append(known)
    return np.array([scores(head(x[at], y[at], classes)(x[test]), y[test]) for at in labelled])


def shares(trials: np.ndarray) -> np.ndarray:
    """`[orders, scores]`: an order's new labels, as a share of those that do as well at random."""
    curve, ends = np.split(trials.mean(0), [len(CURVE)])
    best = np.minimum.accumulate(curve)
    rounds = [np.interp(-ends[:, at], -best[:, at], CURVE) for at in range(2)]
    return ROUNDS / np.maximum(np.transpose(rounds), 1e-9)


def main(data: str, batch: str, cache: str) -> None:
    splits = plan_fit(data, Settings(0.05), None, None, ()).splits
    x = features_of([*map(str, splits.images.origins)], Path(cache))
    y, groups = splits.images.labels, splits.relatives.group
    x = np.c_[8 * (x - x.mean(0)) / x.std(0) / np.sqrt(x.shape[1]), np.ones(len(x))]
    trials = np.array([trial(x, y, groups, int(batch), seed) for seed in SEEDS])
    again = np.random.default_rng(0).choice(trials, (500, len(trials)))
    low, high = np.quantile([*map(shares, again)], [0.05, 0.95], axis=0)
    print(f"No share under {ROUNDS / CURVE[-1]:.2f} can be measured. In brackets, 90% intervals.\n")
    print("| Order | Error | Labels for that error | Labels for that area |")
    print(f"| random | {trials[:, CURVE.tolist().index(ROUNDS), 0].mean():.1%} | 1 | 1 |")
    for at, name in enumerate(ORDERS):
        ranges = zip(shares(trials)[at], low[at], high[at], strict=True)
        cells = " | ".join("{:.2f} ({:.2f} to {:.2f})".format(*each) for each in ranges)
        print(f"| {name} | {trials[:, len(CURVE) + at, 0].mean():.1%} | {cells} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
