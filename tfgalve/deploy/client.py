"""A client for a model on `tensorflow_model_server`."""

import math
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tenacity

from tfgalve.answers import Answers
from tfgalve.data.images.files import in_batches, read_encoded
from tfgalve.data.sources.inputs import portions
from tfgalve.defaults import MODEL_NAME, TIMEOUT_SECONDS
from tfgalve.deploy.transports import Busy, Grpc, Rest, Target, UnknownLabel
from tfgalve.errors import BadInput, ServerError
from tfgalve.png import as_png
from tfgalve.progress import image_bar

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 8
# A rollback moves this label. Without a label, the highest loaded version answers.
USUAL_LABEL = "stable"
# How long a server without that label is taken to stay so.
UNLABELLED_SECONDS = 10
PINNING_URL = re.compile("/v1/models/[^/]+/(versions|labels)/")


class Client:
    """Answers as `tfgalve.load(run).predict` does. Over REST it never imports TensorFlow.

    Args:
        url: `http://HOST:8501`, `grpc://HOST:8500` or `unix:/PATH`; https and grpcs add TLS.
        name: the model's name on the server.
        version, label: pin one of them; otherwise the version labelled "stable" answers, or
            if there is none, the highest.
        batch_size: the most images in one request.
        timeout: seconds to wait for each reply.
        retries: how often to try again while the server says that it is busy.
    """

    def __init__(
        self,
        url: str,
        name: str = MODEL_NAME,
        *,
        version: int | None = None,
        label: str | None = None,
        batch_size: int = 32,
        timeout: float = TIMEOUT_SECONDS,
        retries: int = 4,
    ) -> None:
        if version is not None and label is not None:
            raise BadInput("A request can pin a version or a label, but not both. Give one.")
        if batch_size < 1 or timeout <= 0 or retries < 0:
            raise BadInput("batch_size and timeout must be above 0, and retries at least 0.")
        if not url.startswith(("http://", "https://", "grpc://", "grpcs://", "unix:")):
            raise BadInput(
                f"{url!r} must start with http://, https://, grpc://, grpcs:// or unix:."
            )
        target = Target(url, name, version, timeout)
        self.transport = Rest(target) if url.startswith("http") else Grpc(target)
        self.batch_size = batch_size
        self.retries = retries
        self.label = label
        self.pinned = (version, label) != (None, None) or bool(PINNING_URL.search(url))
        self.unlabelled_until = -math.inf

    def predict(self, images: Any) -> Answers:
        """Decide on one image or many, in any form that a model's `predict` takes."""
        return Answers.joined(self.stream(images))

    def stream(self, images: Any) -> Iterator[Answers]:
        """Like `predict`, a request at a time."""
        for batch in in_batches(image_bar("Deciding", 0, _encoded(images)), self.batch_size):
            yield Answers.from_outputs([self._request(batch.contents)], batch.paths)

    def _request(self, batch: list[bytes]) -> dict[str, np.ndarray]:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Busy),
            stop=tenacity.stop_after_attempt(self.retries + 1),
            wait=tenacity.wait_exponential(FIRST_PAUSE, LONGEST_PAUSE),
            reraise=True,
        )
        try:
            return retrying(self._send, batch)
        except Busy as busy:
            raise ServerError(f"{busy} Gave up after {self.retries + 1} tries.") from busy

    def _send(self, batch: list[bytes]) -> dict[str, np.ndarray]:
        if not self.pinned and time.monotonic() >= self.unlabelled_until:
            try:
                return self.transport.send(batch, USUAL_LABEL)
            except UnknownLabel:
                self.unlabelled_until = time.monotonic() + UNLABELLED_SECONDS
        return self.transport.send(batch, self.label)


def _encoded(images: Any) -> Iterator[tuple[Path | str, bytes]]:
    for portion in portions(images):
        for image in portion:
            yield (image, read_encoded(image)) if isinstance(image, Path) else ("", as_png(image))
