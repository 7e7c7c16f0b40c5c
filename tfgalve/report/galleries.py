"""The report's galleries: sample images, each with the decision that `predict` gives it."""

from typing import Any

import numpy as np

from tfgalve.decision.samples import Samples
from tfgalve.run.record import RunRecord
from tfgalve.selection.policy import Evidence, Policy
from tfgalve.selection.scores import familiarity

GALLERY_SIZE = 12

type Card = dict[str, Any]


def galleries(
    policy: Policy, tune: Evidence, record: RunRecord, samples: Samples
) -> dict[str, Any]:
    """Return the cards of each gallery, and under "split" the name of the images' split.

    `tune` supplies what the samples of earlier releases do not store.
    """
    validation = tune[samples.rows]
    signals = {name: samples.signals[name] for name in samples.signals.dtype.names or ()}
    signals = signals or dict(validation.signals)
    explained_labels = signals["first_label"]
    if not samples.split.size:
        # These heat maps explain the validation scores' labels, which may be out of fold.
        explained_labels = validation.signals["first_label"]
        samples = samples._replace(
            split=np.array("tune"), labels=validation.labels, origins=np.array(record.sample_files)
        )
    names = record.class_names
    predictions, suggestions = policy.answers(signals), policy.suggestions(signals)
    is_error = (predictions >= 0) & (predictions != samples.labels)
    # Correcting or deleting only these files would bias the next calibration.
    is_anonymous = (is_error & (samples.split == "certify")) | (not len(samples.origins))

    def get_heat_map(row: int) -> np.ndarray | None:
        for heat_maps, labels in (
            (samples.heat_maps, explained_labels),
            (samples.second_heat_maps, signals["second_label"]),
        ):
            if len(heat_maps) and labels[row] == suggestions[row]:
                return heat_maps[row]
        return None

    def build_cards(mask: np.ndarray, sort_key: np.ndarray | None = None) -> list[Card]:
        rows = np.flatnonzero(mask)
        if sort_key is not None:
            rows = rows[np.argsort(sort_key[rows], kind="stable")]
        return [
            {
                "image": samples.images[row],
                "transformed": samples.transformed[row] if len(samples.transformed) else None,
                "heat_map": get_heat_map(row),
                "nearest": _get_neighbours(samples, row, names),
                "file": None if is_anonymous[row] else samples.origins[row],
                "label": names[samples.labels[row]],
                "first": names[signals["first_label"][row]],
                "suggestion": names[suggestions[row]],
                "answer": names[predictions[row]] if predictions[row] >= 0 else "",
            }
            for row in rows[:GALLERY_SIZE]
        ]

    return {
        "split": samples.split.item(),
        "accepted": build_cards(policy.accepts(signals)),
        "relabelled": build_cards(policy.relabels(signals), signals["first_label"] == predictions),
        "uncertain": build_cards(policy.familiar(signals) & (predictions < 0)),
        "strangers": build_cards(~policy.familiar(signals), familiarity(signals)),
        "mistakes": build_cards(is_error, -signals["margin"]),
    }


def _get_neighbours(samples: Samples, row: int, class_names: list[str]) -> list[Card]:
    """Return the training images nearest to the sample at `row`, if the run stores them."""
    if not len(samples.nearest):
        return []
    return [
        {
            "image": image,
            "file": samples.train_origins[index],
            "label": class_names[samples.train_labels[index]],
        }
        for index, image in zip(samples.nearest[row], samples.nearest_images[row], strict=True)
    ]
