"""Logistic regression with the norm as a penalty.

With q_i = p_i·y_i/ω_i in [0, 1], the dual's objective is Σ ω_i·entropy(q_i).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, ROUNDING, TINY
from varspace.model.losses.cone import Cone
from varspace.model.losses.labels import OnLabels
from varspace.model.losses.penalised import Penalised
from varspace.model.losses.radial import Radial
from varspace.model.losses.squared import Squared

_LONGEST_STEP = 1e3  # that one misclassified row may ask for; more would drown the other rows
_LEAST_CURVATURE = 1e-12  # of the greatest, so that every row keeps a finite softness
_CORNERS = np.concatenate([[0.0], special.expit(np.arange(-6.0, 7.0)), [1.0]])  # of q, in `cone`
_BELOW_ONE = 1 - 4 * EPSILON  # rounding must not take any q past 1


def _entropy(q: Array) -> Array:
    return special.entr(q) - special.xlog1py(1 - q, -q)


@dataclass(frozen=True)
class Logistic(OnLabels, Penalised):
    """Minimise Σ log(1 + exp(−y_i·f(x_i))) + penalty·norm, for labels y_i = ±1."""

    kind, needs_overlap = "logistic", True

    def terms(self, y: Array, fitted: Array) -> Array:
        return np.logaddexp(0.0, -y * fitted)

    def shortfall(self, y: Array, fitted: Array) -> float:
        return math.inf

    def radial_form(self, y: Array, fitted: Array) -> Radial:
        q, weights = special.expit(-y * fitted), self.weights_for(y)
        curvature = weights * q * np.maximum(special.expit(y * fitted), 1 / _LONGEST_STEP)
        most = max(float(curvature.max()), TINY)
        curvature = np.maximum(curvature, _LEAST_CURVATURE * most)
        target = fitted + y * weights * q / curvature
        return Radial(Squared(self.penalty / most), target, np.sqrt(curvature / most))

    def cone(self, y: Array) -> Cone:
        """That of the polygon inscribed in the entropy: a slack for each stretch of margins."""
        margins = np.diff(_entropy(_CORNERS)) / np.diff(_CORNERS)
        slacks = sparse.hstack([sparse.diags_array(s * y) for s in (-1, *[1] * len(margins))])
        ceiling = np.concatenate([[np.inf], -np.diff(margins), [np.inf]]).repeat(len(y))
        price = np.outer(_CORNERS, self.weights_for(y)).ravel() / self.penalty
        return Cone.of(y * margins[0], slacks=slacks, price=price, ceiling=ceiling)

    def _along(self, y: Array, dual: Array, gain: float) -> tuple[Callable[[float], float], float]:
        """The dual's objective at each multiple of p, and the best multiple.

        The entropy is concave, so over the range that rounding leaves to an entry it is least at
        one end.
        """
        used = dual != 0
        sizes, weights = (dual * y)[used], self.weights_for(y)[used]
        distance = self._distance(y, dual, gain)
        low, high = np.maximum(sizes - distance, 0.0) / weights, (sizes + distance) / weights

        def value(multiple: float) -> float:
            least = np.minimum(_entropy(multiple * low), _entropy(multiple * high))
            return math.fsum(weights * least) * (1 - ROUNDING)

        def slope(multiple: float) -> float:
            return -float(sizes @ special.logit(np.maximum(multiple * high, TINY)))

        most = _BELOW_ONE / float(high.max())
        return value, most if slope(most) >= 0 else _root(slope, most / 4, most)

    def dual_value(self, y: Array, dual: Array, gain: float, height: float) -> float:
        value, best = self._along(y, dual, gain)
        return value(min(best, self.penalty / height if height > 0 else math.inf))

    def height_for(self, y: Array, dual: Array, gain: float, bound: float) -> float:
        value, best = self._along(y, dual, gain)
        if value(best) < bound:
            return 0.0
        return self.penalty / max(_root(lambda multiple: value(multiple) - bound, 0.0, best), TINY)


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq  # slow to load, and a saved fit does without it

    return float(brentq(function, low, high, xtol=TINY, rtol=ROUNDING, disp=False))
