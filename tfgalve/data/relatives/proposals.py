"""Ways to group images, from their sheet, their paths and their times. Most are not kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.columns import SUBJECTS, Kind, kind_of, without_unknown
from tfgalve.data.relatives.dicom_ids import remove_shared_ids
from tfgalve.data.relatives.names import Names
from tfgalve.data.sources.options import DataOptions
from tfgalve.errors import BadInput
from tfgalve.selection.ids import as_ids
from tfgalve.text import as_typed

GIVEN = "groups="
PATTERN_KEY_PREFIX = "pattern:"
PAUSES = {"seconds": 3, "half a minute": 30, "five minutes": 300, "an hour": 3600}


@dataclass(frozen=True)
class Proposal:
    """`ids` has each image's group as text, or "".

    key: identifies where the IDs come from. seen.npz stores it, so it is part of the file format.
    source: describes the same to the user. It is never matched.
    """

    key: str
    source: str
    ids: Sequence[str] | np.ndarray
    kind: Kind = Kind.OTHER
    # Whether equal ids in two folders, or in two classes, may be a coincidence.
    from_path: bool = False


def ids_count(options: DataOptions | None) -> bool:
    """With `--group none`, only the pictures make relatives."""
    return as_typed((options and options.group) or "") != "none"


def stated(clues: Clues, options: DataOptions) -> list[Proposal] | None:
    """The groups that the user has named, which may be none; or None if they are to be found."""
    given = {"--group": options.group, "--group-pattern": options.group_pattern}
    given[GIVEN] = GIVEN if GIVEN in clues.columns else None
    if len(names := [name for name, value in given.items() if value is not None]) > 1:
        raise BadInput(f"{' and '.join(names)} each say what the groups are. Give only one.")
    if options.group_pattern is not None:
        if not clues.paths:
            raise BadInput("--group-pattern needs image files. For arrays, pass groups=.")
        ids = Names(clues.paths).matching(options.group_pattern)
        key = PATTERN_KEY_PREFIX + options.group_pattern
        return [Proposal(key, f"the pattern {options.group_pattern}", ids, Kind.SUBJECT)]
    if GIVEN in clues.columns:
        return [Proposal("groups", "the groups given", as_ids(clues.columns[GIVEN]), Kind.SUBJECT)]
    if options.group is None or not ids_count(options):
        return None if options.group is None else []
    return [_find_named_ids(clues, options.group)]


def _find_named_ids(clues: Clues, name: str) -> Proposal:
    """Return the column, or else the DICOM tag, that `--group` names."""
    for header, cells in clues.columns.items():
        if as_typed(header) == as_typed(name):
            return _propose_column(header, as_ids(cells), Kind.SUBJECT)
    for tag, ids in clues.dicom_ids.items():
        if as_typed(tag) == as_typed(name):
            return _propose_dicom_tag(tag, ids)
    known = f"Its other columns are {[*clues.columns]}." if clues.columns else "It has no sheet."
    if clues.dicom_ids:
        known += f" Its DICOM files have the tags {[*clues.dicom_ids]}."
    raise BadInput(
        f"--group names the column {name!r}, which the data lacks. {known} "
        "For groups in the file names, pass --group-pattern."
    )


def _propose_column(header: str, ids: np.ndarray, kind: Kind) -> Proposal:
    return Proposal(f"column:{header.casefold()}", f"the column {header}", ids, kind)


def _propose_dicom_tag(tag: str, ids: np.ndarray) -> Proposal:
    return Proposal(f"dicom:{tag}", f"the DICOM tag {tag}", ids, Kind.SUBJECT)


def propose_dicom_groups(ids_by_tag: Mapping[str, np.ndarray]) -> Iterator[Proposal]:
    for tag, ids in ids_by_tag.items():
        if np.any(ids != ""):
            yield _propose_dicom_tag(tag, ids)


def proposed(clues: Clues, names: Names | None) -> Iterator[Proposal]:
    yield from propose_dicom_groups(remove_shared_ids(clues.dicom_ids))
    for header, cells in clues.columns.items():
        ids = without_unknown(as_ids(cells))
        if (kind := kind_of(header, ids)) is not Kind.MEASUREMENT:
            yield _propose_column(header, ids, kind)
    if names:
        for word, numbers in names.subjects().items():
            kind = Kind.SUBJECT if word in SUBJECTS - {"group"} else Kind.ID
            source = f"the {word} numbers in the paths"
            yield Proposal(f"subject_number:{word}", source, numbers, kind, from_path=True)
        if starts := names.without_last_part():
            source = "the file names but for their last part"
            yield Proposal("stem_prefix", source, starts, Kind.ID, from_path=True)
        yield from (Proposal(*each, from_path=True) for each in names.parts())
    if clues.times is not None:
        for words, seconds in PAUSES.items():
            ids = _bursts(clues.times, seconds)
            yield Proposal(f"exif_burst:{seconds}", f"EXIF times within {words}", ids)


def _bursts(times: np.ndarray, pause: float) -> np.ndarray:
    """Each is named by the time that it starts at."""
    rising = np.unique(times[~np.isnan(times)])
    starts = rising[np.diff(rising, prepend=-np.inf) > pause]
    return np.where(
        np.isnan(times), "", starts[np.searchsorted(starts, times, "right") - 1].astype(str)
    )
