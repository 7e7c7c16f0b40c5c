"""The review sheet, once people have filled it in."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path, PureWindowsPath

from tfgalve.answers import Decision
from tfgalve.data.sources.review_history import read_changes, replayed
from tfgalve.data.sources.seals import Seal, decode_plain_token, decode_token
from tfgalve.data.sources.sheets import Row, read_sheet
from tfgalve.data.sources.special_answers import (
    NO_CLASS,
    UNDECIDED,
    SpecialAnswers,
    get_special_answers,
    unescape_special_answer,
)
from tfgalve.data.sources.spellings import AMBIGUOUS_NUMBER
from tfgalve.errors import BadInput
from tfgalve.text import as_typed

SHEET = "review.csv"
COPIES = "images"
# The run's path and class names.
ABOUT = "review.json"
# A table with an audit sample has no `suggestion` column.
COLUMNS = ("number", "path", "true_class", "suggestion", "certificate", "seal", "copy", "shown")
REQUIRED = {
    "path": ("path",),
    "true_class": ("true_class", "true_label", "reviewed", "review", "truth"),
}
# Released versions wrote `decision`, and before format 3 `class_name` instead of `seal` and `copy`.
OPTIONAL = {name: (name,) for name in (*COLUMNS, "decision", "class_name") if name not in REQUIRED}
DIGEST_LENGTH = 20
DIGEST_IN_PATH = re.compile(rf"(?:^|[/\\])([0-9a-f]{{{DIGEST_LENGTH}}})(?=\.|$)")
SAFE_SUFFIX = re.compile(r"\.[A-Za-z0-9]{1,10}")


@dataclass(frozen=True)
class Review:
    """`truth` is a class number, -1 for none of the classes, or None until someone has decided.

    `path` is where the image was, and `copy` where the review folder keeps it. `suggestion` is the
    class name that a reviewer may have been shown for this row, or "".
    """

    seal: Seal
    truth: int | None
    is_marked: bool
    path: Path
    copy: str
    certificate: str
    folder: Path
    row: Row
    suggestion: str = ""

    @property
    def was_shown(self) -> bool:
        """By the review app, which says so before the image appears."""
        return bool(self.row.cells["shown"])

    @property
    def image(self) -> str:
        """Equal for copies of one file, in whichever folder."""
        return get_image_digest(self.copy) or str(self.path)

    def file(self) -> Path:
        """A camera may since have written another image to `path`."""
        if not self.copy:
            return self.path
        named = (self.folder / COPIES / PureWindowsPath(self.copy).name, Path(self.copy), self.path)
        for file in chain(named, _find_copies(self.folder, self.copy)):
            if file.is_file() and get_image_digest(copy_name(file)) == self.image:
                return file
        raise BadInput(
            f"{self.row.place} is about an image that is neither at {self.path} nor in "
            f"{self.folder / COPIES}. Put the sheet back into the folder that --review wrote."
        )


def copy_name(file: Path) -> str:
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()[:DIGEST_LENGTH]
    return digest + get_safe_suffix(file)


def get_safe_suffix(file: Path) -> str:
    """Return the extension of `file`, or "" if a spreadsheet or a file system could alter it."""
    return file.suffix if SAFE_SUFFIX.fullmatch(file.suffix) else ""


def get_image_digest(copy: str) -> str:
    """Return the content digest in a `copy` cell or a `copy_name`, or "" if it has none."""
    digests = DIGEST_IN_PATH.findall(copy.lower())
    return digests[-1] if digests else ""


def _find_copies(directory: Path, copy: str) -> Iterator[Path]:
    """Search by digest: released versions kept extensions that a cell loses, such as ".png "."""
    if digest := get_image_digest(copy):
        yield from (directory / COPIES).glob(f"{digest}*")


def read_reviews(sheets: Sequence[Path], class_names: list[str]) -> list[Review]:
    """Oldest first, however the rows were sorted. Copies of one sheet count once."""
    reviews: dict[tuple[str, int], Review] = {}
    for sheet in sheets:
        for review in _read_table(sheet, class_names):
            row, seal = review.row, review.seal
            earlier = reviews.get((seal.sheet, seal.place), review)
            if None not in (earlier.truth, review.truth) and earlier.truth != review.truth:
                raise BadInput(
                    f"{row.place} calls {review.path.name} {row.cells['true_class']!r}, but "
                    f"{earlier.row.place} calls it {earlier.row.cells['true_class']!r}. Settle "
                    "which is right."
                )
            reviews[seal.sheet, seal.place] = max(earlier, review, key=_how_far)
    turns = {sheet: turn for turn, sheet in enumerate(dict.fromkeys(s for s, _ in reviews))}

    def age(key: tuple[str, int]) -> tuple[str, int, int]:
        return key[0] if reviews[key].row.cells["seal"] else "", turns[key[0]], key[1]

    return [reviews[key] for key in sorted(reviews, key=age)]


def _how_far(review: Review) -> tuple[bool, bool, bool]:
    return review.truth is not None, review.is_marked, review.was_shown


def _read_table(table: Path, class_names: list[str]) -> Iterator[Review]:
    if not (rows := read_sheet(table, REQUIRED, OPTIONAL)):
        return
    directory = _find_review_directory(table, rows[0].cells["copy"])
    has_seals = any(row.cells["seal"] or row.cells["copy"] for row in rows)
    # Without seals the history names rows by path, which an unrelated table can repeat.
    if has_seals or table.name == SHEET or not (directory / SHEET).exists():
        rows = replayed(rows, read_changes(directory))
    if has_seals:
        seals = [_read_seal(row, directory, len(class_names)) for row in rows]
    else:
        seals = _seals_before_format_3(rows, class_names)
    special_answers = get_special_answers(_read_class_names(directory) or class_names)
    for row, seal in zip(rows, seals, strict=True):
        cells = row.cells
        if not cells["path"]:
            raise BadInput(f"{row.place} lacks a path. Restore the row.")
        sealed_suggestion = class_names[seal.suggestion] if seal.suggestion >= 0 else ""
        yield Review(
            seal=seal,
            truth=_parse_true_class(row, class_names, special_answers),
            is_marked=bool(cells["true_class"]),
            path=table.parent / cells["path"],
            copy=cells["copy"],
            certificate=cells["certificate"].lower(),
            folder=table.parent,
            row=row,
            suggestion=cells["suggestion"] or sealed_suggestion,
        )


def _find_review_directory(table: Path, copy: str) -> Path:
    """Return the directory of `table`, or its original one if it was saved away from its images."""
    has_metadata = table.name == SHEET and (table.parent / ABOUT).exists()
    has_copy = (table.parent / COPIES / PureWindowsPath(copy).name).exists()
    if has_metadata or has_copy or not Path(copy).is_file():
        return table.parent
    return Path(copy).parent.parent


def _read_class_names(directory: Path) -> list[str]:
    """Return the classes that the reviewer was offered. A later run can have more."""
    try:
        return [str(name) for name in json.loads((directory / ABOUT).read_bytes())["class_names"]]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _parse_true_class(
    row: Row, class_names: list[str], special_answers: SpecialAnswers
) -> int | None:
    """Return `Review.truth`. A class name has priority over the synonyms of a special answer."""
    text = row.cells["true_class"]
    if not text:
        return None
    matches = [] if as_typed(text) in special_answers else _match_classes(text, class_names)
    if len(matches) == 1:
        return matches[0]
    if not matches and (answer := unescape_special_answer(text)) in (*NO_CLASS, *UNDECIDED):
        return -1 if answer in NO_CLASS else None
    raise BadInput(
        f"{row.place} has {text!r} under true_class, which is not one class. Write one of "
        f"{class_names[:20]}, {special_answers.no_class!r} for an image of no class, or "
        f"{special_answers.undecided!r} if you can't tell."
    )


def _match_classes(text: str, class_names: list[str]) -> list[int]:
    """Return the index of the class named exactly `text`, or else of all that are typed like it."""
    if text in class_names:
        return [class_names.index(text)]
    if AMBIGUOUS_NUMBER.fullmatch(text):  # 10,000 need not be the class 10.
        return []
    return [index for index, name in enumerate(class_names) if as_typed(name) == as_typed(text)]


def _read_seal(row: Row, directory: Path, class_count: int) -> Seal:
    token, copy = row.cells["seal"], row.cells["copy"]
    files = chain([PureWindowsPath(copy)], _find_copies(directory, copy))
    plain_seals = (decode_plain_token(token, file.name) for file in files)
    for seal in chain([decode_token(token, get_image_digest(copy))], plain_seals):
        if seal and max(seal.label, seal.suggestion) < class_count:
            return seal
    raise BadInput(
        f"{row.place} has lost the seal or the copy that --review wrote for it, or is "
        "about other classes. Restore the row, and change only true_class."
    )


def _read_plain_label(row: Row, class_names: list[str]) -> int:
    """Return the model's answer in a row without a seal, or -1 if it gave none."""
    decision = row.cells["decision"].lower()
    if decision not in Decision.ALL:
        raise BadInput(
            f"{row.place} has neither a seal nor a decision of {Decision.ALL}. Restore the row."
        )
    if decision not in (Decision.ACCEPT, Decision.RELABEL):
        return -1
    if len(matches := _match_classes(row.cells["class_name"], class_names)) != 1:
        raise BadInput(
            f"{row.place} has {row.cells['class_name']!r} under class_name, which is not one of "
            f"{class_names[:20]}. Restore the row, and change only true_class."
        )
    return matches[0]


def _seals_before_format_3(rows: list[Row], class_names: list[str]) -> list[Seal]:
    """Such a sheet shows its answers, and numbers its rejects first."""
    given = [as_typed(row.cells["number"]) for row in rows]
    are_numbers = all(map(str.isdecimal, given)) and len(set(given)) == len(given)
    numbers = [*map(int, given)] if are_numbers else [*range(len(rows))]
    labels = [_read_plain_label(row, class_names) for row in rows]
    in_sample = [n for n, label in zip(numbers, labels, strict=True) if label >= 0] or [0]
    first, sampled = min(in_sample), (max(in_sample) + 1 - min(in_sample)) * (max(labels) >= 0)
    contents = sorted(zip(numbers, (row.cells["path"] for row in rows), labels, strict=True))
    blank = Seal(hashlib.sha256(ascii(contents).encode()).hexdigest(), sampled, 0, 0)
    return [
        replace(blank, place=number - first if label >= 0 else sampled + number, label=label)
        for number, label in zip(numbers, labels, strict=True)
    ]
