"""Further labelled images for a trained run, as `certify` and `evaluate` both take them."""

import logging
from typing import Any

from tfgalve.data.fresh import Fresh, fresh_images
from tfgalve.data.labelled import Labelled
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import open_source, read_dataset
from tfgalve.decision.networks import Networks
from tfgalve.decision.signals import SignalCollector
from tfgalve.errors import BadInput
from tfgalve.run.folder import Run
from tfgalve.selection.policy import Evidence
from tfgalve.stages.embedding import Embedder

log = logging.getLogger(__name__)


def read_fresh(
    run: Run,
    data: Any,
    options: DataOptions,
    *,
    only_test: bool = False,
    class_names: list[str] | None = None,
) -> Fresh:
    """With `only_test`, the data's test split stands for all of it, if it has one.

    The labels number the run's classes, or else these `class_names`.
    """
    names = class_names or run.class_names
    dataset = read_dataset(open_source(data, options), run.shape, names, run.bit_depth)
    parts = {name: part for name, part in dataset.parts.items() if part}
    if not parts:
        raise BadInput("None of the images can be read. Bring labelled images.")
    if not run.has_history:
        log.warning(
            "An earlier tfgalve wrote this run, and kept too little to recognise changed copies of "
            "most of its images. If these could hold any, fit again."
        )
    if only_test and "test" in parts:
        parts = {"test": parts["test"]}
    fresh = fresh_images(parts, run.learnt, options)
    fresh.announce()
    if not fresh.images:
        raise BadInput(
            "The run was trained or tuned on all of these images, or on their relatives, so they "
            "would flatter it. Bring images that are new to it."
        )
    for finding in fresh.relatives.findings:
        log.info("Relatives: %s.", str(finding).strip())
    return fresh


def measure(networks: Networks, parts: dict[str, Labelled]) -> dict[str, Evidence]:
    collector, embed = SignalCollector(networks), Embedder(networks.trunk)
    return {name: collector.evidence(embed(part, name)) for name, part in parts.items()}
