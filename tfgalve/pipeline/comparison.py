"""`compare`: several runs side by side, on images that none of them has learnt from."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from tfgalve.data.sources.options import DataOptions
from tfgalve.data.sources.reading import open_source
from tfgalve.errors import BadInput
from tfgalve.pipeline.fresh_labels import measure, read_fresh
from tfgalve.pipeline.model import Model
from tfgalve.report.comparison import Comparison
from tfgalve.run.folder import Run
from tfgalve.selection.certificate import PolicyCertificate
from tfgalve.selection.policy import Evidence, tally


@dataclass(frozen=True)
class Shared:
    """Each run's evidence on the same images, which are `of` some split or of the user's data."""

    of: str
    evidence: list[Evidence]


def compare(*runs: str | os.PathLike | Model, data: Any = None, **options: Any) -> Comparison:
    """Set runs or models side by side. Nothing in them changes.

    They are counted on the images that all of them have held out, or with `data` on those of its
    images that are new to all, as `evaluate` takes them. `options` say how to read it.
    """
    if len(runs) < 2:
        raise BadInput("Give at least two runs to compare.")
    opened = [x.run if isinstance(x, Model) else Run.open(Path(x).expanduser()) for x in runs]
    reading = DataOptions(**options)
    if data is None and any(value is not None for value in vars(reading).values()):
        raise BadInput("Options such as --group say how to read DATA. Give that too, with --data.")
    shared = _held_out_by_all(opened) if data is None else _new_to_all(opened, data, reading)
    columns = [
        _column(run, _certificate(given, run), shared.evidence[at] if shared else None)
        for at, (given, run) in enumerate(zip(runs, opened, strict=True))
    ]
    return (
        Comparison(columns, shared.of, shared.evidence[0].images) if shared else Comparison(columns)
    )


def _certificate(given: object, run: Run) -> PolicyCertificate | None:
    """A model keeps its own, whatever its run has been certified for since."""
    if isinstance(given, Model):
        return given.certificate
    return run.certificate() if run.is_certified else None


def _column(
    run: Run, certificate: PolicyCertificate | None, shared: Evidence | None
) -> dict[str, Any]:
    missed = certificate.max_missed or () if certificate else ()
    split, own = run.held_out.reported

    def counted(evidence: Evidence | None) -> dict[str, float] | None:
        return tally(certificate.policy, evidence).as_json() if certificate and evidence else None

    return {
        "run": str(run.folder),
        "fitted": run.record.fitted,
        "classifier": run.record.settings["classifier"],
        "class_names": run.class_names,
        "train_images": run.record.splits["train"],
        "training_seconds": round(sum(x["seconds"] for x in run.record.training.values()), 1),
        "promise": certificate and certificate.promise,
        "max_error": certificate and certificate.max_error,
        "confidence_level": certificate and certificate.confidence_level,
        "per_class": certificate and certificate.budget.per_class,
        "max_missed": {",".join(each.classes): each.max_missed for each in missed},
        "try_number": certificate and certificate.try_number,
        "split": split,
        "own": counted(own),
        "shared": counted(shared),
    }


def _held_out_by_all(runs: Sequence[Run]) -> Shared | None:
    """Test images come first, since certify images have had a say in the thresholds."""
    if not all(run.has_history for run in runs):
        return None
    for of, splits in (("test", ["test"]), ("certify", ["certify", "test"])):
        keys, evidence = zip(*(_keyed(run, splits) for run in runs), strict=True)
        if (rows := _common_rows(keys)) is not None:
            return Shared(of, [each[at] for each, at in zip(evidence, rows, strict=True)])
    return None


def _keyed(run: Run, splits: list[str]) -> tuple[list[str], Evidence]:
    """The evidence of these splits, and for each image its content and the name of its class."""
    fitted = run.as_fitted
    parts = {name: part for name in splits if (part := getattr(fitted, name))}
    if not parts:
        return [], fitted.certify[np.arange(0)]
    prints = np.concatenate([run.history.fingerprints_of(name) for name in parts])
    labels = np.concatenate([part.labels for part in parts.values()])
    signals = {
        name: np.concatenate([part.signals[name] for part in parts.values()])
        for name in fitted.certify.signals
    }
    keys = [f"{x} {run.class_names[label]}" for x, label in zip(prints, labels, strict=True)]
    return keys, Evidence(signals, labels, np.arange(len(labels)))


def _new_to_all(runs: Sequence[Run], data: Any, options: DataOptions) -> Shared:
    """An answer on an image of a class that the run lacks is wrong."""
    source, widest_first = (
        open_source(data, options),
        sorted(runs, key=lambda x: -len(x.class_names)),
    )
    names = [*dict.fromkeys(name for run in widest_first for name in run.class_names)]
    reading = replace(options, groups=None)  # They are in the source by now.
    fresh = [read_fresh(x, source, reading, only_test=True, class_names=names).images for x in runs]
    if (rows := _common_rows([[*map(str, images.origins)] for images in fresh])) is None:
        raise BadInput(
            "Each of these images is related to what one of the runs has learnt from. Bring "
            "images that are new to them all."
        )
    evidence = []
    for run, images, at in zip(runs, fresh, rows, strict=True):
        own = {name: label for label, name in enumerate(run.class_names)}
        labels = np.array([own.get(name, len(own)) for name in names])[images.labels[at]]
        evidence.append(measure(run.networks, {"test": replace(images[at], labels=labels)})["test"])
    return Shared("data", evidence)


def _common_rows(keys: Sequence[list[str]]) -> list[np.ndarray] | None:
    arrays = [np.array([*_number_repeats(each)], str) for each in keys]
    common = reduce(np.intersect1d, arrays)
    return (
        [np.intersect1d(x, common, return_indices=True)[1] for x in arrays] if len(common) else None
    )


def _number_repeats(keys: list[str]) -> Iterator[str]:
    """Make `keys` unique, so that the n-th repeat in one run pairs with the n-th in another."""
    counts: Counter[str] = Counter()
    for key in keys:
        counts[key] += 1
        yield f"{key} {counts[key]}"
