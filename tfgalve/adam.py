"""Adam in one op for each variable. Keras's takes dozens, which are half of a step's tracing."""

from typing import Any

import keras
import tensorflow as tf

from tfgalve.saving import serializable


@serializable
class FusedAdam(keras.optimizers.Adam):
    """The same arguments, state and steps as `keras.optimizers.Adam`."""

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        if self.amsgrad or variable.dtype != tf.float32 or isinstance(gradient, tf.IndexedSlices):
            super().update_step(gradient, variable, learning_rate)
            return
        index = self._get_variable_index(variable)
        step = tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].handle,
            v=self._velocities[index].handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


@serializable
class LayerwiseAdam(FusedAdam):
    """`rates` multiplies the learning rate for each variable, in the order it is built with."""

    def __init__(self, *args: Any, rates: list[float], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.rates = rates

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        rate = self.rates[self._get_variable_index(variable)]
        super().update_step(gradient, variable, rate * learning_rate)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"rates": self.rates}
