"""How the networks are trained: our way, or as the papers publish. It imports no TensorFlow."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfgalve.stages.settings import Settings


@dataclass(frozen=True)
class Schedule:
    """How a classifier is trained. Without a `shift`, the images' framing sets it."""

    optimizer: str
    epochs: int
    shift: int | None = None
    mirror: bool = False


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Epochs and step counts are for runs without `minutes` or `steps`."""

    title: str

    uses_pretrained: bool
    """Whether photos go through a pretrained trunk by default."""
    usual_schedule: Schedule
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    """By architecture, where it is not the usual one."""
    architecture_options: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    kl_share: float
    """Of the ELBO's KL term. All of it costs accuracy on sets of this size."""
    scores: tuple[str, ...]

    critic_like_classifier: bool
    gan_batch: int
    gan_rate: float
    critic_steps: int

    galve_architecture: str
    """Of the classifier in GALVE's tables."""
    gan_width: int
    gan_steps: int
    reliability_steps: int
    expansions: tuple[float, ...]
    made_up_negatives: bool
    uses_gate: bool
    """Whether R is a gate by default."""

    gwin_width: int
    gwin_steps: int
    uses_encoder: bool

    def schedule(self, architecture: str) -> Schedule:
        return self.schedules.get(architecture, self.usual_schedule)


OURS = Recipe(
    title="tfgalve's",
    uses_pretrained=True,
    usual_schedule=Schedule("muon", epochs=15),
    kl_share=0.1,
    scores=("margin", "entropy", "certainty", "galve"),
    critic_like_classifier=False,
    gan_batch=64,
    gan_rate=1e-3,
    critic_steps=2,
    galve_architecture="bnn",
    gan_width=32,
    gan_steps=500,
    reliability_steps=4000,
    expansions=(4.0, 8.0, 2.0),
    made_up_negatives=True,
    uses_gate=True,
    gwin_width=16,
    gwin_steps=700,
    uses_encoder=True,
)

# docs/methods.md says which of these are published, and which we had to choose.
PAPERS = Recipe(
    title="The published",
    uses_pretrained=False,
    usual_schedule=Schedule("adam", epochs=30, shift=0),
    schedules={"resnet56": Schedule("sgd", epochs=164, shift=4, mirror=True)},
    architecture_options={"lenet": {"draw_convolutions": True}},
    kl_share=1.0,
    scores=("galve",),
    critic_like_classifier=True,
    gan_batch=128,
    gan_rate=1e-4,
    critic_steps=5,
    galve_architecture="resnet56",
    gan_width=128,
    gan_steps=100_000,
    reliability_steps=10_000,
    expansions=(1.1,),
    made_up_negatives=False,
    uses_gate=False,
    gwin_width=64,
    gwin_steps=200_000,
    uses_encoder=False,
)


def recipe_for(settings: Settings) -> Recipe:
    return PAPERS if settings.paper else OURS
