"""Let `keras.models.load_model` find our classes, without importing Keras or them before then."""

import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import wrapt

MODULES = {
    "Cascade": "classifiers.photos.cascade",
    "Closeness": "classifiers.photos.closeness",
    "Head": "classifiers.photos.heads",
    "Look": "classifiers.photos.look",
    "VisionTransformer": "classifiers.photos.transformer",
    "Classifier": "classifiers.classifier",
    "FlipoutConv2D": "classifiers.flipout",
    "FlipoutDense": "classifiers.flipout",
    "FusedAdam": "adam",
    "Muon": "classifiers.muon",
    "OwnModel": "classifiers.own",
    "OwnTrunk": "classifiers.own",
    "PretrainedTrunk": "classifiers.pretrained",
    "Relabeller": "gwin.relabeller",
    "Reliability": "galve.reliability",
    "WGANGP": "gan.wgan",
    "WGWINGP": "gwin.wgwin",
}


@dataclass(frozen=True)
class LazyClass:
    """An entry of Keras's registry, until importing the class replaces it.

    The class itself can't be registered as Keras arrives: its own module may be the importer.
    """

    name: str

    def from_config(self, config: dict[str, Any]) -> Any:
        module = importlib.import_module(f"tfgalve.{MODULES[self.name]}")
        return getattr(module, self.name).from_config(config)


def register_with_keras() -> None:
    """Now if Keras has been imported, and otherwise as soon as it is."""
    wrapt.register_post_import_hook(_register, "keras")


def _register(keras: ModuleType) -> None:
    for name in MODULES:
        keras.saving.get_custom_objects().setdefault(f"tfgalve>{name}", LazyClass(name))
