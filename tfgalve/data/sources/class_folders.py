"""Labels from the names of folders: CLASS/IMAGE, alone or under split folders."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from tfgalve.data.sources.source import Entry
from tfgalve.data.sources.split_names import (
    TO_PREDICT_WORDS,
    are_batches,
    is_container,
    is_split,
    may_be_unlabelled,
    split_in,
    words,
)
from tfgalve.text import as_typed

SPLITS = ("train", "val", "test")
# Folders called train and test that hold this share of the images are no classes among others.
SHARE_OF_SPLITS = 0.75
# Of the splits' names, those that a class may well have.
ALSO_CLASSES = ("train", "valid", "dev", "evaluation")


class Folder:
    """A folder that has images in it or below it."""

    def __init__(self, path: Path, images: list[Path]) -> None:
        self.path, self.name, self.images = path, path.name, images
        self.split = split_in(self.name) or ""
        depth, below = len(path.parts), defaultdict(list)
        for image in images:
            if len(image.parts) > depth + 1:
                below[image.parts[depth]].append(image)
        self.children = [Folder(path / name, inside) for name, inside in below.items()]

    def get_depth(self, root: Path) -> int:
        return len(self.path.parts) - len(root.parts)

    @property
    def names_no_class(self) -> bool:
        return is_container(self.name) or may_be_unlabelled(self.name)

    @property
    def is_to_predict(self) -> bool:
        return bool(words(self.name) & TO_PREDICT_WORDS) or may_be_unlabelled(self.name)

    @property
    def is_wrapper(self) -> bool:
        """Whether, if it is alone in its parent, it stands between that and the classes."""
        doubled = self.name == self.path.parent.name
        holds_more = len(self.children) > 1 or any(child.children for child in self.children)
        return doubled or holds_more or is_container(self.name) or is_split(self.name)

    @property
    def classes(self) -> list[Folder]:
        """A folder of "photos" is a class only beside another, such as "drawings"."""
        plain = [x for x in self.children if not x.names_no_class]
        return plain and plain + [
            x for x in self.children if is_container(x.name) and not x.children
        ]


class ClassLevel(NamedTuple):
    """The children of `parent` that are classes. `split` is "" outside a split directory."""

    parent: Folder
    classes: list[Folder]
    split: str = ""


class Layout(NamedTuple):
    """The images in class directories, and the unexplained `strays` beside split directories."""

    root: Path
    entries: list[Entry]
    levels: list[ClassLevel]
    strays: list[Path]

    @property
    def class_names(self) -> list[str]:
        return sorted({directory.name for level in self.levels for directory in level.classes})

    @property
    def sibling_sets(self) -> list[set[str]]:
        return [{directory.name for directory in level.classes} for level in self.levels]

    @property
    def depth(self) -> int:
        """The `class_depth` of the first class directory."""
        return next(x for level in self.levels for x in level.classes).get_depth(self.root)


def detect_layout(root: Path, images: list[Path]) -> Layout:
    """Find the class directories, alone or below wrapper and split directories."""
    top = Folder(root, images)
    while not (splits := _split_folders(top)):
        if len(top.children) != 1 or not top.children[0].is_wrapper:
            classes = _without_splits(top.classes)
            entries = [entry for directory in classes for entry in _of_class(directory)]
            return Layout(root, entries, [ClassLevel(top, classes)], [])
        (top,) = top.children
    levels: list[ClassLevel] = []
    inner = (
        x for split in splits for x in (split.children if _are_splits(split.children) else [split])
    )
    for split in sorted(inner, key=lambda folder: SPLITS.index(folder.split)):
        levels.append(_find_level(split, {x.name for level in levels for x in level.classes}))
    entries = [
        Entry(image, directory.name, level.split, {})
        for level in levels
        for directory in level.classes
        for image in directory.images
    ]
    strays = [x.path for x in top.children if x not in splits and _is_stray(x)]
    return Layout(root, entries, levels, strays)


def read_layout_at_depth(root: Path, images: list[Path], class_depth: int) -> Layout:
    """Take every directory `class_depth` levels below `root` as a class, whatever its name."""
    parents = [Folder(root, images)]
    for _ in range(class_depth - 1):
        parents = [child for parent in parents for child in parent.children]
    split_names = {
        x for parent in parents for x in parent.path.relative_to(root).parts if split_in(x)
    }
    entries = []
    for parent in parents:
        names = parent.path.relative_to(root).parts
        split = next((split_in(name) for name in names if is_split(name, split_names)), None)
        for directory in parent.children:
            entries += [x._replace(split=split or x.split) for x in _of_class(directory)]
    return Layout(root, entries, [ClassLevel(x, x.children) for x in parents], [])


def _split_folders(top: Folder) -> list[Folder]:
    """A class may be called "train" or "valid" too, but then it holds images, beside others."""
    names = [child.name for child in top.children]
    splits = [child for child in top.children if is_split(child.name, names)]
    others = [x for x in top.children if not (x in splits or x.names_no_class or x.is_to_predict)]
    hold_classes = any(
        _find_class_parent(split).classes and not _are_splits(split.children) for split in splits
    )
    hold_most = sum(len(split.images) for split in splits) >= SHARE_OF_SPLITS * len(top.images)
    several = len({split.split for split in splits}) > 1
    return splits if hold_classes or (several and hold_most) or (names[1:] and not others) else []


def _without_splits(classes: list[Folder]) -> list[Folder]:
    """Beside cat and dog, "test" may hold images to predict on. Beside "control" it is a class."""
    plain = [x for x in classes if not is_split(x.name)]
    return [x for x in classes if len(plain) < 2 or x in plain or x.name.casefold() in ALSO_CLASSES]


def _are_splits(folders: list[Folder]) -> bool:
    return len({folder.split for folder in folders if is_split(folder.name)}) == len(folders) > 1


def _is_stray(folder: Folder) -> bool:
    """Beside split folders, images without labels are expected in test_public or in pred."""
    expected = folder.split or folder.names_no_class
    return not folder.is_to_predict and bool(_find_class_parent(folder).classes or not expected)


def _find_class_parent(split: Folder, known_keys: frozenset[str] = frozenset()) -> Folder:
    """Descend through single directories that are not among the earlier splits' `known_keys`."""
    while len(split.children) == 1:
        (only,) = split.children
        if as_typed(only.name) in known_keys or not (known_keys or only.is_wrapper):
            break
        split = only
    return split


def _find_level(split: Folder, known_names: set[str]) -> ClassLevel:
    parent = _find_class_parent(split, frozenset(map(as_typed, known_names)))
    names = {directory.name for directory in parent.classes}
    holds_batches = known_names and known_names.isdisjoint(names) and are_batches(names)
    return ClassLevel(parent, [] if holds_batches else parent.classes, split.split)


def _of_class(folder: Folder) -> list[Entry]:
    """A class may have split folders of its own."""
    splits = {x: part.split for part in folder.children if is_split(part.name) for x in part.images}
    return [Entry(image, folder.name, splits.get(image, "train"), {}) for image in folder.images]
