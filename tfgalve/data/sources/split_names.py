"""The names that people give to splits, and to folders that are no class."""

import re
from collections.abc import Iterable
from functools import cache

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "tests", "holdout"), "test"),
}
IMAGE_WORDS = {
    "image",
    "images",
    "img",
    "imgs",
    "jpegimages",
    "photos",
    "pictures",
    "data",
    "dataset",
}
FILLERS = IMAGE_WORDS | {"set", "split", "seg", "all", "files", "folder", "v", "part", "jpg", "png"}
BATCH_WORDS = IMAGE_WORDS | {
    "part",
    "batch",
    "fold",
    "site",
    "patient",
    "subject",
    "session",
    "day",
}
UNLABELLED_WORDS = {"unlabelled", "unlabeled"}
# Beside split folders, these hold images to predict on.
TO_PREDICT_WORDS = {"pred", "predict", "prediction", "predictions", "inference"}
# A column or directory named with only these words describes an image's origin or geometry.
METADATA_WORDS = {
    *("patient", "subject", "person", "participant", "lesion", "video", "clip", "specimen"),
    *("slide", "study", "series", "session", "batch", "lot", "site", "camera", "hospital"),
    *("clinic", "center", "centre", "scanner", "device", "source", "location", "country"),
    *("annotator", "labeler", "labeller", "reviewer", "author", "photographer", "license"),
    *("licence", "age", "sex", "gender", "date", "time", "day", "year", "image", "file"),
    *("width", "height", "size", "format", "name", "number", "no", "note", "notes", "comment"),
    *("cam", "vid", "scene", "sequence", "seq", "run", "case", "scan", "sample"),
}
# As in trainingset or testdata.
RUN_TOGETHER = re.compile(rf"\b({'|'.join(SPLIT_WORDS)})(?=(?:{'|'.join(FILLERS)})\b)")


@cache
def words(name: str) -> frozenset[str]:
    """Those of seg_train, TrainImages or train2017, in lower case."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    spaced = " ".join(re.findall(r"[^\W\d_]+", parted.casefold()))
    return frozenset(RUN_TOGETHER.sub(r"\1 ", spaced).split())


@cache
def split_in(name: str) -> str | None:
    """The one split that a name mentions: "train", "val" or "test"."""
    found = {SPLIT_WORDS[word] for word in words(name) & SPLIT_WORDS.keys()}
    return "train" if found == {"train", "val"} else found.pop() if len(found) == 1 else None


def is_split(name: str, siblings: Iterable[str] = ()) -> bool:
    """train_images is one, and cars_train beside cars_test or test; test_tube is not."""
    if not (split := split_in(name)):
        return False
    rest = _rest(name)
    others = (other for other in siblings if split_in(other) not in (None, split))
    return not rest or any(not _rest(other) or _rest(other) == rest for other in others)


def _rest(name: str) -> frozenset[str]:
    return words(name).difference(SPLIT_WORDS, FILLERS)


def is_container(name: str) -> bool:
    """Whether a folder's name says only that there are images in it."""
    return bool(words(name) & IMAGE_WORDS) and words(name) <= FILLERS


def is_metadata(name: str) -> bool:
    """True for a header or directory name such as `patient`, `image width` or `video_3`."""
    return bool(words(name)) and words(name) <= METADATA_WORDS


def may_be_unlabelled(name: str) -> bool:
    """True for `unlabeled_pool` and `unsorted images`, but not for the class `unsorted waste`."""
    return bool(words(name) & UNLABELLED_WORDS) or words(name) - FILLERS == {"unsorted"}


def are_batches(names: set[str]) -> bool:
    """Whether folders are numbered instalments, as images_part_1 and images_part_2 are."""
    kinds = {words(name) for name in names}
    return len(kinds) == 1 and bool(kinds.pop() & BATCH_WORDS)
