"""A smooth fit of errors against coverage, where a few counted errors would mislead.

An answer is wrong where a normal variable is high, which rises with the probit of the answer's rank
by a `slope`. A share of the errors, such as wrong labels, is `blind` to the rank. The fit guides
choices and proves nothing.
"""

import numpy as np
from scipy import special, stats

# The medians and spreads of the priors, on the scale of the log and of the log-odds.
SLOPE, SLOPE_SPREAD = 1.15, 0.35
BLIND, BLIND_SPREAD = 0.03, 2.0
# No curve fits every model, so the counts take over once they pass this many errors.
TRUSTED_ERRORS = 8
DRAWS = 512

_RATE_QUANTILES, *_PRIOR = stats.qmc.Sobol(3, seed=0).random(DRAWS).T[..., None]
_SLOPES = SLOPE * np.exp(SLOPE_SPREAD * special.ndtri(_PRIOR[0]))
_BLIND = special.expit(special.logit(BLIND) + BLIND_SPREAD * special.ndtri(_PRIOR[1]))


def likely_errors(answered: np.ndarray, errors: np.ndarray, design_effect: float = 1) -> np.ndarray:
    """`[draws, policies]`: the errors to expect, from those counted along widening policies."""
    steps, events = (np.diff(np.maximum.accumulate(x), prepend=0) for x in (answered, errors))
    total, events = steps.sum(), events / design_effect
    if not total:
        return np.zeros((DRAWS, len(steps)))
    right = max(total / design_effect - events.sum(), 0)
    rates = special.betaincinv(events.sum() + 0.5, right + 0.5, _RATE_QUANTILES)  # Jeffreys' prior.

    place = special.ndtri((np.cumsum(steps) - steps / 2 + 0.5) / (total + 1))
    ranked = special.ndtr(special.ndtri(rates) * np.hypot(1, _SLOPES) + _SLOPES * place) + 1e-12
    shapes = _BLIND + (1 - _BLIND) * ranked / (ranked @ steps / total)[:, None]
    # Each shape is drawn as often as it explains where the errors fell.
    weights = special.softmax(np.log(shapes[:, events > 0]) @ events[events > 0])
    drawn = np.searchsorted(np.cumsum(weights), (np.arange(DRAWS) + 0.5) / DRAWS)
    smooth = rates * np.cumsum(steps * shapes[drawn], axis=1)
    trust = TRUSTED_ERRORS * design_effect
    return smooth * (errors + trust) / (smooth.mean(0) + trust) * _luck(events)


def _luck(events: np.ndarray) -> np.ndarray:
    """Factors about 1: the counts that take over might have fallen elsewhere along the policies."""
    counted = np.append(events[0] + TRUSTED_ERRORS, events[1:])
    drawn = np.random.default_rng(0).gamma(counted, size=(DRAWS, len(counted))).cumsum(1)
    return drawn / drawn[:, -1:] * counted.sum() / counted.cumsum()
