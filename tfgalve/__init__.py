"""Image classifiers that accept, relabel or reject, with a certified error budget."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from tfgalve.data import SAMPLE
from tfgalve.errors import BadInput, NotCertified, ServerError
from tfgalve.processor import choose_kernels
from tfgalve.quiet import import_tensorflow
from tfgalve.registration import register_with_keras

if TYPE_CHECKING:
    from tfgalve.deploy.client import Client
    from tfgalve.pipeline.certification import recertify
    from tfgalve.pipeline.comparison import compare
    from tfgalve.pipeline.evaluation import evaluate
    from tfgalve.pipeline.fitting import fit
    from tfgalve.pipeline.inspection import inspect
    from tfgalve.pipeline.model import load
    from tfgalve.production.picking import pick
    from tfgalve.production.suspects import suspects
    from tfgalve.selection.thresholds import certify

__all__ = [
    "SAMPLE",
    "BadInput",
    "Client",
    "NotCertified",
    "ServerError",
    "certify",
    "compare",
    "evaluate",
    "fit",
    "inspect",
    "load",
    "pick",
    "recertify",
    "suspects",
]

# TensorFlow reads these once, as it is imported.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
choose_kernels()

register_with_keras()

_KERAS_PACKAGES = ("classifiers", "galve", "gan", "gwin")
_HOMES = {
    "Client": "deploy.client",
    "certify": "selection.thresholds",
    "compare": "pipeline.comparison",
    "evaluate": "pipeline.evaluation",
    "fit": "pipeline.fitting",
    "inspect": "pipeline.inspection",
    "load": "pipeline.model",
    "pick": "production.picking",
    "recertify": "pipeline.certification",
    "suspects": "production.suspects",
}


def __getattr__(name: str) -> Any:
    """Import on first use: TensorFlow takes seconds, and `certify` does without it."""
    if name in _KERAS_PACKAGES:
        import_tensorflow()
        return importlib.import_module(f"tfgalve.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'tfgalve' has no attribute {name!r}")
    if _HOMES[name].startswith(("pipeline", "production")):
        import_tensorflow()
    return getattr(importlib.import_module(f"tfgalve.{_HOMES[name]}"), name)
