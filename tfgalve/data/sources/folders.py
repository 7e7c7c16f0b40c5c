"""DATA as a folder: its labels are in its sheets, or in the names of its folders."""

import re
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tfgalve.data.images.listing import NOT_IMAGES
from tfgalve.data.sources import tables
from tfgalve.data.sources.annotation_checks import check_table_columns, find_annotation_files
from tfgalve.data.sources.class_folders import Layout, detect_layout, read_layout_at_depth
from tfgalve.data.sources.finding import Finder
from tfgalve.data.sources.formats import read_idx
from tfgalve.data.sources.label_sheet import Sheet, as_sheet, join_sheets, no_labels, tables_in
from tfgalve.data.sources.labels import class_key
from tfgalve.data.sources.layout_checks import check_layout, check_skipped_directories
from tfgalve.data.sources.masks import images_without_masks
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.sheet_columns import label_columns
from tfgalve.data.sources.sheets import loosely
from tfgalve.data.sources.source import UNLABELLED, Entry, Source, from_entries
from tfgalve.data.sources.spellings import find_colliding_siblings, normalize_name
from tfgalve.data.sources.split_names import are_batches, split_in
from tfgalve.errors import BadInput
from tfgalve.text import as_typed

OTHER_SHEETS = "sheets that give no labels"
# What a competition hands out as an example of an entry, with made-up labels.
MADE_UP = re.compile(r"submi(ssion|t)|^(sample|sub|sample.?sub)\.|prediction", re.IGNORECASE)
# What tfgalve itself writes about DATA.
SPLITS_HEADER = ["path", "class_name", "split", "group"]


def read_folder(root: Path, options: DataOptions) -> Source:
    images, skipped = images_without_masks(root)
    others = skipped.get(NOT_IMAGES, [])
    if source := read_idx([path for path in others if not images or path.parent == root]):
        return source
    if options.class_depth:
        layout = read_layout_at_depth(root, images, options.class_depth)
    else:
        layout = detect_layout(root, images)
    names = set(layout.class_names)
    has_classes = bool(options.class_depth) or (len(names) > 1 and not are_batches(names))

    finder, files = Finder(root, lambda: images), [path for path in others if _is_sheet(path)]
    sheets = _sheets(files, finder, options, has_classes=has_classes)
    if labelling := [sheet for sheet in sheets if sheet.labels]:
        entries, more = join_sheets([(x.table, _entries(x, finder)) for x in labelling])
        skipped |= more
        entries = _reconciled(entries, layout, labelling[0], options) if has_classes else entries
    elif sheets and (options.label_column or not has_classes):
        raise no_labels(sheets[0].table, options)
    else:
        _check_class_directories(layout, sheets, others, finder, options)
        entries = layout.entries
    for sheet in sheets:
        entries = entries if sheet.labels else _with_columns(entries, sheet, finder)

    labelled, used = {x.path for x in entries}, {sheet.table.path for sheet in labelling}
    skipped[UNLABELLED] = [path for path in images if path not in labelled]
    skipped[OTHER_SHEETS] = [path for path in files if path not in used]
    skipped[NOT_IMAGES] = sorted({*others} - {*files} - labelled)
    # Directories that only store a table's images say nothing about its classes.
    labels = {entry.label for entry in entries}
    sibling_sets = [siblings & labels for siblings in layout.sibling_sets]
    sibling_sets += [sheet.one_hot_classes for sheet in labelling]
    return from_entries(entries, sibling_sets).skipping(skipped)


def _check_class_directories(
    layout: Layout, sheets: list[Sheet], files: list[Path], finder: Finder, options: DataOptions
) -> None:
    """Raise unless the directory names are the only plausible labels, or `class_depth` is set."""
    if options.class_depth:
        if not layout.entries:
            raise BadInput(
                f"{layout.root} has no directories with images at --class-depth "
                f"{options.class_depth}. For DATA/CLASS/IMAGE it is 1."
            )
        return
    _refuse_unless_class_folders(
        layout.root, layout.entries, layout.strays, [*filter(_is_sheet, files)], options
    )
    for sheet in sheets:
        entries = _with_columns(layout.entries, sheet, finder)
        check_table_columns(sheet.table, entries, layout, options)
    for path in find_annotation_files([x for x in files if not MADE_UP.search(x.name)], layout):
        parsed_tables = tables_in(path, finder, options) if _is_sheet(path) else []
        if not any(as_sheet(table, finder, options, sure=False) for table in parsed_tables):
            raise BadInput(
                f"{path} lists images and may hold their labels, but is not a table with a header "
                "and a column of existing files. Convert it to a CSV with the columns path,label, "
                f"or add --class-depth {layout.depth} if the directories "
                f"{layout.class_names[:5]} are the classes."
            )
    check_layout(layout)


def _is_sheet(path: Path) -> bool:
    """Detection data has a .txt for each image, which is no sheet."""
    if path.suffix.lower() == ".txt":
        return not re.search(r"\d", path.stem) and bool(
            split_in(path.stem) or "label" in path.stem.lower()
        )
    return path.suffix.lower() in tables.SUFFIXES


