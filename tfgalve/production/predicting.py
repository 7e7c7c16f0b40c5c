"""`predict` with its two additions for production: monitoring, and a sheet for people."""

import logging
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tfgalve.answers import Answers, Stream
from tfgalve.production.monitoring import predict_monitored
from tfgalve.production.review import create_sampler, publish_review
from tfgalve.production.review_draft import ReviewDraft, open_review_draft
from tfgalve.production.review_sample import ReviewSampler
from tfgalve.progress import image_bar
from tfgalve.run.folder import Run

# Limits on the snapshots that are on disk while they wait for a decision.
MAX_PENDING_FILES = 1024
MAX_PENDING_BYTES = 128 * 2**20

log = logging.getLogger(__name__)


def predict_in_production(
    stream: Stream,
    paths: Iterable[Path],
    run_folder: Path,
    review: Path | None,
    sample: float,
    logdir: Path | None,
) -> Iterator[Answers]:
    """The review directory is published, and any alarm raised, after the last batch is consumed."""
    run = Run.open(run_folder)

    def predict_paths(predict: Stream) -> Iterator[Answers]:
        return predict_monitored(predict, paths, run, logdir) if logdir else predict(paths)

    if not review:
        yield from predict_paths(stream)
        return
    with open_review_draft(review) as draft:
        sampler = create_sampler(run, draft, sample)
        yield from predict_paths(partial(_predict_from_snapshots, stream, draft, sampler))
        unanswered_count, sampled_count = publish_review(run, draft, sampler.select_rows())
    log.info(
        "To review: %d images without an answer, and a sample of %d answers. Run: "
        "tfgalve review %s",
        *(unanswered_count, sampled_count, shlex.quote(str(review))),
    )


def _predict_from_snapshots(
    stream: Stream, draft: ReviewDraft, sampler: ReviewSampler, paths: Iterable[Path]
) -> Iterator[Answers]:
    """Read each file once, so that the model and the reviewer see the same bytes."""
    with image_bar("Deciding", 0) as bar:
        for path_by_snapshot in _take_snapshot_batches(draft, paths):
            answers = Answers.joined(stream(list(path_by_snapshot)))
            answers = replace(answers, path=np.array(list(path_by_snapshot.values()), str))
            for answer, snapshot in zip(answers.rows(), path_by_snapshot, strict=True):
                sampler.add_answer(answer, snapshot)
            bar.update(len(answers))
            yield answers


def _take_snapshot_batches(draft: ReviewDraft, paths: Iterable[Path]) -> Iterator[dict[Path, Path]]:
    """Yield batches that map each snapshot to its original path."""
    batch: dict[Path, Path] = {}
    byte_count = 0
    for path in paths:
        snapshot = draft.take_snapshot(path)
        batch[snapshot] = path
        byte_count += snapshot.stat().st_size
        if len(batch) == MAX_PENDING_FILES or byte_count >= MAX_PENDING_BYTES:
            yield batch
            batch, byte_count = {}, 0
    if batch:
        yield batch
