"""What `--classifier` names: a network to train, a pretrained trunk, or the user's own model."""

from tfgalve.classifiers.pretrained import DEFAULT_TRUNK
from tfgalve.data.labelled import Shape
from tfgalve.data.sources.reading import LARGEST_SIDE
from tfgalve.errors import BadInput
from tfgalve.stages.classifier_sources.own import UsersOwn
from tfgalve.stages.classifier_sources.pretrained import Pretrained
from tfgalve.stages.classifier_sources.source import ClassifierSource, FromScratch
from tfgalve.stages.settings import Settings, is_pretrained

__all__ = ["ClassifierSource", "FromScratch", "choose_classifier"]


def choose_classifier(settings: Settings, usual: Shape) -> ClassifierSource:
    """`usual` is the shape of the user's images. Nothing is downloaded yet."""
    photos = max(usual[:2]) > LARGEST_SIDE
    given = settings.classifier or (DEFAULT_TRUNK if photos and not settings.paper else "bnn")
    if not settings.brings_own_model and is_pretrained(given):
        return Pretrained(str(given), usual, settings)
    for_a_trunk = settings.image_size, settings.fine_tune, settings.second_look
    if any(for_a_trunk) or settings.score == "closeness":
        raise BadInput(
            "--image-size, --fine-tune, --second-look and --score closeness are for a pretrained "
            f"trunk. Leave them out, or pass --classifier {DEFAULT_TRUNK}."
        )
    if settings.brings_own_model:
        return UsersOwn(settings, usual)
    return FromScratch(given, usual)