def _sheets(
    files: list[Path], finder: Finder, options: DataOptions, *, has_classes: bool
) -> list[Sheet]:
    """Those that tell something true about these images."""
    found = [
        sheet
        for path in files
        if not MADE_UP.search(path.name)
        for table in tables_in(path, finder, options)
        if table.header != SPLITS_HEADER or "certify" not in table.column(2)
        if (sheet := as_sheet(table, finder, options, sure=not has_classes))
        if not sheet.holds_decisions
    ]
    alone = len(found) == 1 and not has_classes
    found = [sheet for sheet in found if alone or not _lists_classes(sheet, finder)]
    # Beside a sheet with plain labels, another's only column, such as "fold", is no label.
    plain = [x for x in found if label_columns(x.table, options, x.paths, sure=False)]
    headers = {header for sheet in plain for header in sheet.label_headers}
    return [
        replace(x, labels=[]) if plain and headers.isdisjoint(x.label_headers) else x for x in found
    ]


def _lists_classes(sheet: Sheet, finder: Finder) -> bool:
    """It has each label once, and its ids may be the names of files by chance."""
    labels = sheet.table.column(sheet.labels[0]) if len(sheet.labels) == 1 else []
    return len(set(labels)) == len(labels) > 1 and not _own_split(sheet, finder)


def _own_split(sheet: Sheet, finder: Finder) -> str | None:
    table = sheet.table
    return split_in(table.worksheet) or split_in(table.path.stem) or finder.split_of(table.path)


def _entries(sheet: Sheet, finder: Finder) -> list[Entry]:
    """A row's split is its own, else its sheet's, else that of its image's folder."""
    return [
        x if x.split or not x.path else x._replace(split=finder.split_of(x.path) or "")
        for x in sheet.entries(finder, _own_split(sheet, finder))
    ]


def _reconciled(
    listed: list[Entry], layout: Layout, sheet: Sheet, options: DataOptions
) -> list[Entry]:
    """Where sheets and folders agree, the folders label the images that the sheets leave out."""
    colliding_names = find_colliding_siblings(layout.sibling_sets)

    def get_key(label: str) -> str:
        name = normalize_name(label)
        return name if name in colliding_names else class_key(name)

    folder_of = {entry.path: get_key(entry.label) for entry in layout.entries}
    pairs = {(folder_of[x.path], get_key(x.label)) for x in listed if x.path in folder_of}
    alike = {class_key(x.label) for x in listed} & set(map(class_key, layout.class_names))
    one_to_one = len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
    if one_to_one and (alike or len(pairs) > 1):
        named = {entry.path for entry in listed}
        renamed = {folder_of[x.path]: x.label for x in listed if x.path in folder_of}
        if rest := [x for x in layout.entries if x.path not in named]:
            check_skipped_directories(layout, named)
        # A directory keeps another spelling of the table's label, for `index_labels` to resolve.
        renamed = {key: label for key, label in renamed.items() if key != get_key(label)}
        return [*listed, *(x._replace(label=renamed.get(folder_of[x.path], x.label)) for x in rest)]
    column = ",".join(sheet.label_headers)
    if options.label_column or (loosely(column) == "label" and not alike):
        return listed
    raise BadInput(
        f"{sheet.table} and the folders {layout.class_names[:5]} label the images "
        f"differently. For the sheet's labels, add --label-column {shlex.quote(column)}; for the "
        f"folders', add --class-depth {layout.depth}."
    )


def _with_columns(entries: list[Entry], sheet: Sheet, finder: Finder) -> list[Entry]:
    """A sheet without labels may still hold each image's patient, or its split."""
    known: dict[Path, Entry] = {}
    with suppress(BadInput):
        known = {x.path: x for x in _entries(sheet, finder)}
    return [
        x._replace(columns=more.columns | x.columns, split=more.split or x.split)
        if (more := known.get(x.path))
        else x
        for x in entries
    ]


def _refuse_unless_class_folders(
    root: Path, entries: list[Entry], strays: list[Path], sheets: list[Path], options: DataOptions
) -> None:
    needs_sheet = not entries or are_batches({entry.label for entry in entries})
    if options.path_column or options.label_column or (sheets and needs_sheet):
        raise BadInput(
            f"{root} has no sheet in which a column names its images under a header"
            f"{f' (tried {sheets[0]})' if sheets else ''}. Add a header row such as path,label, "
            "see that the names and extensions are the files' own, or check --path-column and "
            "--label-column."
        )
    if not entries:
        raise BadInput(
            f"{root} has no class folders with images, no sheet of labels and no IDX files. "
            f"Lay the images out as {root / 'CLASS' / 'IMAGE.png'}, or add a CSV of their labels."
        )
    trained = {as_typed(x.label) for x in entries if x.split == "train"}
    held_out = {as_typed(x.label) for x in entries if x.split != "train"}
    if trained and held_out and trained.isdisjoint(held_out):
        raise BadInput(
            f"No class of the train split is in the others, which have {sorted(held_out)[:5]}. "
            "Give a class one name in all splits, and put images without labels in no folder."
        )
    if strays:
        raise BadInput(
            f"{strays[0].parent} has split folders, and beside them images in "
            f"{[path.name for path in strays[:5]]}. Move those into a split, or out of the folder."
        )
