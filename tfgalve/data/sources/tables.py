"""The rows under a header, from CSV or a workbook, as spreadsheets save them."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tfgalve.data.sources.encodings import read_text
from tfgalve.errors import BadInput

WORKBOOKS = (".xlsx", ".xlsm")
SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOKS)
SEPARATORS = ",;\t|"
HEADER_WITHIN = 20
# A spreadsheet would run such text as a formula. An apostrophe before it keeps it text.
FORMULA = re.compile(r"'*[=+\-@\t\r]")

# Given the first rows, the header's place among them, or None.
type FindHeader = Callable[[list[list[str]]], int | None]
type Lines = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    """Each of the `rows` is at least as long as the `header`, and has its number in `lines`."""

    path: Path
    worksheet: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def __str__(self) -> str:
        return f"{self.path}, worksheet {self.worksheet}" if self.worksheet else str(self.path)

    def place(self, row: int) -> str:
        return f"{self}, {'row' if self.worksheet else 'line'} {self.lines[row]}"

    def column(self, at: int) -> list[str]:
        return [row[at] for row in self.rows]


def read_tables(path: Path, find_header: FindHeader, encoding: str | None = None) -> list[Table]:
    """The file's table, or one for each worksheet, wherever a header is found."""
    try:
        if path.suffix.lower() in WORKBOOKS:
            grids = _worksheets(path)
        else:
            grids = {"": _csv_lines(path, read_text(path, encoding), find_header)}
    except OSError as error:
        raise BadInput(f"{path} can't be read ({error.strerror}). Check the path.") from error
    tables = []
    for worksheet, lines in grids.items():
        if (at := find_header([cells for _, cells in lines[:HEADER_WITHIN]])) is not None:
            header = lines[at][1]
            body = [(number, cells) for number, cells in lines[at + 1 :] if cells != header]
            rows = [cells + [""] * (len(header) - len(cells)) for _, cells in body]
            tables.append(Table(path, worksheet, header, rows, [number for number, _ in body]))
    return tables


def _filled(rows: Iterable[tuple[int, Iterable[str]]]) -> Iterator[tuple[int, list[str]]]:
    for number, row in rows:
        cells = [cell.strip().lstrip("\ufeff") for cell in row]
        if any(cells):
            yield number, [x[1:] if x.startswith("'") and FORMULA.match(x) else x for x in cells]


def _csv_lines(path: Path, text: str, find_header: FindHeader) -> Lines:
    lines = io.StringIO(text + "\n", newline="").readlines()
    for separator in SEPARATORS:
        # Line by line, so that a stray quotation mark can't hide the header.
        start = ((0, _parsed([x[: csv.field_size_limit()]], separator)) for x in lines)
        if find_header([cells for _, cells in islice(_filled(start), HEADER_WITHIN)]) is not None:
            return list(_filled(_records(path, lines, separator)))
    return []


def _parsed(lines: list[str], separator: str, *, strict: bool = False) -> list[str]:
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict))


def _records(path: Path, lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record with its first line. Left to itself, `csv` lets a quotation swallow the rest."""
    reader, done = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for record in reader:
            if reader.line_num > done + 1 or (record and record[-1].endswith("\n")):
                _, *later = own = lines[done : reader.line_num]
                _parsed(own, separator, strict=True)
                # Closed by chance, as by an inch mark, after lines that are rows themselves.
                if len(later) > 1 and all(x.count(separator) >= len(record) - 1 for x in later):
                    raise csv.Error
            yield done + 1, record
            done = reader.line_num
    except csv.Error as error:
        raise BadInput(
            f"{path}, line {done + 1}, opens a quotation mark that is never closed. "
            "Close it, or delete it."
        ) from error


def _worksheets(path: Path) -> dict[str, Lines]:
    import openpyxl  # Slow to import.

    contents, grids = io.BytesIO(path.read_bytes()), {}
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles that it doesn't know.
            for sheet in openpyxl.load_workbook(contents, read_only=True, data_only=True):
                sheet.reset_dimensions()  # Some programs declare too few rows.
                rows = (("" if x is None else str(x) for x in row) for row in sheet.values)
                grids[sheet.title] = list(_filled(enumerate(rows, 1)))
    except Exception as error:  # openpyxl shares no base class among its errors.
        raise BadInput(f"{path} is not a workbook ({error}). Save it again, or as CSV.") from error
    return grids
