"""`fit`: from the user's data to a certified run."""

import hashlib
import logging
import os
import time
from dataclasses import replace
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import numpy as np

from tfgalve.atomic import write_text
from tfgalve.data.history import History
from tfgalve.data.labelled import Labelled
from tfgalve.data.sources.options import DataOptions
from tfgalve.errors import BadInput
from tfgalve.pipeline.certification import conclude
from tfgalve.pipeline.comparison import compare
from tfgalve.pipeline.inheritance import GROUPING, resolve
from tfgalve.pipeline.inherited_images import collect_outliers
from tfgalve.pipeline.inspection import Plan, list_tables, plan_fit
from tfgalve.pipeline.model import Model
from tfgalve.pipeline.output_paths import check_inputs_outside
from tfgalve.report.inspection import write_splits
from tfgalve.run.ancestors import describe_ancestor
from tfgalve.run.calibration_store import write_calibration_sets
from tfgalve.run.folder import Run
from tfgalve.run.record import RunRecord
from tfgalve.run.schema import StoredGrouping, StoredSettings, serialize_settings
from tfgalve.run.stored_images import OUTLIERS_FILE, REVIEWED_FILE, write_images
from tfgalve.stages.settings import Settings
from tfgalve.stages.training_run import Trained, train_and_measure
from tfgalve.training.checkpoints import FOLDER, refuse_unless_resumable, unfinished_run
from tfgalve.training.cluster import join

LIBRARIES = ("tfgalve", "tensorflow", "keras", "tensorflow-probability", "numpy")
PLANNED_TRY_FILE = "planned-try.txt"

log = logging.getLogger(__name__)


def fit(
    data: Any,
    out: str | os.PathLike,
    *,
    start_from: str | os.PathLike | None = None,
    strangers: Any = None,
    reviewed: Any = (),
    **settings: Any,
) -> Model:
    """Train, certify and export a model. After an interruption, the same call resumes.

    Args:
        data: DATA as the command line takes it, (images, labels), or a `tf.data.Dataset`.
        out: a new folder for the run.
        start_from: an earlier run's folder. Its images keep their splits, its networks are trained
            further, and its settings hold unless they are given. `data` is the old and the new.
            Its strangers and reviewed images are inherited.
        strangers: images that the model must refuse, for training the gate. "none" drops the
            inherited ones.
        reviewed: filled review sheets. They are no random sample, so they are only trained on.
        settings: `max_error`, `minutes`, `classifier` and the other fields of `Settings`.

    Raises:
        BadInput: before any training.
        NotCertified: after it. The run is kept, for `tfgalve.recertify`.
    """
    started = time.monotonic()
    chosen, options, earlier = resolve(settings, start_from)
    extras = {"options": options, "earlier": earlier, "strangers": strangers, "reviewed": reviewed}
    model = fit_run(data, Path(out).expanduser(), chosen, started, **extras)
    if earlier:
        log.info("%s", compare(earlier.folder, model))
    return model


