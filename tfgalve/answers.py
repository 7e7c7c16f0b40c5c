"""What a model says about some images."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from tfgalve.templating import render
from tfgalve.text import as_text

OUTPUTS = {
    "decision": str,
    "reason": str,
    "class_name": str,
    "label": np.int32,
    "suggestion": np.int32,
    "certainty": np.float32,
    "reliability": np.float32,
    "suggestion_name": str,
}
COLUMNS = ("path", *OUTPUTS)
SHOWN_ROWS = 10
SHOWN_PICTURES = 24


class Decision:
    ACCEPT, RELABEL, REJECT, INVALID = ALL = ("accept", "relabel", "reject", "invalid")


class Reason:
    """For a rejection."""

    UNCERTAIN, STRANGER = ALL = ("uncertain", "stranger")


OUTCOMES = (Decision.ACCEPT, Decision.RELABEL, *Reason.ALL, Decision.INVALID)


@dataclass(frozen=True)
class Answers:
    """One array a field, one entry an image. `answers["label"]` is `answers.label`.

    path: the file, or "" for an array.
    decision: "accept", "relabel", "reject" or "invalid".
    reason: "stranger", "uncertain", why the image is invalid, or "".
    class_name, label: the certified answer; "" and -1 without one.
    suggestion, suggestion_name: the best guess, for the person who reviews. It is not certified.
    certainty, reliability: the classifier's and GALVE's, from 0 to 1.
    """

    path: np.ndarray
    decision: np.ndarray
    reason: np.ndarray
    class_name: np.ndarray
    label: np.ndarray
    suggestion: np.ndarray
    certainty: np.ndarray
    reliability: np.ndarray
    suggestion_name: np.ndarray

    @classmethod
    def from_outputs(
        cls, batches: Sequence[Mapping[str, Any]], paths: Sequence[Path | str] | None
    ) -> Self:
        """Join the graph's outputs for some batches."""
        arrays = {}
        for name, kind in OUTPUTS.items():
            joined = np.concatenate(
                [np.empty(0, object), *(np.asarray(b[name], object) for b in batches)]
            )
            arrays[name] = as_text(joined) if kind is str else joined.astype(kind)
        return cls(np.array(paths, str) if paths else np.full(len(arrays["label"]), ""), **arrays)

    @classmethod
    def joined(cls, batches: Iterable[Answers]) -> Self:
        parts: list[Answers] = [cls.from_outputs([], None), *batches]
        return cls(*(np.concatenate([part[name] for part in parts]) for name in COLUMNS))

    def __getitem__(self, field: str) -> np.ndarray:
        return vars(self)[field]

    def __len__(self) -> int:
        return len(self.label)

    @property
    def outcome(self) -> np.ndarray:
        """One of `OUTCOMES`: the decision, or for a rejection its reason."""
        return np.where(self.decision == Decision.REJECT, self.reason, self.decision)

    def rows(self) -> list[dict[str, Any]]:
        columns = [self[name].tolist() for name in COLUMNS]
        return [dict(zip(COLUMNS, row, strict=True)) for row in zip(*columns, strict=True)]

    def _repr_html_(self) -> str:
        counts = {name: np.count_nonzero(self.outcome == name) for name in OUTCOMES}
        return render("answers", counts=counts, images=len(self), rows=self.rows()[:SHOWN_ROWS])


# A model's `stream`, or a client's.
type Stream = Callable[[Any], Iterator[Answers]]


@dataclass(frozen=True)
class Explanations(Answers):
    """The answers, and what each stage made of every image, whatever its decision.

    pixels: the image as the model saw it.
    first_label, first_certainty: the classifier's, on that.
    transformed_bytes: a PNG of GWIN's x'; empty where GWIN works on features, or was left out.
    second_label, second_certainty: the classifier's, on x'.
    heat_map_bytes: a PNG of `pixels`, tinted where the evidence for the suggestion lies.
    nearest, nearest_label: `[N, 3]`, the training images most like it, by file or row, and their
        labels. There are none from a run before format 3.
    class_names: one a class, for reading the labels.
    """

    pixels: np.ndarray
    first_label: np.ndarray
    first_certainty: np.ndarray
    transformed_bytes: np.ndarray
    second_label: np.ndarray
    second_certainty: np.ndarray
    heat_map_bytes: np.ndarray
    nearest: np.ndarray
    nearest_label: np.ndarray
    class_names: list[str]

    def _repr_html_(self) -> str:
        """Those whose label GWIN changed come first."""
        changed = (self.decision == Decision.RELABEL) & (self.first_label != self.label)
        rows = np.argsort(~changed, kind="stable")[:SHOWN_PICTURES]
        return render("explanations", explained=self, rows=rows)
