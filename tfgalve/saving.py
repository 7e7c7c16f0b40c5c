"""What the models share in order to be saved as `.keras`."""

from typing import Any, Self

import keras

serializable = keras.saving.register_keras_serializable(package="tfgalve")


class ComposedModel(keras.Model):
    """A model whose constructor takes other models, named by `parts`, and plain `options`."""

    parts: tuple[str, ...] = ()
    options: tuple[str, ...] = ()

    def get_config(self) -> dict[str, Any]:
        parts = {n: keras.saving.serialize_keras_object(getattr(self, n)) for n in self.parts}
        return {"name": self.name, **parts, **{n: getattr(self, n) for n in self.options}}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        parts = {name: keras.saving.deserialize_keras_object(config[name]) for name in cls.parts}
        return cls(**config | parts)
