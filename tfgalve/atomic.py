"""Write files so that an interruption leaves the old one or the new one, never a part."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tfgalve.errors import BadInput


class WriteError(BadInput, OSError):
    """An output can't be written, for example because the disk is full."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes `path`'s place only once it is whole."""
    draft = path.with_name(f".unfinished-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8", "backslashreplace")  # A file's name can be any bytes.


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with replacing(path) as draft:
        np.savez_compressed(draft, **arrays)


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def refuse_to_overwrite(out: Path) -> None:
    target = out.resolve()  # "missing/../data" does not exist until "missing" has been created.
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise BadInput(f"{out} is not empty, and tfgalve never overwrites. Choose a new folder.")
