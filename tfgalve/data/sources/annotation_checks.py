"""Refuse directory names as labels where a file beside the images could carry the labels."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tfgalve.data.images.listing import SUFFIXES
from tfgalve.data.sources.class_folders import Layout
from tfgalve.data.sources.labels import MOST_CLASSES, class_key, is_missing
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.sheet_columns import NO_LABELS
from tfgalve.data.sources.sheets import loosely
from tfgalve.data.sources.source import Entry
from tfgalve.data.sources.split_names import is_metadata, is_split
from tfgalve.data.sources.tables import Table
from tfgalve.errors import BadInput

LINE_SUFFIXES = (".csv", ".tsv", ".txt")
STRUCTURED_SUFFIXES = (".json", ".jsonl", ".ndjson", ".manifest", ".xml")
IMAGE_SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, sorted(SUFFIXES)))})\b", re.IGNORECASE)
SEPARATOR = re.compile(r"[,;|\t]")
# A file that names a smaller fraction of the images is not their annotation.
MIN_ANNOTATED_FRACTION = 0.1
MAX_NUMERIC_CLASS_COUNT = 20
MAX_SCANNED_FILE_COUNT = 20
MAX_SCANNED_CHARACTER_COUNT = 2**24

# For each image, its directory's name and its value in one column.
type LabelPairs = list[tuple[str, str]]


def check_table_columns(
    table: Table, entries: list[Entry], layout: Layout, options: DataOptions
) -> None:
    """Raise if a column of `table`, as joined to `entries`, could be labels of other classes."""
    for header in table.header:
        if (
            NO_LABELS.search(header)
            or is_metadata(header)
            or loosely(header) == loosely(options.group or "")
        ):
            continue
        pairs = [(entry.label, entry.columns.get(header, "")) for entry in entries]
        if _could_be_labels(pairs, len(entries)) and not _match_directories(pairs):
            raise BadInput(
                f"The labels may be in {table}, as in its column {header!r}, or be the directory "
                f"names {layout.class_names[:5]}. Choose one of {table.header[:20]} as in "
                f"--label-column {shlex.quote(header)}, or add --class-depth {layout.depth} for "
                "the directories."
            )


def find_annotation_files(files: list[Path], layout: Layout) -> Iterator[Path]:
    """Yield those of `files` that list the images, and could label them with other classes."""
    text_files = [
        path
        for path in files
        if path.suffix.lower() in (*LINE_SUFFIXES, *STRUCTURED_SUFFIXES) and path.is_file()
    ]
    # Detection data has a small file for each image.
    text_files.sort(key=lambda path: -path.stat().st_size)
    for path in text_files[:MAX_SCANNED_FILE_COUNT]:
        text = ""
        with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_SCANNED_CHARACTER_COUNT)
        if len(IMAGE_SUFFIX.findall(text)) < MIN_ANNOTATED_FRACTION * len(layout.entries):
            continue
        if path.suffix.lower() in STRUCTURED_SUFFIXES:
            if not all(f'"{name}"' in text or f">{name}<" in text for name in layout.class_names):
                yield path
            continue
        columns = _split_columns(text, layout.entries)
        candidates = [pairs for pairs in columns if _could_be_labels(pairs, len(layout.entries))]
        if candidates and not any(map(_match_directories, candidates)):
            yield path


def _split_columns(text: str, entries: list[Entry]) -> list[LabelPairs]:
    """Parse lines without a header, such as "a.png 3" or "TRAIN,gs://bucket/a.png,cat"."""
    labels_by_name = defaultdict(set)
    for entry in entries:
        labels_by_name[entry.path.name].add(entry.label)
    columns = defaultdict(list)
    for line in text.splitlines():
        if not (suffix := IMAGE_SUFFIX.search(line)):
            continue
        if SEPARATOR.search(line):
            cells = [cell.strip(' "') for cell in SEPARATOR.split(line)]
        else:  # The path may contain spaces itself.
            cells = [line[: suffix.end()], *line[suffix.end() :].split()]
        path_cell = next(filter(IMAGE_SUFFIX.search, cells))
        *directories, name = re.split(r"[\\/]", path_cell)
        labels = labels_by_name[name].intersection(directories) or labels_by_name[name]
        for index, cell in enumerate(cells):
            if cell != path_cell:
                columns[index].append((min(labels, default=""), cell))
    return list(columns.values())


def _could_be_labels(pairs: LabelPairs, image_count: int) -> bool:
    values = [value for _, value in pairs if not is_missing(value)]
    distinct = set(values)
    are_numbers = all(re.fullmatch(r"[-\d.,:/ ]+", value) for value in distinct)
    max_class_count = MAX_NUMERIC_CLASS_COUNT if are_numbers else MOST_CLASSES
    return (
        len(values) >= MIN_ANNOTATED_FRACTION * image_count
        and 2 <= len(distinct) <= min(max_class_count, len(values) / 2)
        and not all(map(is_split, distinct))
    )


def _match_directories(pairs: LabelPairs) -> bool:
    """Return whether the values correspond one to one to the directories."""
    distinct = {(class_key(name), class_key(value)) for name, value in pairs if name and value}
    return 1 < len(distinct) == len(dict(distinct)) == len({value for _, value in distinct})
