"""`inspect`: read the data, find its relatives and split it, as `fit` does before it trains."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfgalve.data.calibration_sets import CalibrationSet
from tfgalve.data.images.files import is_path
from tfgalve.data.labelled import Labelled
from tfgalve.data.reviewed import read_reviewed
from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import open_source, read_dataset, usual_shape
from tfgalve.data.splits import Splits, plan_splits
from tfgalve.errors import BadInput
from tfgalve.pipeline.calibration_reuse import guard_splits
from tfgalve.pipeline.earlier_data import read_again
from tfgalve.pipeline.inheritance import resolve
from tfgalve.pipeline.inherited_images import collect_reviewed
from tfgalve.pipeline.output_paths import check_splits_path
from tfgalve.report.inspection import Inspection, write_splits
from tfgalve.run.folder import Run
from tfgalve.stages.classifier_sources import ClassifierSource, choose_classifier
from tfgalve.stages.settings import Settings


@dataclass(frozen=True)
class Plan:
    classifier: ClassifierSource
    class_names: list[str]
    splits: Splits
    inspection: Inspection
    reviewed: Labelled | None
    inherited_sets: list[CalibrationSet]


def inspect(
    data: Any,
    *,
    splits: str | os.PathLike | None = None,
    start_from: str | os.PathLike | None = None,
    reviewed: Any = (),
    **settings: Any,
) -> Inspection:
    """Show what `fit` would make of some data, without training or downloading anything.

    Args:
        splits: a CSV to write, with each image's path, class, split and group.
        start_from, reviewed, settings: as for `fit`, whose splits these are.
    """
    reviewed = list_tables(reviewed)
    splits_path = None if splits is None else Path(splits).expanduser()
    if splits_path:
        check_splits_path(splits_path, data, [start_from, *reviewed])
    plan = plan_fit(data, *resolve(settings, start_from), reviewed)
    if splits_path:
        write_splits(splits_path, plan.splits, plan.class_names)
    return plan.inspection


def list_tables(reviewed: Any) -> list[str | os.PathLike]:
    """Return the argument `reviewed`, which is one path or several, as a list."""
    return [reviewed] if is_path(reviewed) else [*(reviewed or ())]


def plan_fit(
    data: Any,
    settings: Settings,
    options: DataOptions | None,
    earlier: Run | None,
    reviewed: Any,
    try_number: int | None = None,
) -> Plan:
    """`try_number` sizes the certify split. By default it is the parent run's next one."""
    source = open_source(data, options)
    same = earlier and str(settings.classifier) == earlier.record.settings["classifier"]
    usual = earlier.shape if earlier and same else usual_shape(source)
    classifier = choose_classifier(settings, usual)
    if earlier and tuple(classifier.shape) != earlier.shape:
        raise BadInput(
            f"{classifier.name} reads images at {[*classifier.shape]}, and {earlier.folder} knows "
            f"its own at {[*earlier.shape]}. Keep its classifier, or fit without --from."
        )
    dataset = read_again(source, earlier) if earlier else read_dataset(source, classifier.shape)
    del source
    names, sheets = dataset.class_names, list_tables(reviewed)
    given = read_reviewed(sheets, classifier.shape, names, dataset.bit_depth) if sheets else None
    reviewed_images = collect_reviewed(given, earlier, dataset)
    splits = plan_splits(
        dataset,
        settings.budget(names),
        settings.seed,
        options,
        only_val=settings.held_out == "val",
        pretrained=classifier.is_pretrained,
        reviewed=reviewed_images,
        history=earlier.history if earlier else None,
        try_number=try_number or (earlier.tries.next_number if earlier else 1),
    )
    inherited_sets: list[CalibrationSet] = []
    if earlier:
        splits, check = guard_splits(earlier, splits, sum(map(len, dataset.parts.values())))
        inherited_sets = check.sets
    inspection = Inspection.of(dataset, splits, earlier)
    return Plan(classifier, names, splits, inspection, reviewed_images, inherited_sets)
