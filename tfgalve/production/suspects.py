"""List the training images whose labels are probably wrong, for review."""

import logging
import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgalve.answers import Reason
from tfgalve.classifiers.own import OwnTrunk
from tfgalve.classifiers.photos.cascade import Cascade
from tfgalve.data.images.loading import resize_pixels
from tfgalve.data.labelled import Labelled
from tfgalve.data.relatives.clues import is_file
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import open_source, read_dataset, within
from tfgalve.decision.batched import SMALL_BATCH, Batched
from tfgalve.decision.networks import Networks
from tfgalve.errors import BadInput
from tfgalve.pipeline.model import Model
from tfgalve.png import as_png
from tfgalve.production import USUAL_COUNT
from tfgalve.production.label_issues import LabelScores, score_features, score_logits
from tfgalve.production.review import publish_review_for_training
from tfgalve.production.review_draft import ReviewDraft, open_review_draft
from tfgalve.progress import image_bar
from tfgalve.run.folder import Run
from tfgalve.stages.classifier_sources.pretrained import Pretrained
from tfgalve.stages.embedding import Embedder
from tfgalve.stages.photos.fine_tuning import STAGE as FINE_TUNING_STAGE
from tfgalve.stages.photos.looks import CACHE as FEATURE_CACHE
from tfgalve.stages.settings import Settings

MISLABELLED = "mislabelled"
# A classifier whose training error is below this fraction of its validation error has memorized.
MEMORIZED_ERROR_RATIO = 0.5
MAX_THUMBNAIL_SIDE = 32

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Suspect:
    """An image whose label `class_name` should be checked.

    suggestion_name: the most probable class.
    belief: the probability of `class_name`, given the image alone.
    reason: "mislabelled" if it resembles another class, or "stranger" if it resembles none.
    """

    path: str
    class_name: str
    suggestion_name: str
    belief: float
    reason: str


def suspects(
    model: Model,
    data: Any,
    count: int = USUAL_COUNT,
    *,
    out: str | os.PathLike | None = None,
    **options: Any,
) -> list[Suspect]:
    """Return the training images of `data` whose labels may be wrong, the most probable first.

    Calibration and test images are never listed. Reviewing only the labels that the model disputes
    would remove errors from its count, and leave every wrong label that it agrees with.

    Args:
        model: the model that was fitted on `data`.
        data: the labelled images, as for `fit`.
        count: the maximum number of images to list.
        out: a new review directory to write, for `tfgalve review` and then `fit --reviewed`.
        options: how to read `data`, as for `fit`.
    """
    if count < 1:
        raise BadInput(f"count must be at least 1, but is {count}.")
    with open_review_draft(Path(out).expanduser()) if out else nullcontext() as draft:
        images = _read_training_images(model.run, data, DataOptions(**options))
        scores = _score_labels(model, images)
        rows = scores.rank_issues()
        if len(rows) > count:
            log.info("Listing the first %d of %d suspects. Raise count for more.", count, len(rows))
        rows = rows[:count]
        if draft and len(rows):
            _publish_review(model, draft, images[rows])
    is_outlier = scores.outlier_probabilities > scores.mislabel_probabilities
    return [
        Suspect(
            path=str(images.origins[row]),
            class_name=model.class_names[images.labels[row]],
            suggestion_name=model.class_names[scores.class_probabilities[row].argmax()],
            belief=float(scores.class_probabilities[row, images.labels[row]]),
            reason=Reason.STRANGER if is_outlier[row] else MISLABELLED,
        )
        for row in rows
    ]