def fit_run(
    data: Any,
    out: Path,
    settings: Settings,
    started: float,
    *,
    options: DataOptions | None = None,
    earlier: Run | None = None,
    strangers: Any = None,
    reviewed: Any = (),
) -> Model:
    """`started` is when the user's minutes began. Nothing is written until the input is good."""
    cluster = join()
    chiefs, out = out, cluster.folder(out)
    refuse_unless_resumable(out)
    reviewed = list_tables(reviewed)
    check_inputs_outside(out, [data, strangers, earlier and earlier.folder, *reviewed])
    # Only the chief records its attempt in the ancestors.
    ancestors = [earlier, *earlier.ancestors] if earlier and out == chiefs else []
    if ancestors:
        _check_parent_writable(ancestors[0])
    tries = earlier.tries.list_attempts() if earlier else []
    try_number = _read_planned_try(chiefs) or len(tries) + 1
    plan = plan_fit(data, settings, options, earlier, reviewed, try_number)
    splits, classifier = plan.splits, plan.classifier
    log.info("%s\n", plan.inspection)
    if plan.inspection.problem:
        raise BadInput(plan.inspection.problem)
    history = splits.history
    outliers = collect_outliers(
        strangers, earlier, history, classifier.shape, plan.inspection.bit_depth, settings.seed
    )
    strangers = outliers.images if outliers else None
    if outliers:
        history = _add_outliers(history, outliers)
    classifier.prepare(splits.tune, plan.class_names)

    identity = serialize_settings(_settings(settings, plan)) | {
        "the data": _digest(plan.class_names, *splits.contents, strangers),
        "the classifier's weights": _digest(*classifier.weights),
        "library versions": _versions(),
        "--from": earlier and earlier.networks.digest(),
    }
    # A worker that split other data might train on the chief's certify images.
    if not cluster.all_have(_digest(identity)):
        raise BadInput(
            "The workers differ in their data, options or library versions. Give each the same."
        )
    with unfinished_run(out, identity) as checkpoints, cluster.staying_together():
        write_text(checkpoints / PLANNED_TRY_FILE, str(try_number))
        write_splits(out / "splits.csv", splits, plan.class_names)
        trained = train_and_measure(
            splits,
            len(plan.class_names),
            strangers,
            classifier,
            settings,
            started=started,
            cluster=cluster,
            logs=out / "logs",
            checkpoints=checkpoints,
            earlier=earlier,
        )
        record = replace(
            _record(plan, settings, trained, earlier),
            grouping=_grouping(options or DataOptions()),
            strangers=0 if strangers is None else len(strangers),
            reviewed=len(plan.reviewed or ()),
            ancestors=[describe_ancestor(each.folder, each.record, out) for each in ancestors],
            fit_digest=_digest(identity),
        )
        networks, held_out_evidence = trained.networks, trained.held_out
        write_images(out / REVIEWED_FILE, plan.reviewed)
        write_images(out / OUTLIERS_FILE, outliers)
        write_calibration_sets(Run(out, record), plan.inherited_sets)
        run = Run.create(out, record, networks, held_out_evidence, trained.samples, history, tries)
        return conclude(run, settings.budget(plan.class_names))


def _read_planned_try(out: Path) -> int | None:
    """A resumed fit must size its splits as before, whatever attempts were recorded since."""
    path = out / FOLDER / PLANNED_TRY_FILE
    return int(path.read_text("utf-8")) if path.exists() else None


def _add_outliers(history: History, outliers: Labelled) -> History:
    additions = outliers[~np.isin(outliers.fingerprints, history.known.fingerprints)]
    return history + History.of_strangers(additions) if additions else history


def _check_parent_writable(parent: Run) -> None:
    """Otherwise one could start from `parent` repeatedly, until an attempt passed by chance."""
    try:
        parent.attempt_file.check_writable()
    except OSError as error:
        raise BadInput(
            f"Can't write {parent.attempt_file.path} ({error}), where this fit must be counted as "
            f"a try. Make {parent.folder} writable, or copy it to a writable directory and give "
            "that copy to --from from now on."
        ) from error


def _grouping(options: DataOptions) -> StoredGrouping:
    named = {name: getattr(options, name) for name in GROUPING}
    grouping = {name: name == "groups" or x for name, x in named.items() if x is not None}
    return cast(StoredGrouping, grouping)


def _record(plan: Plan, settings: Settings, trained: Trained, earlier: Run | None) -> RunRecord:
    found, networks = plan.inspection, trained.networks
    lengths = {
        stage: {"steps": effort["steps"], "images": found.splits["train"]}
        for stage, effort in trained.efforts.items()
    }
    for stage, before in (earlier.record.full_length if earlier else {}).items():
        lengths[stage] = max(before, lengths.get(stage, before), key=lambda x: x["steps"])
    return RunRecord(
        class_names=plan.class_names,
        shape=plan.classifier.shape,
        bit_depth=found.bit_depth,
        settings=_settings(settings, plan),
        splits=plan.splits.sizes,
        set_aside=found.splits["unused"],
        relatives=[*map(str, found.relatives)],
        strata=found.strata,
        conflicts=found.conflicts,
        unreadable=found.unreadable,
        skipped={reason: len(names) for reason, names in found.skipped.items()},
        versions=_versions(),
        training=trained.efforts,
        networks=[*networks.get_models_by_key()],
        weights_digest=networks.digest(),
        chosen=networks.choices,
        options=trained.held_out.options,
        fitted=date.today().isoformat(),
        sample_files=trained.samples.origins.tolist(),
        started_from=str(earlier.folder) if earlier else None,
        full_length=lengths,
    )


def _settings(settings: Settings, plan: Plan) -> StoredSettings:
    return cast(StoredSettings, vars(settings) | {"classifier": plan.classifier.name})


def _versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in LIBRARIES}


def _digest(*values: Any) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
    return digest.hexdigest()
