"""Refuse an output path that would replace an input."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tfgalve.data.images.files import is_path
from tfgalve.data.sources.folders import SPLITS_HEADER
from tfgalve.errors import BadInput


def check_splits_path(path: Path, data: Any, other_inputs: Iterable[Any]) -> None:
    """Raise `BadInput` unless `path` is new, empty, or a splits table that is not an input.

    Any other file could be an image or a table that `data` refers to.
    """
    target = path.resolve()
    if not target.exists():
        return
    inputs = _resolve_paths([data, *other_inputs])
    split_names = _read_split_names(target)
    is_inside_input = any(_contains(directory, target) for directory in inputs)
    if any(map(target.samefile, inputs)):
        cause = "is an input of this command"
    elif (target.parent / "run.json").exists() and target.name == "splits.csv":
        cause = "belongs to a run"
    # Inside DATA, a table with this header is read as labels unless it has a certify row.
    elif split_names is None or (is_inside_input and "certify" not in split_names):
        cause = "exists, and --splits did not write it"
    else:
        return
    raise BadInput(f"{path} {cause}, so it is not replaced. Give --splits a new file name.")


def check_inputs_outside(output_directory: Path, inputs: Iterable[Any]) -> None:
    """Raise `BadInput` if an input is in `output_directory`, whose files a resumed fit rewrites."""
    for path in _resolve_paths(inputs):
        if _contains(output_directory, path):
            raise BadInput(
                f"The input {path} is inside --out {output_directory}, where it could be "
                "overwritten. Give --out a new directory."
            )


def _resolve_paths(values: Iterable[Any]) -> list[Path]:
    """Return the existing paths among `values`, which can also hold arrays and None."""
    paths = (Path(value).expanduser() for value in values if is_path(value))
    return [path.resolve() for path in paths if path.exists()]


def _contains(directory: Path, path: Path) -> bool:
    return directory.is_dir() and any(map(directory.samefile, (path, *path.parents)))


def _read_split_names(path: Path) -> set[str] | None:
    """Return the values of a splits table's `split` column, or None for any other content."""
    if not path.is_file():
        return None
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file)
            if reader.fieldnames in (None, SPLITS_HEADER):
                return {row["split"] for row in reader}
    except (UnicodeDecodeError, csv.Error):
        pass
    return None
