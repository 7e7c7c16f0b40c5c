"""Put images through a frozen trunk, once."""

import logging
from functools import cached_property
from pathlib import Path

import keras
import numpy as np

from tfgalve.atomic import replacing
from tfgalve.data.labelled import Labelled, hashes
from tfgalve.decision.batched import SMALL_BATCH, Batched
from tfgalve.decision.networks import digest_of, get_digest_options
from tfgalve.progress import image_bar

PIECE = 128

log = logging.getLogger(__name__)


class Embedder:
    """Without a trunk it changes nothing.

    A `cache` folder keeps each image's features under the trunk's digest and the image's hash.
    With `read_only`, features that it lacks are computed but not stored.
    """

    def __init__(
        self, trunk: keras.Model | None, cache: Path | None = None, *, read_only: bool = False
    ) -> None:
        self.trunk, self.cache, self.read_only = trunk, cache, read_only
        self.batched = Batched(lambda pixels: trunk and trunk(pixels), size=SMALL_BATCH)

    def __call__(self, split: Labelled, name: str) -> Labelled:
        if not self.trunk:
            return split
        pieces = []
        with image_bar(f"Features of the {name} images", len(split)) as bar:
            for start in range(0, len(split), PIECE):
                pieces.append(self.pixels(split[start : start + PIECE].images))
                bar.update(len(pieces[-1]))
        return split.holding(np.concatenate(pieces))

    def pixels(self, pixels: np.ndarray) -> np.ndarray:
        if not self.trunk:
            return pixels
        if not self.cache:
            return self.batched(pixels)
        keys = hashes(image.tobytes() for image in pixels)
        if (new := np.array([key not in self._known for key in keys.tolist()])).any():
            features = self.batched(pixels[new])
            if not self.read_only:
                self.cache.mkdir(exist_ok=True)
                with replacing(self.cache / f"{self._digest}-{keys[new][0]:x}.npz") as draft:
                    np.savez(draft, keys=keys[new], features=features)
            self._known.update(zip(keys[new].tolist(), features, strict=True))
        return np.stack([self._known[key] for key in keys.tolist()])

    @cached_property
    def _digest(self) -> str:
        assert self.trunk
        return digest_of(get_digest_options(self.trunk), self.trunk.weights)[:16]

    @cached_property
    def _known(self) -> dict[int, np.ndarray]:
        known: dict[int, np.ndarray] = {}
        for path in self.cache.glob(f"{self._digest}-*.npz") if self.cache else ():
            with np.load(path) as piece:
                known.update(zip(piece["keys"].tolist(), piece["features"], strict=True))
        return known
