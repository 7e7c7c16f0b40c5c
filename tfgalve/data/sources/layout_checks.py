"""Refuse directory names as labels where the directory tree has a second plausible reading."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tfgalve.data.sources.class_folders import ClassLevel, Folder, Layout
from tfgalve.data.sources.split_names import (
    FILLERS,
    TO_PREDICT_WORDS,
    UNLABELLED_WORDS,
    are_batches,
    is_container,
    is_metadata,
    is_split,
    split_in,
    words,
)
from tfgalve.errors import BadInput

# Keras needs a class directory even for images without labels, as in test/unknown/.
PLACEHOLDER_WORDS = FILLERS | TO_PREDICT_WORDS | UNLABELLED_WORDS | {"unknown", "classes"}
# Generic directory names that are also common class names, as photos is beside drawings.
CLASS_LIKE_CONTAINERS = ("photos", "pictures", "image", "data")
# A directory with this fraction of the images may hold the data set, and its siblings figures.
DOMINANT_FRACTION = 0.9
MIN_SHARED_SUBDIRECTORY_FRACTION = 0.5
DATE_OR_SERIAL_NUMBER = re.compile(r"\d{4,}[\d._ -]*|\d+([._-]\d+){2,}")


def check_layout(layout: Layout) -> None:
    """Raise if a skipped directory may be a class, or the class directories may be none."""
    for level in layout.levels:
        _check_nested_classes(level, layout.root)
        _check_containers(level, layout.root)
    check_skipped_directories(layout, set())


def check_skipped_directories(layout: Layout, annotated_paths: set[Path]) -> None:
    """Raise if a skipped directory may be a class, and has no image in `annotated_paths`."""
    for directory in (x for level in layout.levels for x in _find_skipped_classes(level)):
        if annotated_paths.isdisjoint(directory.images):
            raise BadInput(
                f"{directory.path} may be a class, or may hold images without labels. If it is a "
                f"class, add --class-depth {directory.get_depth(layout.root)}. Otherwise rename "
                "it to 'unlabelled', or move it out of the data."
            )


def _find_skipped_classes(level: ClassLevel) -> Iterator[Folder]:
    if not level.classes:
        name = level.parent.name
        is_placeholder = split_in(name) or (words(name) and words(name) <= PLACEHOLDER_WORDS)
        if level.split and not level.parent.children and not is_placeholder:
            yield level.parent
        return
    # Beside "labelled" or "mislabelled", as for bottles, "unlabelled" may be a class too.
    has_label_classes = any("label" in directory.name.casefold() for directory in level.classes)
    for directory in level.parent.children:
        is_unlabelled = bool(words(directory.name) & UNLABELLED_WORDS) and (
            words(directory.name) <= UNLABELLED_WORDS | FILLERS
        )
        if directory not in level.classes and (has_label_classes or not is_unlabelled):
            yield directory


def _check_containers(level: ClassLevel, root: Path) -> None:
    """Raise for a tree such as images/ beside docs/, or images/CLASS/ beside docs/."""
    for directory in level.parent.children if level.classes else ():
        if is_container(directory.name) and (
            directory.name.casefold() not in CLASS_LIKE_CONTAINERS or _is_dominant(directory, level)
        ):
            siblings = [x.name for x in level.parent.children if x is not directory]
            raise BadInput(
                f"{directory.path} may hold the data set, or may be a class beside {siblings[:5]}. "
                "Pass that directory if it has class directories, or add a CSV with the columns "
                f"path,label. If it is a class, add --class-depth {directory.get_depth(root)}."
            )


def _check_nested_classes(level: ClassLevel, root: Path) -> None:
    """Raise for a tree such as VARIANT/CLASS/IMAGE, whose classes may lie one level deeper."""
    if len(level.classes) < 2:
        return
    nested = {directory: _find_nested_classes(directory) for directory in level.classes}
    parent_counts = Counter(name for found in nested.values() for name in _get_names(found))
    shared_image_count = sum(
        len(subdirectory.images)
        for found in nested.values()
        for subdirectory in found
        if parent_counts[subdirectory.name.casefold()] > 1
    )
    are_shared = shared_image_count >= MIN_SHARED_SUBDIRECTORY_FRACTION * len(level.parent.images)
    for directory, found in nested.items():
        if len(_get_names(found)) > 1 and (are_shared or _is_dominant(directory, level)):
            raise BadInput(
                f"The classes in {level.parent.path} may be {[x.name for x in level.classes[:5]]} "
                f"or their subdirectories {sorted({x.name for x in found})[:5]}. For the former, "
                f"add --class-depth {directory.get_depth(root)}. For the latter, pass one "
                f"directory, such as {directory.path}, or add --class-depth "
                f"{found[0].get_depth(root)} to read them all."
            )


def _find_nested_classes(directory: Folder) -> list[Folder]:
    """Return the subdirectories that could be classes, also below split and wrapper directories."""
    if are_batches({child.name for child in directory.children}):
        return []
    found = []
    for child in directory.children:
        is_wrapper = len(directory.children) == 1 and child.children
        if is_wrapper or is_split(child.name) or is_container(child.name):
            found += _find_nested_classes(child)
        elif not (is_metadata(child.name) or DATE_OR_SERIAL_NUMBER.fullmatch(child.name)):
            found.append(child)
    return found


def _get_names(directories: list[Folder]) -> set[str]:
    return {directory.name.casefold() for directory in directories}


def _is_dominant(directory: Folder, level: ClassLevel) -> bool:
    return len(directory.images) >= DOMINANT_FRACTION * len(level.parent.images)
