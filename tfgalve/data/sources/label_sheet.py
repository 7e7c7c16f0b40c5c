"""Sheets that name images and their labels."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tfgalve.answers import Decision
from tfgalve.data.images.listing import HIDDEN_STARTS, SUFFIXES
from tfgalve.data.sources import sheet_columns
from tfgalve.data.sources.finding import Finder, written
from tfgalve.data.sources.labels import class_key, several_labels
from tfgalve.data.sources.masks import images_without_masks
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.path_column import select_path_column
from tfgalve.data.sources.sheets import loosely
from tfgalve.data.sources.source import UNLABELLED, Entry, Source, from_entries
from tfgalve.data.sources.spellings import are_equivalent
from tfgalve.data.sources.split_names import is_split, split_in
from tfgalve.data.sources.tables import Table, read_tables
from tfgalve.errors import BadInput

NO_IMAGE = "rows that name no image"


@dataclass(frozen=True)
class Sheet:
    """A table, and the places of its columns of paths and of labels."""

    table: Table
    paths: int
    labels: list[int]

    @property
    def label_headers(self) -> list[str]:
        return [self.table.header[at] for at in self.labels]

    @property
    def one_hot_classes(self) -> set[str]:
        return set(self.label_headers) if len(self.labels) > 1 else set()

    @property
    def holds_decisions(self) -> bool:
        names = [loosely(name) for name in self.table.header]
        cells = self.table.column(names.index("decision")) if "decision" in names else []
        is_review_table = {"seal", "certificate", "trueclass"} <= set(names)
        return is_review_table or any(cell.lower() in Decision.ALL for cell in cells)

    def entries(self, finder: Finder, usual_split: str | None) -> list[Entry]:
        """One a row. Its path is None, and its label or split "", where the row has none."""
        table, taken = self.table, [self.paths, *self.labels]
        at = sheet_columns.split_column(table, taken)
        splits = [
            ("" if at is None else _split(table, row, at)) or usual_split or ""
            for row in range(len(table.rows))
        ]
        labels = sheet_columns.read_labels(table, self.labels)
        others = {name: x for x, name in enumerate(table.header) if name and x not in (*taken, at)}
        columns = ({name: cells[x] for name, x in others.items()} for cells in table.rows)
        return list(map(Entry, self._files(finder, splits), labels, splits, columns))

    def _files(self, finder: Finder, splits: list[str]) -> Iterator[Path | None]:
        texts, folder = self.table.column(self.paths), self.table.path.parent
        found = [finder.candidates(text, folder) for text in texts]
        # Where folders share names, a file that one split lacks is not to be had from another.
        shared = any(len(paths) > 1 for paths in found)
        for row, (text, paths) in enumerate(zip(texts, found, strict=True)):
            if shared and (split := splits[row] or split_in(self.table.path.stem)):
                own = [x for x in paths if finder.split_of(x) == split]
                paths = own or [x for x in paths if len(paths) > 1 or not finder.split_of(x)]
            if len(paths) > 1:
                raise BadInput(
                    f"{self.table.place(row)} names {text!r}, which may be {paths[0]} or "
                    f"{paths[1]}. Write its folder and extension, set --path-column, or name the "
                    "sheet after its split, such as train.csv."
                )
            yield paths[0] if paths else written(text, folder) if text else None


def read_label_sheet(path: Path, options: DataOptions) -> Source:
    """DATA that is a sheet. Paths are relative to its folder."""
    finder = Finder(path.parent, lambda: images_without_masks(path.parent)[0])
    tables = tables_in(path, finder, options)
    if not tables:
        raise BadInput(
            f"{path} has no header row with the columns path, label. Add one, or name its own "
            "with --path-column and --label-column."
        )
    sheets = [sheet for table in tables if (sheet := as_sheet(table, finder, options, sure=True))]
    if not sheets:
        wanted = (
            f"no column {options.path_column!r}"
            if options.path_column
            else "no column in which files exist"
        )
        raise BadInput(
            f"{tables[0]} has {wanted}, among {tables[0].header[:20]}. Write the paths in full or "
            "relative to the sheet's folder, pass a folder that holds the sheet and the images, "
            "or set --path-column."
        )
    if any(sheet.holds_decisions for sheet in sheets):
        raise BadInput(
            f"{path} holds a model's decisions, so it is no random sample with independent "
            "labels. To train on a filled review sheet, pass it with --reviewed."
        )
    if not any(sheet.labels for sheet in sheets):
        raise no_labels(sheets[0].table, options)
    listed = [
        (x.table, x.entries(finder, split_in(x.table.worksheet) if len(sheets) > 1 else None))
        for x in sheets
        if x.labels
    ]
    entries, skipped = join_sheets(listed)
    if not entries:
        raise BadInput(
            f"No row of {path} has both a label and a file that exists. Check its columns."
        )
    unlabelled = [*skipped.get(UNLABELLED, ()), *_beside({entry.path for entry in entries})]
    source = from_entries(entries, [sheet.one_hot_classes for sheet in sheets])
    return source.skipping(skipped | {UNLABELLED: sorted(set(unlabelled))})


def _beside(files: set[Path]) -> Iterator[Path]:
    """The other images in these files' folders."""
    for folder in filter(os.path.isdir, {file.parent for file in files}):
        for path in set(folder.iterdir()) - files:
            if path.suffix.lower() in SUFFIXES and not path.name.startswith(HIDDEN_STARTS):
                yield path


