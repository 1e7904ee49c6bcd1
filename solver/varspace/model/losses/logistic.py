"""The misfit Σ ω_i·log(1 + exp(−y_i·f_i)), for labels y_i = ±1.

With q_i = p_i·y_i/ω_i in [0, 1], the dual's objective is Σ ω_i·entropy(q_i).
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse, special

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import EPSILON, ROUNDING, TINY
from varspace.model.losses.conic import ConicForm
from varspace.model.losses.least_squares import LeastSquares
from varspace.model.losses.misfit import Terms

_LONGEST_STEP = 1e3  # that one misclassified row may ask for; more would drown the other rows
_LEAST_CURVATURE = 1e-12  # of the greatest, so that every row keeps a finite softness
_CORNERS = np.concatenate([[0.0], special.expit(np.arange(-6.0, 7.0)), [1.0]])  # of q, in the form
_BELOW_ONE = 1 - 4 * EPSILON  # rounding must not take any q past 1


def _entropy(q: Array) -> Array:
    return special.entr(q) - special.xlog1py(1 - q, -q)


class LogisticTerms(Terms):
    def misses(self, fitted: Array) -> Array:
        return self.weights * np.logaddexp(0.0, -self.y * fitted)

    def least_squares(self, fitted: Array) -> LeastSquares:
        margins = self.y * fitted
        q = special.expit(-margins)
        curvature = self.weights * q * np.maximum(special.expit(margins), 1 / _LONGEST_STEP)
        most = max(float(curvature.max()), TINY)
        curvature = np.maximum(curvature, _LEAST_CURVATURE * most)
        target = fitted + self.y * self.weights * q / curvature
        return LeastSquares(target, np.sqrt(curvature / most), penalty=self.penalty / most)

    def conic_form(self) -> ConicForm:
        """That of the polygon inscribed in the entropy: a slack for each stretch of margins."""
        y = self.y
        margins = np.diff(_entropy(_CORNERS)) / np.diff(_CORNERS)
        slacks = sparse.hstack([sparse.diags_array(s * y) for s in (-1, *[1] * len(margins))])
        ceiling = np.concatenate([[np.inf], -np.diff(margins), [np.inf]]).repeat(len(y))
        price = np.outer(_CORNERS, self.weights).ravel() / self.penalty
        return ConicForm.of(y * margins[0], slacks=slacks, price=price, ceiling=ceiling)

    def centres(self, values: Array, groups: Indices) -> Array:
        return self.least_squares(0 * values).means(values, groups)

    @property
    def dual_signs(self) -> Array:
        return self.y

    @property
    def dual_limits(self) -> tuple[Array, Array]:
        ends = self.y * self.weights / self.penalty
        return np.minimum(ends, 0.0), np.maximum(ends, 0.0)

    def dual_value(self, dual: Array, gain: float, height: float) -> float:
        value, best = self._along(dual, gain)
        return value(min(best, self._most_multiple(height)))

    def height_for(self, dual: Array, gain: float, bound: float) -> float:
        value, best = self._along(dual, gain)
        if value(best) < bound:
            return 0.0
        return self.penalty / max(_root(lambda multiple: value(multiple) - bound, 0.0, best), TINY)

    def _along(self, dual: Array, gain: float) -> tuple[Callable[[float], float], float]:
        """The dual's objective at each multiple of p, and the best multiple.

        The entropy is concave, so over the range that rounding leaves to an entry it is least at
        one end.
        """
        used = dual != 0
        sizes = (dual * self.y)[used]
        weights = self.weights[used]
        distance = self._distance(dual, gain)
        low = np.maximum(sizes - distance, 0.0) / weights
        high = (sizes + distance) / weights

        def value(multiple: float) -> float:
            least = np.minimum(_entropy(multiple * low), _entropy(multiple * high))
            return math.fsum(weights * least) * (1 - ROUNDING)

        def slope(multiple: float) -> float:
            return -float(sizes @ special.logit(np.maximum(multiple * high, TINY)))

        most = _BELOW_ONE / float(high.max())
        return value, most if slope(most) >= 0 else _root(slope, most / 4, most)


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq  # slow to load, and a saved fit does without it

    return float(brentq(function, low, high, xtol=TINY, rtol=ROUNDING, disp=False))
