"""Values as text, and text as people type it."""

import re
import unicodedata
from decimal import Decimal

import numpy as np

# What people and their tools write in a cell that they have nothing for.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null")


def percent(share: float) -> str:
    """A budget or level as the user gave it: 0.002 is "0.2%"."""
    return f"{100 * share:.6g}%"


def as_text(array: np.ndarray) -> np.ndarray:
    words = (word.decode() if isinstance(word, bytes) else str(word) for word in array.tolist())
    return np.array(list(words), str)


def as_typed(name: str) -> str:
    """People vary the case and the spaces, and spreadsheets turn 007 into 7, and 7 into 7.0."""
    name = " ".join(unicodedata.normalize("NFC", name).casefold().split())
    if re.fullmatch(r"-?\d(\.\d+)?e[+-]\d\d?", name):  # As numpy.savetxt writes it.
        name = f"{Decimal(name):f}"
    number = re.fullmatch(r"(-?\d{1,99})(?:[.,]0+)?", name)
    return str(int(number[1])) if number else name
