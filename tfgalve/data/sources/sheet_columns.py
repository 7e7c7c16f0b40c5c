"""Which of a sheet's columns name the images, their labels and their split."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from tfgalve.data.sources.labels import class_key, is_missing, several_labels
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.sheets import loosely
from tfgalve.data.sources.split_names import UNLABELLED_WORDS, is_split, split_in
from tfgalve.data.sources.tables import Table
from tfgalve.errors import BadInput
from tfgalve.text import as_typed

# Without case, spaces or punctuation, and the likelier first.
PATH_NAMES = (
    *("path", "filepath", "imagepath", "imgpath", "filename", "file", "image", "imagename"),
    *("imagefile", "img", "photo", "filepaths", "fname", "imageid", "imgid", "idcode", "id"),
    "name",
)
LABEL_NAMES = (
    *("label", "trueclass", "class", "classname", "category", "target", "labels", "labelname"),
    *("diagnosis", "dx", "species", "breed", "classid", "labelid", "categoryid", "classes"),
)
SPLIT_NAMES = ("split", "subset", "set")
NO_LABELS = re.compile(r"(?i:group|patient|fold|(^|[ _-])id)$|[a-z]I[Dd]$")
FLAG_SHARE = 0.75
ON, OFF = ("1", "true"), ("0", "false", "")
# What fills a whole sheet whose labels are kept secret.
WITHHELD = {"-1", "?"}

type NamesFile = Callable[[str], bool]


def find_header(rows: list[list[str]], options: DataOptions, names_file: NamesFile) -> int | None:
    """The row with the most known names; failing that, the one before the first file's."""
    paths = {*PATH_NAMES, loosely(options.path_column or "path")}
    labels = {*LABEL_NAMES, loosely(options.label_column or "label")}
    names = [set(map(loosely, row)) - {""} for row in rows]
    scores = [len(x & (paths | labels)) if len(x) > 1 and x & paths else 0 for x in names]
    if any(scores):
        return scores.index(max(scores))
    for at, row in enumerate(rows):
        if len(row) > 1 and any(names_file(cell) for cell in row if not is_number(cell)):
            return at - 1 if at else None
    return next((at for at, x in enumerate(names) if len(x) > 1 and x & labels), None)


def split_column(table: Table, taken: list[int]) -> int | None:
    """By its name, or because it holds the names of splits and nothing else."""
    for at in (*(known := find_columns(table, SPLIT_NAMES)), *range(len(table.header))):
        values = set(table.column(at))
        several = all(map(is_split, values)) and len(set(map(split_in, values))) > 1
        # A "set" may be of another kind, such as A and B.
        named = at in known and (loosely(table.header[at]) == "split" or any(map(is_split, values)))
        if at not in taken and (named or several):
            return at
    return None


def label_columns(table: Table, options: DataOptions, paths: int, *, sure: bool) -> list[int]:
    """One column of labels, a 0/1 column for each class, or none.

    With `sure`, nothing else could give the labels, so a column need not be named as usual.
    """
    if options.class_depth:
        return []
    if options.label_column:
        names = options.label_column
        each = [find_columns(table, [name])[:1] for name in names.split(",")]
        return find_columns(table, [names])[:1] or ([at for (at,) in each] if all(each) else [])
    named = [at for at in find_columns(table, LABEL_NAMES) if at != paths]
    if plain := [at for at in named if loosely(table.header[at]) == "label"]:
        return [_only(table, plain)]
    others = [at for at, name in enumerate(table.header) if name and at != paths]
    flags = [at for at in others if _holds_flags(table.column(at))]
    if (
        len(flags) > 1 + len(named)
        and {*named} <= {*flags}
        and all(len(_marked(row, flags)) == 1 for row in table.rows)
    ):
        return flags
    if named:
        return [_only(table, named)]
    if not sure:
        return []
    others = [at for at in others if at != split_column(table, [paths])]
    if len(others) == 1 and len(set(table.column(others[0]))) < max(len(table.rows), 3):
        return [] if NO_LABELS.search(table.header[others[0]]) else others
    return flags if len(flags) > 1 else []


def _holds_flags(cells: list[str]) -> bool:
    """A few slips must not make a class's column, and so the class, vanish."""
    counts = Counter(filter(None, cells))
    flags = sum(count for cell, count in counts.items() if as_typed(cell) in (*ON, *OFF))
    return flags > FLAG_SHARE * counts.total()


def read_labels(table: Table, columns: list[int]) -> list[str]:
    """Each row's label, or "" if it has none."""
    if len(columns) == 1:
        labels = ["" if is_missing(label) else label for label in table.column(columns[0])]
        _refuse_lists(table, labels)
        return [""] * len(labels) if set(labels) <= WITHHELD else labels
    labels = []
    for row, cells in enumerate(table.rows):
        if odd := [cells[at] for at in columns if as_typed(cells[at]) not in (*ON, *OFF)]:
            raise BadInput(f"{table.place(row)} has {odd[0]!r} in a class's column. Write 0 or 1.")
        names = [table.header[at] for at in _marked(cells, columns)]
        if len(names) > 1:
            raise several_labels(table.place(row), names, ", or choose with --label-column")
        labels.append("" if not names or names[0].casefold() in UNLABELLED_WORDS else names[0])
    return labels


def _refuse_lists(table: Table, labels: list[str]) -> None:
    """As in "cat|dog", or "cat dog" where each is a label too. "Ankle boot" is one label."""
    keys = {class_key(label) for label in set(labels)} - {""}
    checked = set()
    for row, (label, cells) in enumerate(zip(labels, table.rows, strict=True)):
        if more := [x for x in cells[len(table.header) :] if class_key(x) in keys]:
            raise several_labels(table.place(row), [label, *more])
        if label in checked or is_number(label):
            continue
        checked.add(label)
        for separator, enough in ((r"[|;]", any), (r"[,\s]", all)):
            parts = [x for x in re.split(separator, label) if x.strip()]
            listed = label[0] + label[-1] == "[]" if label else False
            if len(parts) > 1 and (
                (listed and "," in label) or enough(class_key(x) in keys for x in parts)
            ):
                raise several_labels(table.place(row), [label], ", or rename that class")


def _only(table: Table, columns: list[int]) -> int:
    """Several columns may say the same, as a class's name and its number do."""
    cells = [[class_key(cell) for cell in table.column(at)] for at in columns]
    filled = [at for at, column in zip(columns, cells, strict=True) if any(column)]
    cells = [column for column in cells if any(column)]
    if any(len(set(column)) < len(set(zip(*cells, strict=True))) for column in cells):
        raise BadInput(
            f"{table} has several columns that may be the labels: "
            f"{[table.header[at] for at in filled]}. Choose one with --label-column."
        )
    return (filled or columns)[0]


def find_columns(table: Table, names: Iterable[str]) -> list[int]:
    """Return the indices of the columns called `names`, in that order; exact matches first."""
    keys = [loosely(header) for header in table.header]
    return [
        index
        for name in names
        for index in sorted(range(len(keys)), key=lambda index: table.header[index] != name.strip())
        if keys[index] == loosely(name)
    ]


def _marked(cells: list[str], columns: list[int]) -> list[int]:
    return [at for at in columns if as_typed(cells[at]) in ON]


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d+([.,]\d+)?", text))