def tables_in(path: Path, finder: Finder, options: DataOptions) -> list[Table]:
    names_file = partial(finder.names_file, folder=path.parent)
    find = partial(sheet_columns.find_header, options=options, names_file=names_file)
    return read_tables(path, find, options.encoding)


def as_sheet(table: Table, finder: Finder, options: DataOptions, *, sure: bool) -> Sheet | None:
    """None if the table names no image."""
    if (paths := select_path_column(table, options, finder)) is None:
        return None
    return Sheet(table, paths, sheet_columns.label_columns(table, options, paths, sure=sure))


def join_sheets(listed: list[tuple[Table, list[Entry]]]) -> tuple[list[Entry], dict[str, list]]:
    """The labelled rows, and what is passed over. Sheets that repeat each other count once."""
    rows = [(table, row, x) for table, entries in listed for row, x in enumerate(entries)]
    found = set(filter(os.path.isfile, {x.path for _, _, x in rows if x.path}))
    classes = set(map(class_key, {x.label for _, _, x in rows if x.label and x.path in found}))
    with_split = {x.path for _, _, x in rows if x.label and x.split}
    kept, unlabelled, no_image = [], [], []
    first: dict[Path, tuple[str, Table, int]] = {}
    named_by: dict[tuple[Path, str], Table] = {}
    for table, row, entry in rows:
        if entry.path in found and not entry.label:
            unlabelled.append(entry.path)
        elif not entry.path or class_key(entry.label) not in classes:
            # Such as a total. The lost file of a real class is reported as unreadable instead.
            no_image.append(table.place(row))
        else:
            label, other, other_row = first.setdefault(entry.path, (entry.label, table, row))
            if label != entry.label and not are_equivalent([label, entry.label]):
                labels = entry.label, f"{label} (in {other.place(other_row)})"
                raise several_labels(f"{table.place(row)}, {entry.path.name},", labels)
            is_first = named_by.setdefault((entry.path, entry.split), table) is table
            if is_first and (entry.split or entry.path not in with_split):
                kept.append(entry._replace(split=entry.split or "train"))
    return kept, {UNLABELLED: [x for x in unlabelled if x not in first], NO_IMAGE: no_image}


def no_labels(table: Table, options: DataOptions) -> BadInput:
    wanted = repr(options.label_column) if options.label_column else "that is plainly the labels"
    return BadInput(
        f"{table} has no column {wanted}. Choose one of {table.header[:20]} with --label-column."
    )


def _split(table: Table, row: int, column: int) -> str | None:
    if (text := table.rows[row][column]) and not is_split(text):
        raise BadInput(f"{table.place(row)} has the split {text!r}. Write train, val or test.")
    return split_in(text)
