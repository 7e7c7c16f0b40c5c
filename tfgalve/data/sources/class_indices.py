"""Convert a source's labels to indices into a list of class names."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from tfgalve.data.labelled import LabelMerge
from tfgalve.data.sources.labels import as_labels, name_labels
from tfgalve.data.sources.source import Source
from tfgalve.data.sources.spellings import normalize_name, resolve_spellings
from tfgalve.errors import BadInput


class IndexedLabels(NamedTuple):
    """`indices` has an int32 index into `class_names` for each image, by split."""

    class_names: list[str]
    indices: dict[str, np.ndarray]
    merges: list[LabelMerge]


def index_labels(
    source: Source, model_classes: list[str] | None = None, *, allow_new_classes: bool = False
) -> IndexedLabels:
    """Index the labels into `model_classes`, or without them into the source's own classes.

    With `allow_new_classes`, classes that `model_classes` lacks are appended to a copy of it.
    """
    labels = {split: as_labels(y, len(x)) for split, (x, y) in source.parts.items()}
    values = np.unique(np.concatenate([*labels.values()]))
    index_names = source.class_names
    if index_names is None and model_classes and _are_indices(values, model_classes):
        # Under `allow_new_classes`, another set of integers may be another numbering.
        is_complete = values.tolist() == [*range(len(model_classes))]
        index_names = model_classes if is_complete or not allow_new_classes else None
    written = {split: name_labels(y, index_names).tolist() for split, y in labels.items()}
    counts = Counter(label for names in written.values() for label in names)

    sibling_sets = [*source.sibling_sets, set(source.class_names or ())]
    known_classes = model_classes or source.class_names or []
    class_by_label = resolve_spellings(counts, known_classes, sibling_sets, source.label_spellings)
    class_names = list(known_classes)
    if allow_new_classes or not known_classes:
        new_classes = set(class_by_label.values()).difference(known_classes)
        are_integers = values.dtype.kind == "i" and index_names is None
        class_names += sorted(new_classes, key=int) if are_integers else sorted(new_classes)
    index_by_class = {name: index for index, name in enumerate(class_names)}
    if unknown := sorted(set(class_by_label.values()) - index_by_class.keys()):
        raise BadInput(
            f"The data has classes that the model doesn't: {unknown[:10]}. Its classes are "
            f"{class_names[:20]}. Rename or remove the others."
        )
    indices = {
        split: np.array([index_by_class[class_by_label[label]] for label in names], np.int32)
        for split, names in written.items()
    }
    return IndexedLabels(class_names, indices, _list_merges(class_by_label, counts))


def _are_indices(values: np.ndarray, model_classes: list[str]) -> bool:
    """Integer labels index `model_classes`, unless a class has an integer as its name."""
    return values.dtype.kind == "i" and not any(x.lstrip("-").isdigit() for x in model_classes)


def _list_merges(class_by_label: dict[str, str], counts: Counter[str]) -> list[LabelMerge]:
    """List the labels read under another name, except a class's only spelling in NFD."""
    spelling_counts = Counter(class_by_label.values())
    return [
        LabelMerge(label, name, counts[label])
        for label, name in sorted(class_by_label.items())
        if label != name and (spelling_counts[name] > 1 or normalize_name(label) != name)
    ]
