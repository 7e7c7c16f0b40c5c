"""`max_missed` as users write it, and as class numbers."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from tfgalve.errors import BadInput
from tfgalve.selection.binomial import MissLimit
from tfgalve.text import as_typed

EXAMPLE = "For 2%, write --max-missed cracked=0.02, or max_missed={'cracked': 0.02}."


def checked_limits(max_missed: Any) -> dict[str, float]:
    """With one text for each key, which can be checked only once the classes are known."""
    if not isinstance(max_missed, Mapping):
        raise BadInput(f"max_missed must give a rate for each class. {EXAMPLE}")
    limits = {}
    for classes, rate in max_missed.items():
        names = sorted(map(str, classes)) if isinstance(classes, tuple | frozenset) else [classes]
        key = ",".join(map(str, names))
        if not (isinstance(rate, Real) and 0 < float(rate) < 1):
            raise BadInput(f"The share of {key} missed must lie between 0 and 1. {EXAMPLE}")
        limits[key] = float(rate)
    return limits


def miss_limits(max_missed: Any, class_names: Sequence[str]) -> tuple[MissLimit, ...]:
    """Of two rates for the same classes, the lower holds."""
    limits: dict[tuple[int, ...], float] = {}
    for key, rate in checked_limits(max_missed or {}).items():
        labels = tuple(sorted(set(_labels(key, class_names) or _refuse(key, class_names))))
        if len(labels) == len(class_names):
            raise BadInput(
                f"--max-missed {key} names every class, so that nothing could be missed. Give "
                "--max-missed once for each class, or leave out the harmless ones."
            )
        limits[labels] = min(rate, limits.get(labels, 1))
    return tuple(MissLimit(*each) for each in sorted(limits.items()))


def _labels(key: str, class_names: Sequence[str]) -> list[int]:
    """Empty unless it is all class names. A name may have commas of its own."""
    parts = key.split(",")
    for end in range(len(parts), 0, -1):
        first, rest = ",".join(parts[:end]), ",".join(parts[end:])
        found = [at for at, name in enumerate(class_names) if name == first.strip()]
        # "1,0" lists two classes, and is not the number 1 with a decimal comma.
        found = found or [
            index
            for index, name in enumerate(class_names)
            if as_typed(name) == as_typed(first) and name.count(",") == first.count(",")
        ]
        if len(found) == 1:
            others = _labels(rest, class_names) if rest else []
            return found + others if others or not rest else []
    return []


def _refuse(key: str, class_names: Sequence[str]) -> list[int]:
    raise BadInput(
        f"--max-missed names {key!r}, which is no class, nor several with commas. The classes are "
        f"{list(class_names[:20])}."
    )
