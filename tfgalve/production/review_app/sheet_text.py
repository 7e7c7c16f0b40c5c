"""A review sheet's text, in which cells can be set while all else stays as a person saved it."""

import codecs
import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfgalve.data.sources.encodings import read_text
from tfgalve.data.sources.review_history import row_key
from tfgalve.data.sources.reviews import OPTIONAL, REQUIRED
from tfgalve.data.sources.sheets import loosely
from tfgalve.data.sources.tables import FORMULA, SEPARATORS
from tfgalve.errors import BadInput

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class SheetText:
    """`records` are the rows' own text, so only a changed row is written anew."""

    def __init__(self, path: Path) -> None:
        # Without the byte-order mark, Excel misreads accents.
        self.encoding = "utf-16" if path.read_bytes().startswith(UTF16_MARKS) else "utf-8-sig"
        lines = io.StringIO(read_text(path, None), newline="").readlines()
        self.separator, header = _header_among(lines, path)
        self.records, self.grid, done = [], [], 0
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        for cells in reader:
            self.records.append("".join(lines[done : reader.line_num]))
            self.grid.append(cells)
            done = reader.line_num

        self.places = _places(header)
        if "shown" not in self.places:
            self.places["shown"] = max(map(len, self.grid))  # Past any notes without a heading.
            for at in [at for at, cells in enumerate(self.grid) if cells == header]:
                self._set_at(at, {"shown": "shown"})
        self.rows = defaultdict(list)
        for at in range(len(self.grid)):
            self.rows[row_key({name: self._cell(at, name) for name in ("seal", "path")})].append(at)

    def set(self, key: str, cells: Mapping[str, str]) -> None:
        for at in self.rows[key]:
            self._set_at(at, cells)

    def __bytes__(self) -> bytes:
        return "".join(self.records).encode(self.encoding)

    def _cell(self, at: int, column: str) -> str:
        return dict(enumerate(self.grid[at])).get(self.places.get(column, -1), "")

    def _set_at(self, at: int, cells: Mapping[str, str]) -> None:
        row = self.grid[at]
        for column, text in cells.items():
            row += [""] * (self.places[column] + 1 - len(row))
            row[self.places[column]] = f"'{text}" if FORMULA.match(text) else text
        written, record = io.StringIO(), self.records[at]
        csv.writer(written, delimiter=self.separator).writerow(row)
        ending = record[len(record.rstrip("\r\n")) :]
        self.records[at] = written.getvalue().removesuffix("\r\n") + ending


def _header_among(lines: Sequence[str], path: Path) -> tuple[str, list[str]]:
    for line in lines:
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if _places(cells).keys() >= REQUIRED.keys():
                return separator, cells
    raise BadInput(f"{path} has no header row with the columns {', '.join(REQUIRED)}. Add one.")


def _places(header: list[str]) -> dict[str, int]:
    found = [loosely(cell) for cell in header]
    return {
        column: found.index(name)
        for column, names in {**REQUIRED, **OPTIONAL}.items()
        for name in map(loosely, reversed(names))  # The earliest name wins.
        if name in found
    }
