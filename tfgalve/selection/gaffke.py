"""Gaffke's exact test for the mean of bounded values, proved by Vlassis and Thomas (2026).

On values of two kinds it is the exact binomial test. docs/certificate.md has the details.
"""

import numpy as np
from scipy import optimize, special

# Along a hyperbola through the saddle point, where the integrand neither swings nor lingers.
# Every bend gives the same integral, but one towards a pole of high order loses it to rounding.
_STEPS, _BENDS = np.linspace(0, 14, 281), np.array([[0.3], [0], [-0.3]])
_PATHS = _BENDS * (np.cosh(_STEPS) - 1) + 1j * np.sinh(_STEPS)
_SLOPES = _BENDS * np.sinh(_STEPS) + 1j * np.cosh(_STEPS)


def p_value(values: np.ndarray, highest: float) -> float:
    """For "their mean is at least 0", of independent values that can't exceed `highest`.

    It is the chance that a sum of the values and one more of `highest`, each weighted by an
    independent exponential, is at least 0. That comes from inverting the sum's Laplace transform.
    """
    kinds, counts = np.unique(np.append(values / highest, 1).round(12), return_counts=True)
    if kinds @ counts >= 0:  # The chance is then too high to matter, and the path would not hold.
        return 1.0

    def log_integrand(s: np.ndarray) -> np.ndarray:
        # In real arithmetic, which is several times as fast as NumPy's complex logarithm.
        real, imag = 1 - np.multiply.outer(s.real, kinds), -np.multiply.outer(s.imag, kinds)
        log_modulus = np.log(real**2 + imag**2) @ counts / 2
        return -log_modulus - 1j * (np.arctan2(imag, real) @ counts) - np.log(s)

    saddle = optimize.minimize_scalar(
        lambda s: -np.log1p(-s * kinds) @ counts - np.log(s), bounds=(0, 1), options={"xatol": 1e-9}
    ).x
    width = (counts @ (kinds / (1 - saddle * kinds)) ** 2 + saddle**-2) ** -0.5
    logs = log_integrand(saddle + width * _PATHS) + np.log(width * _SLOPES)
    integrand = np.exp(logs[special.logsumexp(logs.real, axis=1).argmin()])
    return float(np.clip(np.trapezoid(integrand.imag, _STEPS) / np.pi, 0, 1))
