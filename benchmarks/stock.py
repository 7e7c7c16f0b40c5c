"""The baselines: what a competent user builds from stock Keras and TensorFlow Probability."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras

from tfgalve.decision.networks import Networks
from tfgalve.gan.wgan import WGANGP, Batch
from tfgalve.gwin.generator import transform

DRAWS = 10

type Graph = Callable[[tf.Tensor], Any]


def tfp_lenet(kl_weight: float) -> tf_keras.Model:
    """The layer sizes of tfgalve's LeNet."""

    def divergence(posterior: Any, prior: Any, _: tf.Tensor) -> tf.Tensor:
        return kl_weight * tfp.distributions.kl_divergence(posterior, prior)

    common = {"kernel_divergence_fn": divergence}
    stack = [tf_keras.Input((28, 28, 1))]
    for filters in (6, 16):
        convolution = tfp.layers.Convolution2DFlipout
        stack.append(convolution(filters, 5, padding="same", activation="relu", **common))
        stack.append(tf_keras.layers.MaxPool2D())
    stack.append(tf_keras.layers.Flatten())
    stack += [tfp.layers.DenseFlipout(units, "relu", **common) for units in (120, 84)]
    model = tf_keras.Sequential([*stack, tfp.layers.DenseFlipout(10, **common)])
    loss = tf_keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(tf_keras.optimizers.Adam(1e-3), loss)
    return model


def convnet() -> keras.Model:
    """The usual first example: two convolutions and dropout."""
    stack = [keras.Input((28, 28, 1))]
    for filters in (32, 64):
        stack += [keras.layers.Conv2D(filters, 3, activation="relu"), keras.layers.MaxPool2D()]
    stack += [keras.layers.Flatten(), keras.layers.Dropout(0.5), keras.layers.Dense(10, "softmax")]
    model = keras.Sequential(stack)
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def draw_by_draw(model: Graph, inputs: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean([tf.nn.softmax(model(inputs)) for _ in range(DRAWS)], axis=0)


def draws_as_a_batch(model: Graph, inputs: tf.Tensor) -> tf.Tensor:
    """Flipout gives each row its own draw, so ten copies of an image can go in at once."""
    probabilities = tf.nn.softmax(model(tf.concat([inputs] * DRAWS, 0)))
    return tf.reduce_mean(tf.split(probabilities, DRAWS), axis=0)


def every_stage(networks: Networks, *, trunk_once: bool) -> Graph:
    """A run's own networks, all on every image, with fresh draws."""
    classifier, gate, relabeller = networks.classifier, networks.reliability, networks.relabeller

    def head(features: tf.Tensor) -> tf.Tensor:
        return classifier.head(features, training=True)

    def classify(inputs: tf.Tensor) -> tf.Tensor:
        if trunk_once:
            return draws_as_a_batch(head, classifier.trunk(inputs))
        return draw_by_draw(lambda x: head(classifier.trunk(x)), inputs)

    def run(inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        belief = relabeller.consult(inputs)
        noise = tf.random.normal((tf.shape(inputs)[0], relabeller.frozen_noise.shape[1]))
        transformed = transform(relabeller.generator, inputs, noise, tf.argmax(belief, axis=1))
        return gate(inputs), classify(inputs), belief, classify(transformed)

    return run


def tutorial_step(gan: WGANGP) -> Graph:
    """Five critic updates of three passes each, then the generator's, on `gan`'s networks."""
    for_critic, for_generator = (keras.optimizers.Adam(2e-4, 0.5, 0.9) for _ in range(2))

    def critic_loss(batch: Batch) -> tf.Tensor:
        real, fake = gan.real(batch), tf.stop_gradient(gan.generate(batch))
        count = real.shape[0]
        between = real + tf.random.uniform((count, 1, 1, 1)) * (fake - real)
        with tf.GradientTape() as tape:
            tape.watch(between)
            scores = gan.score(between, batch)
        slopes = tf.norm(tf.reshape(tape.gradient(scores, between), (count, -1)), axis=1)
        gap = gan.score(fake, batch) - gan.score(real, batch)
        return tf.reduce_mean(gap) + 10 * tf.reduce_mean((slopes - 1) ** 2)

    def generator_loss(batch: Batch) -> tf.Tensor:
        fake = gan.generate(batch)
        return gan.generator_penalty(fake, batch) - tf.reduce_mean(gan.score(fake, batch))

    updates = [(critic_loss, gan.critic, for_critic)] * 5
    updates.append((generator_loss, gan.generator, for_generator))

    def step(data: Any) -> None:
        batch = Batch(*keras.utils.unpack_x_y_sample_weight(data))
        for loss_on, model, optimizer in updates:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch([weight.value for weight in model.trainable_weights])
                loss = loss_on(batch)
            optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    return tf.function(step, autograph=False)