def _read_training_images(run: Run, data: Any, options: DataOptions) -> Labelled:
    """Return the images of `data` that `run` was trained on, shuffled, with their groups."""
    dataset = read_dataset(open_source(data, options), run.shape, run.class_names, run.bit_depth)
    images = Labelled.joined(dataset.parts.values())
    if run.has_history:
        splits = ["train", "tune"] if isinstance(run.networks.trunk, Cascade) else ["train"]
        history = run.history[np.isin(run.history.sides, splits)]
        fingerprints, groups = history.known.fingerprints, history.groups
    else:  # These runs record no groups, and do not tell training from validation images.
        fingerprints = np.append(run.learnt.fingerprints, run.learnt.marks)
        groups = np.arange(len(fingerprints))
    group_by_fingerprint = dict(zip(fingerprints.tolist(), groups.tolist(), strict=True))
    groups = np.array([group_by_fingerprint.get(x, -1) for x in images.fingerprints.tolist()])
    if not (groups >= 0).any():
        raise BadInput(
            f"{run.folder} was trained on none of these images. Give the data of its fit."
        )
    rows = np.random.default_rng(0).permutation(np.flatnonzero(groups >= 0))
    return replace(images, groups=groups)[rows]


def _score_labels(model: Model, images: Labelled) -> LabelScores:
    run, networks = model.run, model.graph.networks
    if networks.trunk and not isinstance(networks.trunk, OwnTrunk):
        backbone = _load_frozen_backbone(run)
        embedder = Embedder(backbone, run.folder / FEATURE_CACHE, read_only=True)
        features = embedder(images, "training")
        width = getattr(backbone, "width", features.shape[0])
        return score_features(features, len(run.class_names), width)

    logits = _compute_logits(networks, images)
    scores, validation = score_logits(logits, images.labels), run.held_out.tune
    training_error = np.mean(logits.argmax(1) != images.labels)
    validation_error = np.mean(validation.signals["first_label"] != validation.labels)
    if training_error >= MEMORIZED_ERROR_RATIO * validation_error:
        return scores
    # Its hidden layers encode the memorized labels too, which leaves only the pixels.
    shape = within(images.shape, MAX_THUMBNAIL_SIDE)
    thumbnails = np.concatenate([resize_pixels(chunk, shape) for chunk in images.chunks()])
    pixels = images.holding(thumbnails.reshape(len(images), -1).astype(np.float32))
    pixel_scores = score_features(pixels, len(run.class_names))
    return max(scores, pixel_scores, key=LabelScores.estimate_found_count)


def _compute_logits(networks: Networks, images: Labelled) -> np.ndarray:
    def compute_batch(pixels: tf.Tensor) -> tf.Tensor:
        return tf.reduce_logsumexp(networks.classifier.log_probabilities(networks.embed(pixels)), 0)

    batched, logits = Batched(compute_batch, size=SMALL_BATCH), []
    with image_bar("Checking labels", len(images)) as bar:
        for chunk in images.chunks():
            logits.append(batched(chunk))
            bar.update(len(chunk))
    return np.concatenate(logits)


def _load_frozen_backbone(run: Run) -> keras.Model:
    """Return the pretrained backbone that has seen no labels, at the run's highest resolution."""
    trunk, settings = run.networks.trunk, run.record.settings
    if not isinstance(trunk, Cascade):
        return trunk
    if trunk.second or FINE_TUNING_STAGE not in run.record.full_length:
        return (trunk.second or trunk.first).trunk
    # With second_look=0, the run stores only the backbone that may have been fine-tuned.
    try:
        source = Pretrained(
            settings["classifier"], run.shape, Settings(image_size=settings["image_size"])
        )
        return source.load_backbones()[-1]
    except BadInput as error:
        log.warning(
            "%s stores no frozen backbone, and %s can't be loaded (%s). Using the fine-tuned one, "
            "which misses the wrong labels that it has memorized.",
            *(run.folder, settings["classifier"], error.__cause__ or error),
        )
        return trunk.first.trunk


def _publish_review(model: Model, draft: ReviewDraft, images: Labelled) -> None:
    """Complete `draft` with `images`. A row of an array is stored as a PNG file."""
    paths, snapshots = [], []
    for index, origin in enumerate(images.origins):
        if is_file(origin):
            paths.append(str(origin))
            snapshots.append(draft.take_snapshot(Path(origin)))
        else:
            paths.append(str(draft.output_directory / f"{origin}.png"))
            snapshots.append(draft.staging_directory / f"row-{index}.png")
            snapshots[-1].write_bytes(as_png(images[index : index + 1].images[0]))
    answers = replace(model.predict(snapshots), path=np.array(paths, str))
    publish_review_for_training(model.run, draft, answers, snapshots)
