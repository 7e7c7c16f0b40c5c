"""Train GWIN's generator, and weigh the encoder's opinion against the classifier's."""

import itertools

import numpy as np
import tensorflow as tf

from tfgalve.classifiers import Classifier
from tfgalve.classifiers.opinion import Opinion, form_opinion, log_odds
from tfgalve.data.batches import to_inputs
from tfgalve.decision.batched import Batched
from tfgalve.gwin import WGWINGP, Relabeller, confident_rows
from tfgalve.gwin.generator import transform
from tfgalve.gwin.views import view_names
from tfgalve.selection.search import thresholds_passing
from tfgalve.stages.context import StageContext
from tfgalve.stages.pooling import best_pool
from tfgalve.training.loop import MakeBatch
from tfgalve.training.tensorboard import StageLog

STEERED_ON_IMAGES = 15_000
DOUBTFUL_SHARE = 0.4
CHANGE_WEIGHT = 30.0
# Each view costs a pass of the encoder, so it must cut the log loss by this share.
VIEW_GAIN = 0.02
# The weights of the classifier's opinion and the encoder's.
USUAL_POOLING = (0.2, 0.8)
# Of all images, those that get further views. Of its budget, what a certified policy usually uses.
TORN_SHARE, CERTIFIED_ERROR = 0.1, 0.75


def new_relabeller(context: StageContext, encoder: Classifier | None) -> Relabeller:
    """With an encoder, the generator is steered by the class that it believes in."""
    steered = encoder is not None
    generator = context.space.gwin_generator(context.classes if steered else None)
    generator = context.warmed("gwin", context.seeded("gwin generator", generator))
    relabeller = Relabeller(generator, encoder, mirror=steered)
    relabeller.frozen_noise.assign(context.rng("z").normal(size=relabeller.frozen_noise.shape))
    return relabeller


def new_gan(context: StageContext, relabeller: Relabeller, classifier: Classifier) -> WGWINGP:
    return WGWINGP(
        relabeller.generator,
        context.seeded("gwin critic", context.space.critic(context.classes, width=16)),
        classifier,
        critic_steps=context.recipe.critic_steps,
        change_weight=0.0 if relabeller.encoder is None else CHANGE_WEIGHT,
    )


def batch_maker(context: StageContext, classifier: Classifier, *, steered: bool) -> MakeBatch:
    """Batches of images to transform, each beside a confident image of its target class."""
    train = context.train[:STEERED_ON_IMAGES] if steered else context.train
    opinion = _opinion(classifier, train.images)
    confident = confident_rows(train.labels, opinion.label, opinion.certainty)
    sources, targets = _tasks(train.labels, opinion, steered=steered)
    if not np.isin(targets, list(confident)).any():  # A barely trained one may know a single class.
        sources, targets = _tasks(train.labels, opinion, steered=False)
    possible = np.flatnonzero(np.isin(targets, list(confident)))

    def make_batch(_: int, rng: np.random.Generator) -> tuple:
        tasks = rng.choice(possible, context.recipe.gan_batch)
        examples = [
            confident[label][rng.integers(len(confident[label]))] for label in targets[tasks]
        ]
        images = context.inputs(sources[tasks], rng), context.inputs(np.array(examples), rng)
        return images, targets[tasks]

    return make_batch


def train_generator(context: StageContext, relabeller: Relabeller, classifier: Classifier) -> None:
    make_batch = batch_maker(context, classifier, steered=relabeller.encoder is not None)

    def watch(log: StageLog) -> None:
        (before, _), labels = make_batch(0, np.random.default_rng(0))
        noise = tf.tile(relabeller.frozen_noise, (len(labels), 1))
        after = transform(relabeller.generator, before, noise, labels)
        log.images("before and after", before, after)

    gan = new_gan(context, relabeller, classifier)
    length = context.allot("gwin", context.recipe.gwin_steps)
    context.trainer.train("gwin", gan, context.gan_optimizers(), make_batch, length, watch)


def fit_pooling(context: StageContext, relabeller: Relabeller, classifier: Classifier) -> None:
    """Set the views and weights under which the two opinions best predict the tune labels."""
    look = Batched(lambda pixels: relabeller.logits_by_view(to_inputs(pixels)), "Pooling")
    images, labels = context.tune.images, context.tune.labels
    logits, first = look(images), _opinion(classifier, images).log_probabilities
    choices = []
    for shifts, mirror in itertools.product((False, True), repeat=2):
        names = view_names(shifts=shifts, mirror=mirror)
        if logits.keys() >= set(names):
            second = np.mean([logits[name] for name in names], axis=0)
            log_loss, weights = best_pool([first, second], labels, USUAL_POOLING)
            choices.append((log_loss / (1 - VIEW_GAIN) ** len(names), shifts, mirror, weights))
    _, relabeller.shifts, relabeller.mirror, relabeller.pooling = min(choices)


def spare_views(context: StageContext, relabeller: Relabeller, classifier: Classifier) -> None:
    """Further views change a decision only near the threshold, so take them only about there."""
    encoder, has_views = relabeller.encoder, relabeller.shifts or relabeller.mirror
    if encoder is None or not (context.space.holds_images and has_views):
        return
    images, labels = context.tune.images, context.tune.labels
    plain = Batched(lambda pixels: encoder(to_inputs(pixels)))(images)
    belief = relabeller.pooled(_opinion(classifier, images).log_probabilities, plain).numpy()
    margins = log_odds(belief, belief.argmax(1)).numpy()
    wrong = (belief.argmax(1) != labels)[np.argsort(-margins)]
    within = wrong.cumsum() <= CERTIFIED_ERROR * context.settings.max_error * np.arange(len(wrong))
    coverage = np.flatnonzero(within).max(initial=0) / len(wrong)
    low, high = thresholds_passing(margins, coverage + np.array([TORN_SHARE, -TORN_SHARE]) / 2)
    relabeller.torn_between = low, high


def _opinion(classifier: Classifier, pixels: np.ndarray) -> Opinion:
    def ask(pixels: tf.Tensor) -> Opinion:
        return form_opinion(classifier.log_probabilities(to_inputs(pixels)))

    return Batched(ask, "Asking the classifier")(pixels)


def _tasks(labels: np.ndarray, opinion: Opinion, *, steered: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows to transform, and the class that each must become.

    A steered generator must follow the encoder wherever it overrules the classifier. Training
    images are seldom wrong enough to teach that, so the runner-up class is a target too.
    """
    if not steered:
        return np.arange(len(labels)), labels
    of_label = opinion.log_probabilities[np.arange(len(labels)), labels]
    rows = np.argsort(of_label)[: round(DOUBTFUL_SHARE * len(labels))]
    runners_up = np.argsort(opinion.log_probabilities[rows[: len(rows) // 2]])[:, -2]
    targets = np.concatenate([labels[rows], runners_up]).astype(np.int32)
    return np.concatenate([rows, rows[: len(runners_up)]]), targets
