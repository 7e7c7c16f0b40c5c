"""Flipout layers (Wen et al., 2018) for Keras 3, which can't use `tfp.layers`."""

import math
from typing import Any, Self

import keras
import tensorflow as tf

from tfgalve import replicas
from tfgalve.saving import serializable


class Flipout(keras.layers.Layer):
    """A linear map whose kernel has a factorised normal posterior and a normal prior.

    In training, each example sees its own draw of the kernel, and `kl_weight` times the KL
    divergence joins the model's losses: 1 / (number of training images) gives the ELBO.
    Otherwise the layer is deterministic: it uses the posterior mean, or with `draw=k` the k-th
    of `draws` frozen samples, whose noise is saved with the weights.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        *,
        kernel_initializer: Any = "glorot_uniform",
        kl_weight: float = 1.0,
        prior_scale: float = 1.0,
        initial_scale: float = 0.01,
        draws: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.activation = keras.activations.get(activation)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.kl_weight = kl_weight
        self.prior_scale = prior_scale
        self.initial_scale = initial_scale
        self.draws = draws
        self.seeds = keras.random.SeedGenerator()

    def window(self) -> tuple[int, ...]:
        """The kernel's spatial dimensions."""
        raise NotImplementedError

    def product(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def build(self, input_shape: tuple[int, ...]) -> None:
        shape = (*self.window(), input_shape[-1], self.units)
        raw_scale = keras.initializers.Constant(math.log(math.expm1(self.initial_scale)))
        normal = keras.initializers.RandomNormal(stddev=1.0)
        self.kernel = self.add_weight(
            shape=shape, initializer=self.kernel_initializer, name="kernel"
        )
        self.raw_scale = self.add_weight(shape=shape, initializer=raw_scale, name="raw_scale")
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros", name="bias")
        self.frozen_noise = self.add_weight(
            shape=(self.draws, *shape), initializer=normal, trainable=False, name="frozen_noise"
        )

    @property
    def scale(self) -> tf.Tensor:
        return tf.nn.softplus(self.raw_scale)

    def drawn_kernel(self, draw: int) -> tf.Tensor:
        return self.kernel + self.scale * self.frozen_noise[draw]

    def kl_divergence(self) -> tf.Tensor:
        """KL(posterior || prior), summed over the kernel."""
        # Imported here because it takes seconds, and prediction does without it.
        from tensorflow_probability import distributions

        posterior = distributions.Normal(tf.convert_to_tensor(self.kernel), self.scale)
        return tf.reduce_sum(posterior.kl_divergence(distributions.Normal(0.0, self.prior_scale)))

    def call(self, inputs: tf.Tensor, training: bool = False, draw: int | None = None) -> tf.Tensor:
        kernel = tf.convert_to_tensor(self.kernel) if draw is None else self.drawn_kernel(draw)
        outputs = self.product(inputs, kernel) + self.bias
        if training:
            self.add_loss(self.kl_weight * self.kl_divergence())
            # One draw of noise serves the batch; random signs make it differ by example.
            noise = self.scale * replicas.normal(kernel.shape, self.seeds)
            outputs += self.product(inputs * self._signs(inputs), noise) * self._signs(outputs)
        return self.activation(outputs)

    def _signs(self, like: tf.Tensor) -> tf.Tensor:
        """One sign an example and channel: a convolution's kernel is the same everywhere."""
        shape = (tf.shape(like)[0], *[1] * (len(like.shape) - 2), like.shape[-1])
        return tf.where(replicas.uniform(shape, self.seeds) < 0.5, -1.0, 1.0)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> dict[str, Any]:
        names = ("units", "kl_weight", "prior_scale", "initial_scale", "draws")
        return {
            **super().get_config(),
            **{name: getattr(self, name) for name in names},
            "activation": keras.activations.serialize(self.activation),
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
        }


@serializable
class FlipoutDense(Flipout):
    """A dense layer with `units` outputs."""

    def window(self) -> tuple[int, ...]:
        return ()

    def product(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return tf.matmul(inputs, kernel)


@serializable
class FlipoutConv2D(Flipout):
    """A convolution, with `Conv2D`'s arguments. Unlike there, `padding` defaults to "same"."""

    def __init__(
        self,
        filters: int,
        kernel_size: int | tuple[int, int],
        strides: int | tuple[int, int] = 1,
        padding: str = "same",
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, **kwargs)
        # Never built: it checks the arguments, and makes pairs of single numbers.
        plain = keras.layers.Conv2D(filters, kernel_size, strides, padding, "channels_last")
        self.filters = filters
        self.kernel_size = plain.kernel_size
        self.strides = plain.strides
        self.padding = plain.padding

    def window(self) -> tuple[int, ...]:
        return self.kernel_size

    def product(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return tf.nn.conv2d(inputs, kernel, self.strides, self.padding.upper())

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        kernel = keras.KerasTensor((*self.kernel_size, input_shape[-1], self.filters))
        inputs = keras.KerasTensor(input_shape)
        return keras.ops.conv(inputs, kernel, self.strides, self.padding, "channels_last").shape

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        del config["units"]
        names = ("filters", "kernel_size", "strides", "padding")
        return config | {name: getattr(self, name) for name in names}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Runs of formats 1 and 2 store `filters` as `units`."""
        return cls(**{"filters" if name == "units" else name: x for name, x in config.items()})
