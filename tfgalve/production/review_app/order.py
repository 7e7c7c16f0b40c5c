"""Which of a sheet's images the reviewer sees, and in which order."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from tfgalve.data.sources.reviews import Review
from tfgalve.data.sources.seals import Seal


def sort_for_display(seals: Sequence[Seal]) -> list[Seal]:
    """Return one table's `seals` in a uniform shuffle that depends only on the table's name.

    The audit needs its sample seen in the order of `Seal.place`. That order is random already, so
    sorting the sample's keys leaves the shuffle uniform. Picked images keep their order.
    """
    if not seals:
        return []
    last = max(seals, key=lambda seal: seal.place)
    rng = np.random.default_rng([*hashlib.sha256(last.sheet.encode()).digest()])
    sort_keys = rng.random(max(last.place + 1, last.sampled))
    sort_keys[: len(sort_keys) if last.is_for_training else last.sampled].sort()
    return sorted(seals, key=lambda seal: sort_keys[seal.place])


def mixed(reviews: Mapping[str, Review]) -> list[str]:
    """Return the keys of `reviews`, table by table, in the order of `sort_for_display`."""
    ids_by_table: dict[str, dict[Seal, str]] = defaultdict(dict)
    for image, review in reviews.items():
        ids_by_table[review.seal.sheet][review.seal] = image
    return [ids[seal] for ids in ids_by_table.values() for seal in sort_for_display(list(ids))]


def rejects_alone(reviews: Mapping[str, Review]) -> list[str]:
    """Those that may be seen with a suggestion: none that the audit counts, nor a copy of one."""
    counted = {each.image for each in reviews.values() if each.seal.is_sampled}
    rejects = (each for each in mixed(reviews) if reviews[each].seal.label < 0)
    return [each for each in rejects if reviews[each].image not in counted]
