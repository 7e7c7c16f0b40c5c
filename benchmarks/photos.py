"""A run on photos beside a frozen trunk with logistic regression: errors, hand-offs and speed.

pip install scikit-learn
python benchmarks/photos.py RUN FRESH.csv FEATURES.npz

FRESH.csv has the `path` and `label` of photos that the run never saw; set_aside.py writes one.
FEATURES.npz keeps the baseline's features, for the next time.
"""

import io
import os
import sys
from contextlib import suppress
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"

import tfgalve  # It sets TensorFlow's environment, for the baseline too.

# isort: split
import numpy as np
import tensorflow as tf
from frozen_trunk import BATCH, decoded, features_of, logistic_regression, trunk
from PIL import Image
from timing import HEADER, in_turns, show

from tfgalve.deploy.export import next_version
from tfgalve.pipeline.model import Model

ROUNDS, TIMED_IMAGES, TIMED_SINGLY = 3, 128, 48


def quality(model: Model, fresh: np.ndarray, cache: Path) -> None:
    """For its errors the baseline learns every label. For its hand-offs, it too must certify."""
    known = _sheet(model.run.folder / "splits.csv")
    features, unseen = (features_of(x["path"].tolist(), cache) for x in (known, fresh))
    labels, certifying = known["class_name"], known["split"] == "certify"
    on_all = logistic_regression(features, labels)
    on_the_rest = logistic_regression(features[~certifying], labels[~certifying])
    threshold = np.inf
    with suppress(tfgalve.NotCertified):
        threshold = tfgalve.certify(
            on_the_rest.predict_proba(features[certifying]).max(1),
            on_the_rest.predict(features[certifying]) == labels[certifying],
            model.certificate.max_error,
            groups=known["group"][certifying],
        ).threshold

    answers, truth = model.predict(fresh["path"].tolist()), fresh["label"]
    wrong = [x != truth for x in (on_all.predict(unseen), on_the_rest.predict(unseen))]
    wrong.append(answers.suggestion_name != truth)
    answered = on_the_rest.predict_proba(unseen).max(1) >= threshold, answers.label >= 0
    print(f"{len(known):,} labels, of which {certifying.sum():,} certify; {len(fresh):,} fresh.")
    print("| | baseline, on all labels | on those that don't certify | tfgalve |")
    print("| wrong |", *(f"{x.mean():.1%} |" for x in wrong))
    print("| handed off | |", *(f"{1 - x.mean():.1%} |" for x in answered))
    rates = (
        x[some].sum() / max(some.sum(), 1) for x, some in zip(wrong[1:], answered, strict=True)
    )
    print("| wrong among the answers | |", *(f"{rate:.1%} |" for rate in rates))


def speed(model: Model, fresh: np.ndarray) -> None:
    base = model.run.folder / "saved_model"
    export = tf.saved_model.load(base / str(int(next_version(base).name) - 1))
    serve = export.signatures["serving_default"]
    paths = np.random.default_rng(0).choice(fresh["path"], TIMED_IMAGES, replace=False)
    pixels, files = decoded(paths), tf.constant([*map(_jpeg, paths)])
    print(HEADER)
    for size, count in ((BATCH, TIMED_IMAGES), (1, TIMED_SINGLY)):
        raw, encoded = (tf.split(x[:count], count // size) for x in (pixels, files))
        calls = (
            lambda raw=raw: [trunk()(batch) for batch in raw],
            lambda encoded=encoded: [serve(image_bytes=batch) for batch in encoded],
        )
        show(f"an image, in batches of {size}", *in_turns(calls, ROUNDS) / count, "ms")


def _jpeg(path: str) -> bytes:
    if (image := Image.open(path)).format == "JPEG":
        return Path(path).read_bytes()
    image.save(contents := io.BytesIO(), "JPEG", quality=90)
    return contents.getvalue()


def _sheet(path: Path) -> np.ndarray:
    return np.genfromtxt(path, None, delimiter=",", names=True, encoding="utf-8-sig")


def main(run: str, fresh: str, cache: str) -> None:
    model, rows = tfgalve.load(run), _sheet(Path(fresh))
    quality(model, rows, Path(cache))
    speed(model, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
