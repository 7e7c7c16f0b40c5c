"""review.csv while the app is open, shared with other tabs, other servers and a spreadsheet."""

import hashlib
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from tfgalve.atomic import replacing
from tfgalve.data.sources.review_history import (
    HISTORY,
    Change,
    append_changes,
    read_changes,
    row_key,
)
from tfgalve.data.sources.reviews import SHEET, Review, read_reviews
from tfgalve.data.sources.special_answers import get_special_answers
from tfgalve.production.review_app.sheet_text import SheetText
from tfgalve.production.review_draft import LOCK_FILE

NONE_OF_THESE, CANT_TELL = -1, "?"
# A `shown` cell is one of these words, and the number of the row's last change.
OPEN, FINAL = "step", "final"
EDITED = ("true_class", "shown")

# A class number, one of the two above, or None for a blank.
type Label = int | str | None


def label_of(review: Review) -> Label:
    return CANT_TELL if review.truth is None and review.is_marked else review.truth


def is_final(review: Review) -> bool:
    return review.truth is not None and review.row.cells["shown"].lower().startswith(FINAL)


class OpenSheet:
    """`reviews` has the rows by ids that say nothing of them. Change them inside `editing`.

    `unsaved` is why review.csv lags behind the history, as when Excel has locked it; or "".
    """

    def __init__(self, folder: Path, class_names: list[str]) -> None:
        self.folder, self.path, self.class_names = folder, folder / SHEET, class_names
        self.reviews: dict[str, Review] = {}
        self.unsaved = ""
        special_answers = get_special_answers(class_names)
        self._words: dict[Label, str] = {
            None: "",
            NONE_OF_THESE: special_answers.no_class,
            CANT_TELL: special_answers.undecided,
            **dict(enumerate(class_names)),
        }
        self._locks = threading.Lock(), FileLock(folder / LOCK_FILE)
        self._known: tuple[bytes, int] | None = None
        self._pending: list[Change] = []

    @contextmanager
    def editing(self) -> Iterator[None]:
        """It starts from what is on disk. Once it has ended, the changes are there too."""
        with self._locks[0], self._locks[1]:
            if (found := (self.path.read_bytes(), self._history_size())) != self._known:
                self._load()
                self._known = found
            try:
                yield
                if self._pending:
                    append_changes(self.folder, self._pending)
                    self._pending = []
            finally:
                if self._pending:  # They are in memory alone, so forget them.
                    self._known, self._pending = None, []
            self._known = self._saved(found[0]), self._history_size()

    def show(self, image: str) -> None:
        if not self.reviews[image].was_shown:
            self._change(image, OPEN)

    def label(self, image: str, label: Label) -> None:
        truth = label if isinstance(label, int) else None
        self._change(image, OPEN, true_class=self._words[label])
        self.reviews[image] = replace(self.reviews[image], truth=truth, is_marked=label is not None)

    def make_final(self) -> None:
        for image, review in self.reviews.items():
            if review.truth is not None and not is_final(review):
                self._change(image, FINAL)

    def _change(self, image: str, state: str, **cells: str) -> None:
        review = self.reviews[image]
        self._steps += 1
        before = {column: review.row.cells[column] for column in EDITED}
        after = before | cells | {"shown": f"{state} {self._steps}"}
        self._pending.append(Change(row_key(review.row.cells), before, after))
        self._text.set(row_key(review.row.cells), after)
        row = review.row._replace(cells=review.row.cells | after)
        self.reviews[image] = replace(review, row=row)

    def _load(self) -> None:
        reviews = read_reviews([self.path], self.class_names)
        self._text, self._steps = SheetText(self.path), len(read_changes(self.folder))
        for cells in (each.row.cells for each in reviews if each.was_shown):
            self._text.set(row_key(cells), {column: cells[column] for column in EDITED})
        self.reviews = {_id_of(each): each for each in reviews}

    def _saved(self, found: bytes) -> bytes:
        """What the file holds afterwards. A sheet that was saved meanwhile is not overwritten."""
        self.unsaved = ""
        if (wanted := bytes(self._text)) == found:
            return found
        try:
            with replacing(self.path.resolve()) as draft:
                with draft.open("wb") as file:
                    file.write(wanted)
                    file.flush()
                    os.fsync(file.fileno())
                shutil.copymode(self.path, draft)
                if self.path.read_bytes() != found:
                    raise OSError("another program has just saved it")
        except OSError as error:
            self.unsaved = error.strerror or str(error)
            return found
        return wanted

    def _history_size(self) -> int:
        history = self.folder / HISTORY
        return history.stat().st_size if history.exists() else 0


def _id_of(review: Review) -> str:
    return hashlib.sha256(f"id {review.seal.sheet} {review.seal.place}".encode()).hexdigest()[:16]
