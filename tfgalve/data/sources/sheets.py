"""Sheets with known columns: reading them, and writing CSV that a spreadsheet can safely open."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from tfgalve.data.sources.tables import FORMULA, read_tables
from tfgalve.errors import BadInput

type Columns = Mapping[str, Sequence[str]]


class Row(NamedTuple):
    """`place` names the file and the line, for messages. A missing column's cell is ""."""

    place: str
    cells: dict[str, str]
    others: dict[str, str]


def loosely(text: str) -> str:
    """Text without the case, spaces and punctuation in which people's spellings differ."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", text).casefold())


def read_sheet(path: Path, required: Columns, optional: Columns) -> list[Row]:
    """The rows under the header. Each column is found by any of its names, the earliest first."""

    def find_header(rows: list[list[str]]) -> int | None:
        complete = (None not in _places(row, required).values() for row in rows)
        return next((at for at, found in enumerate(complete) if found), None)

    if not (tables := read_tables(path, find_header)):
        wanted = ", ".join(names[0] for names in required.values())
        raise BadInput(f"{path} has no header row with the columns {wanted}. Add one.")
    rows = []
    for table in tables:
        places = _places(table.header, {**required, **optional})
        for row, cells in enumerate(table.rows):
            named = {column: "" if at is None else cells[at] for column, at in places.items()}
            others = {
                x: cells[at] for at, x in enumerate(table.header) if at not in places.values()
            }
            rows.append(Row(table.place(row), named, others))
    return rows


def _places(header: list[str], columns: Columns) -> dict[str, int | None]:
    found = [loosely(cell) for cell in header]
    return {
        column: next((found.index(name) for name in map(loosely, names) if name in found), None)
        for column, names in columns.items()
    }


def write_sheet(file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_written(row.get(name, "")) for name in columns] for row in rows)


def _written(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.6g}"
    formula = isinstance(value, str) and FORMULA.match(value) and not value[1:].isdecimal()
    return f"'{value}" if formula else value
