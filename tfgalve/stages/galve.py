"""Train the WGAN-GP, then R, and choose c."""

import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from tfgalve.adam import FusedAdam
from tfgalve.classifiers.muon import Muon
from tfgalve.data.batches import to_inputs
from tfgalve.decision.batched import Batched
from tfgalve.galve import Reliability
from tfgalve.galve.strangers import Kind, drawn_from, kind_numbers, make_strangers
from tfgalve.gan import WGANGP
from tfgalve.selection.search import GATE_PASSES, gate_threshold
from tfgalve.stages.context import StageContext
from tfgalve.stages.warm_start import carry_over
from tfgalve.training.tensorboard import GRID_COLUMNS, StageLog
from tfgalve.training.time_budget import Length

# Of R's training, the share that goes into trying each c.
TRIAL_SHARE = 0.04
# So short a trial is noisy: a later c must refuse this much more to be chosen.
TRIAL_GAIN = 0.02
# A gate that refuses fewer of the tune split's strangers isn't worth the answers that it costs.
GATE_MUST_REFUSE = 0.25
PROBED_IMAGES = 2000
TIGHTENED_ON = 10_000


def new_gan(context: StageContext) -> WGANGP:
    generator, critic = context.space.gan_generator(), context.space.critic(1, width=32)
    gan = WGANGP(generator, critic, critic_steps=context.recipe.critic_steps)
    context.warmed("gan", context.seeded("gan", gan).generator)
    if earlier := context.warm.models.get("reliability"):  # A run keeps R in the critic's place.
        carry_over(earlier.network, critic)
    return gan


def train_gan(context: StageContext, gan: WGANGP) -> None:
    shape = (GRID_COLUMNS, gan.generator.input_shape[-1])
    noise = context.rng("watched z").standard_normal(shape, np.float32)

    def make_batch(_: int, rng: np.random.Generator) -> np.ndarray:
        return context.random_inputs(rng)

    def watch(log: StageLog) -> None:
        log.images("real and G(z)", context.watched, gan(noise))

    length = context.allot("gan", context.recipe.gan_steps)
    context.trainer.train("gan", gan, context.gan_optimizers(), make_batch, length, watch)


def plain_critic(context: StageContext, gan: WGANGP) -> Reliability:
    """GALVE's baseline: an R that is the critic as it stands."""
    return Reliability.from_gan(gan, context.watched)


def train_reliability(
    context: StageContext, gan: WGANGP, strangers: np.ndarray | None
) -> Reliability:
    """Half of the user's `strangers` are trained on. c is chosen on the others."""
    settings, recipe = context.settings, context.recipe
    negatives: Sequence[Kind] = context.space.negatives if recipe.made_up_negatives else ()
    if strangers is not None:
        negatives = (*negatives, drawn_from(to_inputs(strangers[::2])))
    length = context.allot("reliability", recipe.reliability_steps)
    expansions = [settings.expansion] if settings.expansion else recipe.expansions
    start = partial(Reliability.from_gan, gan, context.watched, heads=1 + len(set(negatives)))
    if earlier := context.warm.models.get("reliability"):
        best, others = start(expansion=settings.expansion or earlier.expansion), []
        carry_over(earlier.network, best.network)
    else:
        best, *others = (start(expansion=c) for c in expansions[: 1 if settings.is_brief else None])
    if others:
        best = _best_in_trials(context, [best, *others], negatives, strangers, length)
    fine_tune(context, "reliability", best, negatives, length)
    if negatives:
        logits = Batched(lambda pixels: best.network(to_inputs(pixels)), "Setting the gate")
        best.tighten(logits(context.train[:TIGHTENED_ON].images), 1 - GATE_PASSES)
    return best


def gate_is_worthwhile(
    context: StageContext, reliability: Reliability, strangers: np.ndarray | None
) -> bool:
    kinds = (*context.space.negatives, *_probes(context, strangers))
    return _refused(context, reliability, kinds) >= GATE_MUST_REFUSE


def fine_tune(
    context: StageContext,
    stage: str,
    reliability: Reliability,
    negatives: Sequence[Kind],
    length: Length,
) -> None:
    def make_batch(_: int, rng: np.random.Generator) -> tuple:
        real = context.random_inputs(rng)
        if not negatives:
            return (real,)
        heads = 1 + kind_numbers(len(real), negatives)
        return ((real, make_strangers(real, negatives, rng), heads),)

    def watch(log: StageLog) -> None:
        expanded = reliability.expanded(len(context.watched))
        log.images("G(cz)", expanded)
        log.histogram("R of tune images", reliability(context.watched))
        log.histogram("R of G(cz)", reliability(expanded))

    # Against G(cz) alone, Muon learns the generator's flaws and little else.
    optimizer = Muon() if negatives else FusedAdam(3 * context.recipe.gan_rate)
    context.trainer.train(stage, reliability, [optimizer], make_batch, length, watch)


def _best_in_trials(
    context: StageContext,
    candidates: Sequence[Reliability],
    negatives: Sequence[Kind],
    strangers: np.ndarray | None,
    whole: Length,
) -> Reliability:
    seconds = TRIAL_SHARE * (whole.deadline - time.monotonic())
    for each in candidates:
        trial = Length(TRIAL_SHARE * whole.steps, time.monotonic() + seconds)
        fine_tune(context, f"reliability, c={each.expansion:g}", each, negatives, trial)
    probes = _probes(context, strangers)
    refused = np.array([_refused(context, each, probes) for each in candidates])
    return candidates[int(np.argmax(refused >= refused.max() - TRIAL_GAIN))]


def _probes(context: StageContext, strangers: np.ndarray | None) -> Sequence[Kind]:
    """Strangers that R never trains on: the user's other half, or else made-up kinds."""
    return context.space.probes if strangers is None else [drawn_from(to_inputs(strangers[1::2]))]


def _refused(context: StageContext, reliability: Reliability, kinds: Sequence[Kind]) -> float:
    """The share of such strangers that R would refuse as a gate."""
    familiar = to_inputs(context.tune[:PROBED_IMAGES].images)
    strangers = make_strangers(familiar, kinds, np.random.default_rng(context.settings.seed))
    realness = Batched(reliability.realness, "Trying the gate")
    return float(np.mean(realness(strangers) < gate_threshold(realness(familiar))))
