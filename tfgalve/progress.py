"""The progress bar for work on images."""

import math
from collections.abc import Iterable

from tqdm import tqdm


def image_bar(description: str | None, total: int, images: Iterable | None = None) -> tqdm:
    """It shows only if the wait is long, and never without a description."""
    delay = 2 if description else math.inf
    return tqdm(images, description, total, leave=False, unit=" images", delay=delay)
