"""What the reviewer can do: look at an image, label it, and finish."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from tfgalve.data.sources.reviews import Review
from tfgalve.errors import BadInput
from tfgalve.production.audit import audit
from tfgalve.production.review_app.order import mixed, rejects_alone
from tfgalve.production.review_app.sheet import CANT_TELL, Label, OpenSheet, is_final, label_of

AHEAD = 3

# From an image: to itself, to a neighbour, or to the next without a label or with "can't tell".
Move = Literal["stay", "back", "forward", "blank", "undecided"]
# All that the page learns. Unless `rejects_only`, none of it depends on what the model said.
type View = dict[str, Any]


class NotInSheet(LookupError):
    """The page is out of date, or asks for something that it was never given."""


class Desk:
    """`earlier` sheets count in the verdict too."""

    def __init__(
        self, sheet: OpenSheet, run: Path, earlier: Sequence[Path] = (), rejects_only: bool = False
    ) -> None:
        self.sheet, self.run, self.earlier, self.rejects_only = sheet, run, earlier, rejects_only
        self._ordered: dict[str, Review] | None = None
        self._order: list[str] = []
        with sheet.editing():
            self.total = len(self.order)
            sampled = any(each.seal.is_sampled for each in sheet.reviews.values())
            table_names = sorted({each.seal.sheet for each in sheet.reviews.values()})
        # Equal after a restart only if a page from before it still means the same by each request.
        identity = (str(sheet.folder.resolve()), table_names, sheet.class_names, rejects_only)
        self.session_id = hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]
        self.has_audit = sampled and not rejects_only

    @property
    def order(self) -> list[str]:
        if self._ordered is not (reviews := self.sheet.reviews):  # The sheet was read anew.
            self._order = (rejects_alone if self.rejects_only else mixed)(reviews)
            self._ordered = reviews
        return self._order

    def review(self, image: str) -> Review:
        if image not in self.order:
            raise NotInSheet(image)
        return self.sheet.reviews[image]

    def show(self, image: str | None, move: Move) -> View:
        with self.sheet.editing():
            view = self._view(image, move)
        return view | {"unsaved": self.sheet.unsaved}

    def label(self, image: str, label: Label, was: Label, move: Move) -> View:
        """`was` is the label that the page showed. Nobody replaces one that they have not seen."""
        with self.sheet.editing():
            review, refused = self.review(image), ""
            if label_of(review) != label:  # Else the page is repeating itself, after a break.
                refused = "final" if is_final(review) else "changed" * (label_of(review) != was)
                if not refused:
                    self.sheet.label(image, label)
            view = self._view(image, "stay" if refused else move)
        return view | {"unsaved": self.sheet.unsaved, "refused": refused}

    def finish(self) -> dict[str, Any]:
        """The audit. It tells where the model disagrees, so the labels so far become final."""
        if not self.has_audit:
            raise BadInput("None of these images can check the certificate.")
        with self.sheet.editing():
            result = audit(self.run, [*self.earlier, self.sheet.path])
            self.sheet.make_final()
        return result

    def _view(self, start: str | None, move: Move) -> View:
        order = self.order
        labels = [label_of(self.sheet.reviews[image]) for image in order]
        if start is not None:
            self.review(start)
        coming = _places(labels, None if start is None else order.index(start), move)
        view: View = {"image": None, "ahead": [], "total": len(order)}
        if (place := next(coming, None)) is not None:
            self.sheet.show(order[place])
            later = _places(labels, place, "undecided" if move == "undecided" else "blank")
            ahead = [order[each] for each in islice(later, AHEAD)]
            view |= {"image": self._about(order[place], place), "ahead": ahead}
        return view | {"blank": labels.count(None), "undecided": labels.count(CANT_TELL)}

    def _about(self, image: str, place: int) -> dict[str, Any]:
        review = self.sheet.reviews[image]
        about = {
            "id": image,
            "number": place + 1,
            "name": PureWindowsPath(review.path).name,
            "label": label_of(review),
            "final": is_final(review),
        }
        return about | ({"suggestion": review.suggestion} if self.rejects_only else {})


def _places(labels: list[Label], start: int | None, move: Move) -> Iterator[int]:
    """Where this move leads. There is no way past an image without a label."""
    count = len(labels)
    after = 0 if start is None else start + 1
    if move == "back":
        return iter(range(max((count if start is None else start) - 1, 0), count))
    if move == "undecided":
        return (place for place in range(after, count) if labels[place] == CANT_TELL)
    if start is not None and (move == "stay" or (move == "forward" and labels[start] is None)):
        return iter([start])
    if move == "forward" and after < count:
        return iter([after])
    around = (place % count for place in range(after, after + count))
    return (place for place in around if labels[place] is None)
