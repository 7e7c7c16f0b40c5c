"""Learn then Test (Angelopoulos et al., arXiv 2110.01052): candidates are tested in a fixed order.

docs/certificate.md has the assumptions and the proof.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from tfgalve.selection.binomial import Budget
from tfgalve.selection.forecast import Counts

# The chance wanted that as many images again would show an error rate within the budget.
STAYS_WITHIN = 0.95
MOST_STARTS = 5
# Of the answers. Groups with scattered errors can pass only where most of them are answered.
START_FOR_GROUPS = 0.8


def passing(passes: Callable[[int, Any], Any], shares: np.ndarray, budget: Budget) -> np.ndarray:
    """Test the candidates in order, and mask those that pass, of which any may be chosen.

    This is the fallback procedure of Wiens (2003). Candidate i is tested at `shares[i]` of
    delta, plus the level of the one before if that passed. The shares must sum to at most 1, and
    neither they nor the order may depend on the errors.

    `passes` takes a candidate and its level, which is 0 where it must fail. It may answer for many
    draws at once.
    """
    passed, level = [], 0.0
    for index, own in enumerate((shares * budget.delta).tolist()):
        passed.append(passes(index, level + own))
        level = (level + own) * passed[-1]
    return np.array(passed)


def widest_with_room(promises: Sequence[Counts], passed: np.ndarray, budget: Budget) -> np.ndarray:
    """Of the candidates that passed, the widest that leaves room, or else the safest.

    The very widest is on the edge: up to one check in eight would find it over budget.
    """
    rooms = [counts.room(rate) for counts, rate in zip(promises, budget.rates, strict=True)]
    room = np.where(passed, np.min(rooms, axis=0), -np.inf)
    enough = np.minimum(special.ndtri(STAYS_WITHIN), room.max(-1, keepdims=True))
    return np.argmax(promises[0].answered * (room >= enough), axis=-1)


def spread_starts(answered: np.ndarray, budget: Budget, *, grouped: bool = False) -> np.ndarray:
    """Shares of delta for when nothing tells where the sequence had best start.

    The starts are spaced geometrically, from the first candidate that is large enough to pass
    to the last. `answered` must rise, and counts in groups of the largest size.
    """
    most = max(answered[-1], 1)
    count = min(1 + int(np.log2(max(most / budget.answers_needed(), 1))), MOST_STARTS)
    sizes = np.geomspace(budget.answers_needed(1 / (count + grouped)), most, count)
    if grouped:
        sizes = np.append(sizes, max(START_FOR_GROUPS * most, sizes[0]))
    starts = np.minimum(np.searchsorted(answered, sizes.round() - 1e-6), len(answered) - 1)
    return np.bincount(starts, minlength=len(answered)) / len(sizes)
