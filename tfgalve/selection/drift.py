"""An alarm for a change in the rates of outcomes or of classes, which needs no labels."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tfgalve.selection.binomial import error_bound

DRIFT_ODDS = 2.0
IMAGES_TO_A_FALSE_ALARM = 2 * 10**6
RATE_DOUBT = 0.001
# Of steps held in memory at once.
CHUNK = 10**6


class DriftCharts:
    """Page's CUSUM for a rise and for a fall in the rate of each kind of image.

    `counts` are those on the certify split. Each chart starts from the far end of the rates that
    they allow, so that their sampling error raises no alarm.
    """

    def __init__(self, counts: np.ndarray, levels: ArrayLike | None = None) -> None:
        total, doubt = counts.sum(), RATE_DOUBT * min(5 / len(counts), 1)
        highest = error_bound(counts, total, doubt)
        lowest = 1 - error_bound(total - counts, total, doubt)
        self.certified = counts / total
        self.rates = np.stack([highest, lowest])
        self.levels = np.zeros(self.rates.shape) if levels is None else np.asarray(levels)
        # Lorden's bound: one chart takes on average e^alarm_at clean images to raise an alarm.
        self.alarm_at = math.log(IMAGES_TO_A_FALSE_ALARM * self.rates.size)

    def update(self, kinds: np.ndarray) -> np.ndarray:
        """Take each image's kind; return, as `[rose, fell]` by kind, the charts that alarm."""
        odds = np.array([[DRIFT_ODDS], [1 / DRIFT_ODDS]])
        alarms = np.zeros(self.rates.shape, bool)
        for chunk in np.array_split(kinds, 1 + len(kinds) * self.rates.size // CHUNK):
            happened = chunk[:, None, None] == np.arange(self.rates.shape[1])
            steps = happened * np.log(odds) - np.log1p(self.rates * (odds - 1))
            walk = np.cumsum(np.concatenate([self.levels[None], steps]), axis=0)
            levels = walk - np.minimum(np.minimum.accumulate(walk), 0)
            alarms |= levels.max(axis=0) >= self.alarm_at
            self.levels = np.where(alarms, 0, levels[-1])
        return alarms
