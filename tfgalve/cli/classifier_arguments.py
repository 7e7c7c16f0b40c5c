"""The options that say where the classifier comes from."""

from argparse import BooleanOptionalAction

from tfgalve.cli.arguments import Add
from tfgalve.data.preprocessing import PREPROCESSING

CLASSIFIERS = (
    "bnn, lenet, resnet56, hf://OWNER/NAME, a preset folder, or your own .keras, .h5 or SavedModel "
    "(bnn; for images over 64 pixels, hf://facebook/dinov2-small)"
)


def add_classifier(add: Add) -> None:
    add("--classifier", metavar="NAME", help=CLASSIFIERS)
    add("--image-size", type=int, metavar="N", help="of a pretrained trunk (168 for DINOv2)")
    add("--fine-tune", action=BooleanOptionalAction, help="train DINOv2 further (if it helps)")
    add("--second-look", type=float, metavar="SHARE", help="of the photos (0.1, or if needed more)")
    add("--held-out", choices=("all", "val"), help="which images your own model has never seen")
    found = "found on the tune split"
    add("--preprocessing", choices=PREPROCESSING, help=f"that your own model expects ({found})")
    add("--class-order", metavar="A,B,...|FILE", help=f"of its outputs (labels.txt, or {found})")
