"""Reviewed images, as further labelled ones to train on."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfgalve.data.given_splits import REVIEWED
from tfgalve.data.history import NO_CLASS
from tfgalve.data.labelled import Labelled, Shape
from tfgalve.data.sources.reading import read_dataset
from tfgalve.data.sources.reviews import read_reviews
from tfgalve.data.sources.source import Source
from tfgalve.errors import BadInput


def read_reviewed(
    sheets: Sequence[str | os.PathLike], shape: Shape, class_names: list[str], bit_depth: int
) -> Labelled:
    """Those that people have decided on, with any columns that they have added.

    An image of no class has the label `NO_CLASS`.
    """
    reviews = read_reviews([Path(sheet).expanduser() for sheet in sheets], class_names)
    by_file = {each.file(): each for each in reviews if each.truth is not None}
    if not by_file:
        raise BadInput("The review sheets name no class yet. Fill in the true_class column.")
    source = Source({"train": ([*by_file], class_names[:1] * len(by_file))})
    images = read_dataset(source, shape, class_names, bit_depth).parts["train"]
    read = [by_file[file] for file in images.origins]
    headers = {header for each in read for header in each.row.others}
    columns = {x: np.array([each.row.others.get(x, "") for each in read]) for x in sorted(headers)}
    labels, paths = np.array([x.truth for x in read], np.int32), np.array([x.path for x in read])
    return replace(images, labels=labels, origins=paths, columns=columns)


def join_without_repeats(parts: Sequence[Labelled | None]) -> Labelled | None:
    """Join `parts`, leaving out each image that an earlier part has."""
    joined = None
    for part in filter(None, parts):
        if joined is None:
            joined = part
        elif additions := part[~np.isin(part.fingerprints, joined.fingerprints)]:
            joined = Labelled.joined([joined, additions])
    return joined


def corrected(
    images: Labelled, names: np.ndarray, reviewed: Labelled
) -> tuple[np.ndarray, np.ndarray]:
    """The labels and splits, once the review of a train or tune image has replaced its label.

    No review reaches the certify or test split, where it would flatter the model that chose it.
    """
    labels, names, prints = images.labels.copy(), names.copy(), images.fingerprints
    verdicts = dict(zip(reviewed.fingerprints.tolist(), reviewed.labels.tolist(), strict=True))
    again = np.isin(prints, reviewed.fingerprints) & np.isin(names, ("train", "tune"))
    said = np.array([verdicts[each] for each in prints[again].tolist()], np.int32)
    labels[again] = np.where(said == NO_CLASS, labels[again], said)
    names[again] = np.where(said == NO_CLASS, "unused", names[again])
    names[(names == REVIEWED) & np.isin(prints, prints[again])] = "unused"
    return labels, names
