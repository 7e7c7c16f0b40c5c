"""A certified model, as Python programs use it."""

import copy
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tfgalve.answers import Answers, Explanations
from tfgalve.atomic import WriteError, as_json
from tfgalve.data.images.loading import Loaded, stream_images
from tfgalve.decision.batched import BATCH_SIZE, SMALL_BATCH, Batched
from tfgalve.decision.graph import DecisionGraph
from tfgalve.decision.samples import Samples, nearest_rows
from tfgalve.deploy.export import publish
from tfgalve.report.findings import Findings
from tfgalve.report.summary import describe
from tfgalve.run.certificate_schema import serialize_certificate
from tfgalve.run.folder import Run
from tfgalve.run.schema import CERTIFICATE_FILE
from tfgalve.selection.certificate import PolicyCertificate
from tfgalve.templating import render


class Model:
    """Get one from `tfgalve.fit` or `tfgalve.load`. Printing it gives its summary."""

    def __init__(self, run: Run, certificate: PolicyCertificate) -> None:
        self.run = run
        self.certificate = certificate
        self.class_names = run.class_names
        policy = certificate.policy
        self.graph = DecisionGraph(
            run.networks.used_by(policy), policy, run.shape, run.class_names, run.bit_depth
        )
        size = SMALL_BATCH if run.networks.trunk else BATCH_SIZE
        self._decide = Batched(self.graph.from_pixels, size=size)
        self._explain = Batched(self.graph.explain, "Explaining", size)
        networks = self.graph.networks
        self._describe = Batched(lambda x: networks.describe(networks.embed(x)), size=size)

    @cached_property
    def findings(self) -> Findings:
        return Findings(self.run.record, self.run.held_out, self.certificate)

    def predict(self, images: Any) -> Answers:
        """Decide on one image or many: files, folders, arrays, PIL images or a `tf.data` set."""
        return Answers.joined(self.stream(images))

    def stream(self, images: Any) -> Iterator[Answers]:
        """Like `predict`, a batch at a time, so that `images` need not fit in memory, or end."""
        for batch in self._load(images):
            yield Answers.from_outputs([self._decide(batch.pixels, batch.problems)], batch.paths)

    def explain(self, images: Any) -> Explanations:
        """Like `predict`, with every stage run on every image. It keeps them all in memory."""
        pixels, problems, paths = Loaded.joined(self._load(images), self.run.shape)
        outputs = self._explain(pixels, problems)
        answers = vars(Answers.from_outputs([outputs], paths))
        answers |= self._nearest(pixels, valid=problems == "")
        return Explanations(**outputs | answers, pixels=pixels, class_names=self.class_names)

    def _nearest(self, pixels: np.ndarray, valid: np.ndarray) -> dict[str, np.ndarray]:
        samples, rows = self._samples, np.empty((len(pixels), 0), int)
        if len(pixels) and len(samples.train_features):
            rows = nearest_rows(self._describe(pixels), samples.train_features.astype(np.float32))
        return {
            "nearest": np.where(valid[:, None], samples.train_origins.astype(str)[rows], ""),
            "nearest_label": np.where(valid[:, None], samples.train_labels.astype(int)[rows], -1),
        }

    @cached_property
    def _samples(self) -> Samples:
        return self.run.samples

    def _load(self, images: Any) -> Iterator[Loaded]:
        return stream_images(images, self.run.shape, self.run.bit_depth)

    def export(self, to: str | os.PathLike) -> Path:
        """Write `to/<next version>` for `tensorflow_model_server`, and return that folder."""
        samples = self.run.samples
        expected = self.certificate.policy.answers(self.run.sample_signals)
        assets = {
            CERTIFICATE_FILE: as_json(serialize_certificate(self.certificate)),
            "class_names.json": as_json(self.class_names),
        }
        try:
            return publish(self.graph, Path(to).expanduser(), assets, samples.images, expected)
        except OSError as error:
            raise WriteError(
                f"Can't export to {to} ({error}). No version was added. Free some disk space, or "
                "choose a directory that is writable."
            ) from error

    def summary(self) -> dict[str, Any]:
        """The certificate and the figures behind it, as plain values."""
        return {"run": str(self.run.folder), **copy.deepcopy(self.findings.summary)}

    def __str__(self) -> str:
        return describe(self.summary())

    def __repr__(self) -> str:
        return f"<tfgalve model in {self.run.folder}. {self.certificate.promise}>"

    def _repr_html_(self) -> str:
        return render("model", summary=self.summary())


def load(run: str | os.PathLike) -> Model:
    """Open a run folder. Raises `NotCertified` if it has no certificate for its weights."""
    opened = Run.open(Path(run).expanduser())
    return Model(opened, opened.certificate())
