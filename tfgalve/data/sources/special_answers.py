"""The reviewer's two answers that are not classes: "no class" and "can't tell"."""

from collections.abc import Sequence
from typing import NamedTuple

from tfgalve.text import as_typed

NO_CLASS = ("none", "stranger", "none of these")
# Equivalent to a blank cell, except that the reviewer has seen the image.
UNDECIDED = ("?", "??", "unsure", "unclear", "unknown", "skip", "can't tell")


class SpecialAnswers(NamedTuple):
    """The `true_class` text of each special answer."""

    no_class: str
    undecided: str


def get_special_answers(class_names: Sequence[str]) -> SpecialAnswers:
    """Return the spellings that the app writes and review.html asks for. Neither is a class."""
    return SpecialAnswers(
        escape_special_answer(NO_CLASS[0], class_names),
        escape_special_answer(UNDECIDED[0], class_names),
    )


def escape_special_answer(text: str, class_names: Sequence[str]) -> str:
    """Wrap `text` in square brackets until it differs from every name in `class_names`."""
    normalized_names = {as_typed(name) for name in class_names}
    while as_typed(text) in normalized_names:
        text = f"[{text}]"
    return text


def unescape_special_answer(text: str) -> str:
    """Normalize `text` for a lookup in `NO_CLASS` and `UNDECIDED`."""
    return as_typed(text.strip("[]"))
