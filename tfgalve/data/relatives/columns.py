"""What a sheet's column holds: ids of subjects, other ids, measurements, or sites and the like."""

import re
from enum import Enum, auto

import numpy as np

# Images that share one of these go together, however few there are.
SUBJECTS = {
    *("group", "patient", "subject", "person", "participant", "individual"),
    *("lesion", "video", "clip", "specimen", "slide"),
}
# These can also name a kind of thing, as "animal" does with three values.
SUBJECTS_IF_MANY = {"animal", "case", "study", "series", "exam"}
STRATA = {
    *("site", "camera", "hospital", "clinic", "center", "centre", "scanner", "device", "source"),
    *("location", "institution", "country", "factory", "line", "machine", "dataset"),
    *("annotator", "labeler", "labeller", "rater", "reviewer", "category", "class", "type"),
}
MEASUREMENTS = {
    *("age", "width", "height", "w", "h", "x", "y", "z", "xmin", "xmax", "ymin", "ymax", "min"),
    *("max", "left", "top", "right", "bottom", "size", "area", "length", "weight", "depth", "year"),
    *("diameter", "score", "count", "angle", "temperature", "bytes", "duration", "exposure", "iso"),
    *("frame", "slice", "row", "column", "col", "cx", "cy", "bbox", "box", "mm", "cm", "px", "kg"),
}
ID_WORDS = {
    *("id", "ids", "uid", "uuid", "no", "nr", "num", "number", "code", "key", "name", "ref"),
    *("hash", "file", "filename", "path", "url", "instance", "idx", "index"),
}
UNKNOWN_IDS = ("0", "-1", "-", "?", "none", "unknown")
DATE = re.compile(r"\d{1,4}([-./])\d\d?\1\d{1,4}")
FEW_SETS, SEVERAL_SETS, MANY_SETS = 10, 20, 100


class Kind(Enum):
    SUBJECT = auto()
    ID = auto()
    MEASUREMENT = auto()
    STRATUM = auto()
    OTHER = auto()


def kind_of(header: str, ids: np.ndarray) -> Kind:
    """`ids` are its cells as `as_ids` gives them."""
    words = _words(header)
    # The last noun says what it is of: a source_video is a video, and a patient_age an age.
    nouns = [re.sub(r"(?<=.{4})u?id$", "", word) for word in words if word not in ID_WORDS]
    noun = nouns[-1] if nouns else ""
    values, counts = np.unique(ids[ids != ""], return_counts=True)
    is_id, sets = bool(words) and words[-1] in ID_WORDS, np.count_nonzero(counts > 1)
    if noun in SUBJECTS and (len(nouns) == 1 or is_id):
        return Kind.SUBJECT
    if noun in SUBJECTS | SUBJECTS_IF_MANY:  # An age_group or has_lesion has few values.
        return Kind.SUBJECT if len(values) >= FEW_SETS else Kind.STRATUM
    if {*words} & MEASUREMENTS or (not {*words} & ID_WORDS and _is_measured(values, counts)):
        return Kind.MEASUREMENT
    if sets >= MANY_SETS and not all(map(DATE.fullmatch, values)):
        return Kind.ID
    if noun in STRATA:
        return Kind.STRATUM
    return Kind.ID if is_id and sets >= SEVERAL_SETS else Kind.OTHER


def without_unknown(ids: np.ndarray) -> np.ndarray:
    """0 is an id like any other, unless far more images have it than have the rest."""
    values, counts = np.unique_counts(ids)
    others = counts[~np.isin(values, UNKNOWN_IDS)]
    unknown = np.isin(values, UNKNOWN_IDS) & (counts > 2 * others.max(initial=0))
    return np.where(np.isin(ids, values[unknown]), "", ids)


def _words(header: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def _is_measured(values: np.ndarray, counts: np.ndarray) -> bool:
    """Fractions, or numbers of which close ones are about as common. Ids say nothing of that."""
    if len(values) < 3 or not all(re.fullmatch(r"-?\d+([.,]\d+)?(e-?\d+)?", x) for x in values):
        return False
    numbers = np.char.replace(values, ",", ".").astype(float)
    if (numbers % 1).any():
        return True
    rising = counts[np.argsort(numbers)]
    rising = rising - rising.mean()
    return bool(rising[1:] @ rising[:-1] > 0.5 * rising @ rising and _peaks_inside(rising))


def _peaks_inside(counts: np.ndarray) -> bool:
    """Ids that were given out in order of size fall steadily instead."""
    first, middle, last = (part.mean() for part in np.array_split(counts, 3))
    return bool(middle > min(first, last) and np.ptp(np.sign(np.diff(counts))) == 2)
