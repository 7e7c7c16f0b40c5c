"""Every change that the review app has made to a sheet.

A spreadsheet that had the sheet open meanwhile saves it without those changes. Since each gave its
row a new `shown` cell, such a row can be told from one that a person has edited since.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tfgalve.data.sources.sheets import Row
from tfgalve.text import as_typed

HISTORY = "history.jsonl"


class Change(NamedTuple):
    """Some cells of the row with this `row_key`."""

    row: str
    before: dict[str, str]
    after: dict[str, str]


def row_key(cells: Mapping[str, str]) -> str:
    """The same however the sheet is sorted or saved. Before format 3 there were no seals."""
    return cells["seal"].strip().lower() or cells["path"].strip().lstrip("'")


def read_changes(folder: Path) -> list[Change]:
    changes = []
    with suppress(FileNotFoundError):
        for line in (folder / HISTORY).read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # Cut short by a kill, and never confirmed.
                changes.append(Change(**json.loads(line)))
    return changes


def append_changes(folder: Path, changes: Iterable[Change]) -> None:
    with (folder / HISTORY).open("a", encoding="ascii") as file:
        # The break comes first, so that it also ends a line that was cut short.
        file.writelines("\n" + json.dumps(change._asdict()) for change in changes)
        file.flush()
        os.fsync(file.fileno())


def replayed(rows: list[Row], changes: Iterable[Change]) -> list[Row]:
    """The rows, each with the changes that it has missed."""
    by_row = defaultdict(list)
    for change in changes:
        by_row[change.row].append(change)

    def brought_up_to_date(cells: dict[str, str]) -> dict[str, str]:
        for change in by_row.get(row_key(cells), ()):
            if all(as_typed(cells[name]) == as_typed(x) for name, x in change.before.items()):
                cells = cells | change.after
        return cells

    return [row._replace(cells=brought_up_to_date(row.cells)) for row in rows]
