"""The training stages in order, and their shares of the time."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfgalve.classifiers import Classifier
from tfgalve.decision.networks import Networks
from tfgalve.decision.signals import seconds_to_finish
from tfgalve.galve import Reliability
from tfgalve.gan import WGANGP
from tfgalve.gwin import Relabeller
from tfgalve.selection.scores import SCORES_WITH_RELIABILITY
from tfgalve.selection.search import Options
from tfgalve.stages import classifier as classifying
from tfgalve.stages import galve, gwin
from tfgalve.stages.context import StageContext
from tfgalve.stages.recipes import Recipe
from tfgalve.stages.settings import Settings
from tfgalve.stages.spaces import Space
from tfgalve.training.checkpoints import Diverged

LEFT_OUT = "%s Going on without %s. A new run with another --seed and --out may have it."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """`shares` names the stages that will run, and says how they divide the time.

    `scores` may rank the answers. A `frozen` classifier takes the place of a trained one.
    """

    shares: dict[str, float]
    scores: Sequence[str]
    frozen: Classifier | None


def plan_stages(
    settings: Settings, recipe: Recipe, space: Space, frozen: Classifier | None
) -> Plan:
    scores = [settings.score] if settings.score else space.scores
    shares: dict[str, float] = {}
    if settings.gate is not False or set(scores) <= set(SCORES_WITH_RELIABILITY):
        shares["gan"] = 0.08
        if settings.score != "critic":
            shares["reliability"] = 0.14
    if frozen is None:
        beside_encoder = 0.1 if space.architecture == "lenet" else 0.2
        shares["classifier"] = beside_encoder if settings.trains_gwin else 0.6
    if settings.trains_gwin:
        shares["gwin"] = 0.12
        if recipe.uses_encoder:
            shares["encoder"] = 0.46
    return Plan(shares, scores, frozen)


def train_networks(
    context: StageContext, plan: Plan, strangers: np.ndarray | None, held_out_images: int
) -> tuple[Networks, Options]:
    """A GAN stage that diverges is left out."""
    settings, stages = context.settings, plan.shares
    classifier = plan.frozen or classifying.new_classifier(context)
    gan = galve.new_gan(context) if "gan" in stages else None
    encoder = classifying.new_encoder(context) if "encoder" in stages else None
    relabeller = gwin.new_relabeller(context, encoder) if "gwin" in stages else None
    if settings.minutes:
        untrained = Networks(classifier, gan and Reliability(gan.critic, gan.generator), relabeller)
        seconds = seconds_to_finish(untrained, context.tune, held_out_images)
        context.trainer.time_budget.reserve(seconds)

    reliability, gate = None, False
    try:
        if gan:
            reliability, gate = _train_galve(context, plan, gan, strangers)
    except Diverged as error:
        log.warning(LEFT_OUT, error, "GALVE")
    if "classifier" in stages:  # After GALVE, so that without GWIN it gets the time left over.
        classifying.train_classifier(context, classifier)
    try:
        if relabeller:
            _train_relabeller(context, relabeller, classifier)
    except Diverged as error:
        log.warning(LEFT_OUT, error, "GWIN")
        relabeller = None

    scores = [score for score in plan.scores if reliability or score not in SCORES_WITH_RELIABILITY]
    relabel = settings.relabel if relabeller else False
    options = Options(scores or ["margin"], gate, relabel, context.space.gate_passes)
    return Networks(classifier, reliability, relabeller), options


def _train_galve(
    context: StageContext, plan: Plan, gan: WGANGP, strangers: np.ndarray | None
) -> tuple[Reliability, bool]:
    """R, and whether it is to be a gate."""
    if context.warm.keeps_the_gan and "reliability" in plan.shares:
        context.trainer.time_budget.skip("gan")
    else:
        galve.train_gan(context, gan)
    if "reliability" in plan.shares:
        reliability = galve.train_reliability(context, gan, strangers)
    else:
        if context.settings.expansion or strangers is not None:
            log.warning("--score critic leaves R untrained, whatever --expansion or --strangers.")
        reliability = galve.plain_critic(context, gan)
    gate = context.settings.gate
    if gate is None:
        gate = context.recipe.uses_gate and galve.gate_is_worthwhile(
            context, reliability, strangers
        )
    return reliability, gate


def _train_relabeller(
    context: StageContext, relabeller: Relabeller, classifier: Classifier
) -> None:
    """The encoder comes last, because it makes the best use of any time left over."""
    gwin.train_generator(context, relabeller, classifier)
    if relabeller.encoder:
        relabeller.mirror = classifying.mirrors_well(context, classifier)
        classifying.train_encoder(context, relabeller.encoder, mirror=relabeller.mirror)
        gwin.fit_pooling(context, relabeller, classifier)
        gwin.spare_views(context, relabeller, classifier)
