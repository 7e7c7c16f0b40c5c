"""What other people's models expect of their pixels."""

from typing import NamedTuple

IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
IMAGENET_SCALE = tuple(1 / (255 * spread) for spread in IMAGENET_SPREAD)
IMAGENET_OFFSET = tuple(-m / s for m, s in zip(IMAGENET_MEAN, IMAGENET_SPREAD, strict=True))


class Preprocessing(NamedTuple):
    """From RGB in 0-255: the channels' order, a scale, then an offset. Runs store the `name`."""

    name: str
    scale: float | tuple[float, ...] = 1.0
    offset: float | tuple[float, ...] = 0.0
    bgr: bool = False

    @property
    def needs_colour(self) -> bool:
        return self.bgr or isinstance(self.scale, tuple)


# By the user's word for each. "tf", "torch" and "caffe" are modes of Keras's `preprocess_input`.
PREPROCESSING = {
    "0-255": Preprocessing("0 to 255"),
    "0-1": Preprocessing("0 to 1", 1 / 255),
    "tf": Preprocessing("-1 to 1", 2 / 255, -1.0),
    "torch": Preprocessing("ImageNet's mean and spread", IMAGENET_SCALE, IMAGENET_OFFSET),
    "caffe": Preprocessing("BGR less ImageNet's mean", 1.0, (-103.939, -116.779, -123.68), True),
    "bgr-0-255": Preprocessing("BGR in 0 to 255", bgr=True),
    "bgr-0-1": Preprocessing("BGR in 0 to 1", 1 / 255, bgr=True),
}
