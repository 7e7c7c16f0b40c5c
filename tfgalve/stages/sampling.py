"""Select the sample images that a run stores, and compute their explanations."""

import numpy as np
import tensorflow as tf

from tfgalve.data.batches import to_inputs
from tfgalve.data.images.loading import resize_pixels
from tfgalve.data.sources.reading import LARGEST_SIDE, within
from tfgalve.data.splits import Splits
from tfgalve.decision.batched import SMALL_BATCH, Batched
from tfgalve.decision.heat_maps import heat_maps, looks_at_patches
from tfgalve.decision.networks import Networks
from tfgalve.decision.samples import NOTHING, Samples, nearest_rows
from tfgalve.decision.signals import SignalCollector
from tfgalve.selection.policy import Evidence
from tfgalve.selection.scores import Signals, familiarity
from tfgalve.stages.inputs import Inputs

RANDOM_SAMPLE_COUNT = 300
RANDOM_PHOTO_COUNT = 100
# For each kind of image that a gallery shows and that a random sample may lack.
TARGETED_SAMPLE_COUNT = 30
# The maximum number of training images in the nearest-neighbour search.
MAX_SEARCHED_IMAGES = 10_000


def take_samples(
    collector: SignalCollector, splits: Splits, inputs: Inputs, evidence: dict[str, Evidence]
) -> Samples:
    """Sample one held-out split. `evidence` has the scores of each, by the split's name."""
    networks = collector.networks
    split_name = _select_split(splits, trains_on_validation=inputs.out_of_fold is not None)
    random_count = RANDOM_PHOTO_COUNT if networks.trunk else RANDOM_SAMPLE_COUNT
    rows = _select_rows(evidence[split_name], random_count, splits.seed)
    selected, signals = splits.held_out[split_name][rows], evidence[split_name][rows].signals
    images = selected.images
    first_heat_maps, second_heat_maps = _compute_heat_maps(networks, images, signals)

    def compute_features(batch: tf.Tensor) -> tf.Tensor:
        return networks.describe(to_inputs(batch))

    extractor, searched = Batched(compute_features), inputs.train[:MAX_SEARCHED_IMAGES]
    train_features = np.concatenate([*map(extractor, searched.chunks())])
    nearest = nearest_rows(extractor(inputs.held_out[split_name][rows].images), train_features)
    train = inputs.train_images or splits.train
    thumbnails = resize_pixels(train[nearest.ravel()].images, within(train.shape, LARGEST_SIDE))
    return Samples(
        rows if split_name == "tune" else rows[:0],
        images,
        transformed=images[:0] if networks.trunk else collector.transformed(images),
        signals=np.rec.fromarrays([*signals.values()], [(k, x.dtype) for k, x in signals.items()]),
        heat_maps=first_heat_maps,
        nearest=nearest,
        nearest_images=thumbnails.reshape(*nearest.shape, *thumbnails.shape[1:]),
        train_features=train_features.astype(np.float16),
        train_origins=searched.origins.astype(str),
        train_labels=searched.labels,
        split=np.array(split_name),
        labels=selected.labels,
        origins=selected.origins.astype(str),
        second_heat_maps=second_heat_maps,
    )


def _select_split(splits: Splits, *, trains_on_validation: bool) -> str:
    """Return the name of a split on which the networks behave as they will on new images."""
    if not trains_on_validation:
        return "tune"
    return "test" if len(splits.test or ()) >= RANDOM_PHOTO_COUNT else "certify"


def _select_rows(evidence: Evidence, random_count: int, seed: int) -> np.ndarray:
    """Return `random_count` random indices, followed by those that the galleries need."""
    signals = evidence.signals
    by_confidence = np.argsort(-signals["belief_margin"] - 0.01 * signals["margin"])
    is_misclassified = signals["first_label"] != evidence.labels
    rankings = (
        by_confidence[_has_second_label(signals)[by_confidence]],
        by_confidence[is_misclassified[by_confidence]],
        by_confidence[::-1],
        familiarity(signals).argsort(),
    )
    random_rows = np.random.default_rng(seed).permutation(evidence.images)[:random_count]
    targeted_rows = np.concatenate([ranking[:TARGETED_SAMPLE_COUNT] for ranking in rankings])
    return np.append(random_rows, np.setdiff1d(targeted_rows, random_rows))


def _compute_heat_maps(
    networks: Networks, images: np.ndarray, signals: Signals
) -> tuple[np.ndarray, np.ndarray]:
    """Return the maps of the first and the second labels: a later policy may predict either."""
    if networks.trunk and not looks_at_patches(networks):
        return NOTHING, NOTHING
    explainer = Batched(lambda x, y: heat_maps(networks, x, y), "Heat maps", SMALL_BATCH)
    first_maps, differs = explainer(images, signals["first_label"]), _has_second_label(signals)
    if not differs.any():
        return first_maps, NOTHING
    second_maps = first_maps.copy()
    second_maps[differs] = explainer(images[differs], signals["second_label"][differs])
    return first_maps, second_maps


def _has_second_label(signals: Signals) -> np.ndarray:
    """Return a mask of the images for which GWIN predicts another label than the classifier."""
    return (signals["first_label"] != signals["second_label"]) & (signals["second_label"] >= 0)
