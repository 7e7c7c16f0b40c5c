"""A run's held-out images stand for all images, and new splits are drawn from them."""

from pathlib import Path

import numpy as np

from tfgalve.run.array_schema import parse_evidence
from tfgalve.selection.policy import Evidence
from tfgalve.selection.search import Options


def population(run: str) -> tuple[Evidence, list[int]]:
    """The tune and certify splits together, and their sizes."""
    own = parse_evidence(np.load(Path(run) / "evidence.npz"), Options())
    parts = own.tune, own.certify
    signals = {name: np.concatenate([x.signals[name] for x in parts]) for name in own.tune.signals}
    labels = np.concatenate([x.labels for x in parts])
    groups = np.concatenate([x.groups for x in parts])
    blocks = None if own.tune.blocks is None else np.concatenate([x.blocks for x in parts])
    return Evidence(signals, labels, groups, blocks), [x.images for x in parts]


def drawn(pool: Evidence, images: int, rng: np.random.Generator) -> Evidence:
    """With replacement, so that they are unrelated."""
    some = pool[rng.integers(pool.images, size=images)]
    return Evidence(some.signals, some.labels, np.arange(images))
