"""Where the model finds the evidence for its suggestion."""

from __future__ import annotations

import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import tfgalve
from tfgalve.data.sources.reviews import Review
from tfgalve.errors import BadInput
from tfgalve.text import as_typed

if TYPE_CHECKING:
    from tfgalve.pipeline.model import Model


class HeatMaps:
    """The model is loaded for the first of them, so that labelling need not wait for it."""

    def __init__(self, run: Path) -> None:
        self.run, self._one_at_a_time = run, threading.Lock()

    @cached_property
    def model(self) -> Model:
        return tfgalve.load(self.run)

    def png(self, review: Review) -> bytes:
        with self._one_at_a_time:
            explained = self.model.explain(review.file())
        if as_typed(explained.suggestion_name[0]) != as_typed(review.suggestion):
            raise BadInput(f"{self.run} now suggests another class than the sheet does.")
        if not explained.heat_map_bytes[0]:
            raise BadInput("This kind of model makes none.")
        return explained.heat_map_bytes[0]
