"""Select the column of a table that names the image files."""

import re
import shlex
from pathlib import Path, PurePosixPath

from tfgalve.data.images.listing import SUFFIXES
from tfgalve.data.sources.finding import Finder
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.sheet_columns import PATH_NAMES, find_columns, is_number
from tfgalve.data.sources.sheets import loosely
from tfgalve.data.sources.tables import Table
from tfgalve.errors import BadInput

SAMPLE_SIZE = 50
IMAGE_HEADER = re.compile(r"image|img|file|path|photo|picture|frame", re.IGNORECASE)
# These columns name a second file for each image.
DERIVED_FILE_HEADER = re.compile(r"mask|segmentation|thumb", re.IGNORECASE)


def select_path_column(table: Table, options: DataOptions, finder: Finder) -> int | None:
    """Return the index of the column that names the images, or None if no column does.

    Raises:
        BadInput: if a numeric column matches file names, and another column contradicts it.
    """
    if options.path_column:
        return next(iter(find_columns(table, [options.path_column])), None)
    known_columns = find_columns(table, PATH_NAMES)
    for column in (*known_columns, *range(len(table.header))):
        cells = [*dict.fromkeys(filter(None, table.column(column)))]
        sample = cells[:: 1 + len(cells) // SAMPLE_SIZE]
        # A row number or an age may be some file's name by chance.
        if column not in known_columns and not loosely(table.header[column]).endswith("id"):
            sample = [cell for cell in sample if not is_number(cell)]
        if column not in known_columns and 2 * len(cells) <= len(table.rows):
            continue
        if matches := [cell for cell in sample if finder.names_file(cell, table.path.parent)]:
            is_numeric = all(map(is_number, matches))
            return _verify_numeric_column(table, column, finder) if is_numeric else column
    return None


def _verify_numeric_column(table: Table, column: int, finder: Finder) -> int:
    """Return `column`, or a column of file names that exist. A task number matches by chance."""
    rows = table.rows[:: 1 + len(table.rows) // SAMPLE_SIZE]

    def find_files(index: int) -> list[set[Path]]:
        return [set(finder.candidates(row[index], table.path.parent)) for row in rows]

    header, files = table.header[column], find_files(column)
    conflicts = []
    for other, other_header in enumerate(table.header):
        cells, other_files = [row[other] for row in rows], find_files(other)
        if other == column or DERIVED_FILE_HEADER.search(other_header):
            continue
        has_suffixes = 2 * sum(map(_has_image_suffix, cells)) > len(rows)
        names_files = 2 * len({frozenset(paths) for paths in other_files if paths}) > len(rows)
        if has_suffixes and 2 * sum(map(bool, other_files)) > sum(map(bool, files)):
            return other
        agrees = names_files and all(
            a & b for a, b in zip(files, other_files, strict=True) if a and b
        )
        competes = has_suffixes or (names_files and _may_name_images(other_header, cells, header))
        if competes and not agrees:
            conflicts.append((other_header, next(filter(None, cells)), names_files))
    if conflicts:
        other_header, example, names_files = conflicts[0]
        problem = "names other files" if names_files else "names files that do not exist"
        remedy = (
            f"Add --path-column {shlex.quote(other_header)}"
            if names_files
            else f"Write the files' own names in {other_header!r}"
        )
        raise BadInput(
            f"In {table}, the numbers in the column {header!r} match file names, possibly by "
            f"chance: the column {other_header!r}, with values such as {example!r}, {problem}. "
            f"{remedy}, or add --path-column {shlex.quote(header)} if the files are named after "
            "those numbers."
        )
    return column


def _has_image_suffix(cell: str) -> bool:
    return (
        PurePosixPath(cell.partition("?")[0] if "://" in cell else cell).suffix.lower() in SUFFIXES
    )


def _may_name_images(header: str, cells: list[str], numeric_header: str) -> bool:
    """Of two numeric columns, `image_number` competes with `id`, but `patient_id` does not."""
    if not all(map(is_number, filter(None, cells))):
        return True
    names_images = IMAGE_HEADER.search(header) or loosely(header) in PATH_NAMES
    return bool(names_images) and not IMAGE_HEADER.search(numeric_header)
