"""Of images that are brought to a trained run, those that are new to it."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from tfgalve.data.labelled import Labelled
from tfgalve.data.relatives.clues import Clues
from tfgalve.data.relatives.known import Known
from tfgalve.data.relatives.proposals import ids_count
from tfgalve.data.relatives.search import Relatives, find_relatives
from tfgalve.data.sources.options import DataOptions

SHOWN_FILES = 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fresh:
    """`images` have their groups, and `given` their splits. `set_aside` names the others.

    `fingerprints` are those of both, and `index` has the thumbnails of `images`.
    """

    images: Labelled
    given: np.ndarray
    set_aside: list[str]
    relatives: Relatives
    fingerprints: np.ndarray
    index: Known

    def announce(self, what: str = "images") -> None:
        if self.set_aside:
            more = len(self.set_aside) - SHOWN_FILES
            shown = [*self.set_aside[:SHOWN_FILES], *[f"and {more:,} more"] * (more > 0)]
            log.warning(
                "Set aside %s %s that the run was trained or tuned on, or that are related to such:"
                "\n  %s",
                *(f"{len(self.set_aside):,}", what, "\n  ".join(shown)),
            )


def fresh_images(
    parts: dict[str, Labelled], known: Known, options: DataOptions | None = None
) -> Fresh:
    """Exact repeats stay, as members of one group, so a recurring image weighs by its count."""
    images = Labelled.joined(parts.values())
    given = np.repeat([*parts], [*map(len, parts.values())])
    clues = Clues.of(images, given)
    relatives = find_relatives(clues, options)
    related = known.related(clues, relatives, by_ids=ids_count(options))
    set_aside = [str(origin) for origin in images.origins[related]]
    images = replace(images, groups=relatives.group, blocks=relatives.block)
    index = Known(clues.sketches, clues.fingerprints)[~related]
    return Fresh(images[~related], given[~related], set_aside, relatives, clues.fingerprints, index)
