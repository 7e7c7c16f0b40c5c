"""Of unlabelled images, those to label next."""

import hashlib
import logging
import os
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgalve.data.images.loading import Loaded, stream_images
from tfgalve.decision.batched import SMALL_BATCH, Batched
from tfgalve.decision.networks import Networks
from tfgalve.defaults import SEED
from tfgalve.errors import BadInput
from tfgalve.pipeline.model import Model
from tfgalve.production import USUAL_COUNT
from tfgalve.production.badge import badge_order
from tfgalve.production.review import publish_review_for_training
from tfgalve.production.review_draft import ReviewDraft, open_review_draft

log = logging.getLogger(__name__)


class Picked(NamedTuple):
    """Best first: each image's row among those given, and its file, or "" for an array."""

    rows: np.ndarray
    paths: list[str]


def pick(
    model: Model,
    images: Any,
    count: int = USUAL_COUNT,
    *,
    out: str | os.PathLike | None = None,
    seed: int = SEED,
) -> Picked:
    """Choose the images whose labels would teach this model most.

    They are no random sample, so their labels are only to be trained on.

    Args:
        images: whatever `model.predict` takes.
        count: the most to pick. Copies and unreadable files are left out.
        out: a new review folder to write, for `tfgalve review` and then `fit --reviewed`.
    """
    if count < 1 or seed < 0:
        raise BadInput(f"count must be at least 1 and seed at least 0, not {count} and {seed}.")
    with open_review_draft(Path(out).expanduser()) if out else nullcontext() as draft:
        picked, digests = _select_images(model, images, count, seed, needs_files=bool(draft))
        return _write_picked_images(model, draft, picked, digests) if draft else picked


def _select_images(
    model: Model, images: Any, count: int, seed: int, *, needs_files: bool
) -> tuple[Picked, list[bytes]]:
    """Return the picked images, and a digest of the pixels that each was picked for."""
    look = Batched(partial(_look, model.graph.networks), size=SMALL_BATCH)
    looks, valid = [], []
    paths: list[str] = []
    digests: list[bytes] = []
    for batch in stream_images(images, model.run.shape, model.run.bit_depth):
        if needs_files and not all(batch.paths):
            raise BadInput("A review folder needs files. For arrays, leave out `out`.")
        looks.append(look(batch.pixels))
        valid += [problem == "" for problem in batch.problems]
        paths += map(str, batch.paths)
        digests += _hash_pixels(batch)
    if not any(valid):
        raise BadInput("None of the images can be read. `tfgalve predict` gives each one's reason.")
    if unreadable := valid.count(False):
        log.warning(
            "Passed over %d unreadable files, such as %s.", unreadable, paths[valid.index(False)]
        )

    rows = np.flatnonzero(valid)
    features, probabilities = (np.concatenate(part)[rows] for part in zip(*looks, strict=True))
    rows = rows[badge_order(features, probabilities, count, np.random.default_rng(seed))]
    return Picked(rows, [paths[row] for row in rows]), [digests[row] for row in rows]


def _write_picked_images(
    model: Model, draft: ReviewDraft, picked: Picked, digests: list[bytes]
) -> Picked:
    """Publish `draft`, and return `picked` without the files that no longer match `digests`.

    The selection needs the whole pool, which is too large to copy. So only the picked files are
    copied, and the copies are verified and then decided on.
    """
    snapshots = [draft.take_snapshot(Path(path)) for path in picked.paths]
    batches = stream_images(snapshots, model.run.shape, model.run.bit_depth)
    snapshot_digests = [digest for batch in batches for digest in _hash_pixels(batch)]
    unchanged = [index for index, digest in enumerate(digests) if digest == snapshot_digests[index]]
    if not unchanged:
        raise BadInput(
            "Every picked file changed while the images were being read. Pick from a directory "
            "that no other program writes to."
        )
    if changed_count := len(digests) - len(unchanged):
        log.warning("Skipped %d picked files that changed after they were read.", changed_count)
    paths = [picked.paths[index] for index in unchanged]
    snapshots = [snapshots[index] for index in unchanged]
    answers = replace(model.predict(snapshots), path=np.array(paths, str))
    publish_review_for_training(model.run, draft, answers, snapshots)
    return Picked(picked.rows[unchanged], paths)


def _hash_pixels(batch: Loaded) -> list[bytes]:
    """Return one digest an image. An invalid image differs from every valid one."""
    return [
        hashlib.sha256(pixels.tobytes() + problem.encode()).digest()
        for pixels, problem in zip(batch.pixels, batch.problems, strict=True)
    ]


def _look(networks: Networks, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """What the classifier's head takes, and what it gives."""
    inputs = networks.embed(pixels)
    probabilities = tf.exp(networks.classifier.log_probabilities(inputs))
    return networks.describe(inputs), tf.reduce_mean(probabilities, axis=0)
