"""Select the rows of a review table from a stream of answers whose length is unknown."""

import heapq
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfgalve.production.review_draft import ReviewDraft

# About (sqrt(sample size) + MARGIN)^2 candidates are kept. Fewer than the sample size remain with
# a probability below 1e-9, and the sample is then smaller but still uniform.
MARGIN = 4


class ReviewRow(NamedTuple):
    """One of `Answers.rows()`, and the name in images/ of the bytes that were decided on."""

    answer: dict[str, Any]
    copy_name: str


class Selection(NamedTuple):
    """The audit's `sample` in random order, drawn from `traffic` images, and the `other_rows`."""

    sample: list[ReviewRow]
    other_rows: list[ReviewRow]
    traffic: int


class ReviewSampler:
    """Keeps every image without an answer, and a uniform sample of the answered ones.

    Each answer gets a uniform random key, and the sample is the answers with the smallest keys. An
    image is deleted as soon as its key is too large, so disk use stays near the sample's size.

    Args:
        draft: stores the images.
        sample_fraction: the fraction of the answers to sample, rounded up to a whole number.
        sample_rejects: also sample the valid images without an answer, at the same rate.
    """

    def __init__(self, draft: ReviewDraft, sample_fraction: float, *, sample_rejects: bool) -> None:
        self._draft = draft
        self._sample_fraction = sample_fraction
        self._sample_rejects = sample_rejects
        self._rng = np.random.default_rng()
        self._answer_count = 0
        self._unanswered: list[ReviewRow] = []
        # A heap of (-key, index, row), which has the largest key first.
        self._candidates: list[tuple[float, int, ReviewRow]] = []

    def add_answer(self, answer: dict[str, Any], snapshot: Path) -> None:
        """Keep or delete `snapshot`, the file that `answer` was computed from."""
        if answer["label"] < 0:
            self._unanswered.append(ReviewRow(answer, self._draft.keep_snapshot(snapshot)))
            return
        self._answer_count += 1
        # It only decreases, so the candidates are exactly the answers with a key below it.
        max_key = (math.sqrt(self._sample_size_bound) + MARGIN) ** 2 / self._answer_count
        if (key := self._rng.random()) < max_key:
            row = ReviewRow(answer, self._draft.keep_snapshot(snapshot))
            heapq.heappush(self._candidates, (-key, self._answer_count, row))
        else:
            snapshot.unlink()
        while self._candidates and -self._candidates[0][0] >= max_key:
            self._drop_candidate()

    def select_rows(self) -> Selection:
        """Draw the sample, after the last `add_answer`."""
        while len(self._candidates) > math.ceil(self._sample_fraction * self._answer_count):
            self._drop_candidate()
        sample, traffic = [row for *_, row in self._candidates], self._answer_count
        rate = len(sample) / traffic if traffic else self._sample_fraction
        other_rows: list[ReviewRow] = []
        for row in self._unanswered:
            is_eligible = self._sample_rejects and row.answer["suggestion"] >= 0
            traffic += is_eligible
            (sample if is_eligible and self._rng.random() < rate else other_rows).append(row)
        shuffled = [sample[index] for index in self._rng.permutation(len(sample))]
        return Selection(shuffled, other_rows, traffic)

    @property
    def _sample_size_bound(self) -> float:
        return self._sample_fraction * self._answer_count + 1

    def _drop_candidate(self) -> None:
        *_, row = heapq.heappop(self._candidates)
        self._draft.release_copy(row.copy_name)
