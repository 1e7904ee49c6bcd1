"""What the logistic and the softmax loss share: the dual's objective is an entropy.

Row i of a dual, over ω_i, holds the probabilities q that the fit gives to the wrong classes. The
right class has the rest, and the dual's objective is Σ ω_i·entropy(row i).
"""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from scipy import special

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, ROUNDING, TINY
from varspace.model.losses.misfit import Terms
from varspace.model.outputs import lengths

_SUM_ULPS = 4  # for each wrong class: rounding must not take their total past 1


def entropy_of_the_rest(total: Array) -> Array:
    """−(1 − total)·log(1 − total), to its own last places."""
    return -special.xlog1py(1 - total, -total)


class Entropic(Terms):
    @abstractmethod
    def errors_of(self, dual: Array) -> Array:
        """ω_i·q for each row and each of its wrong classes, in a matrix."""

    @abstractmethod
    def dual_with(self, errors: Array) -> Array:
        """The inverse of `errors_of`."""

    @abstractmethod
    def free_conditions(self, basis: Array) -> Array:
        """Rows that are orthogonal to the flattened errors if their dual is to this basis."""

    @abstractmethod
    def made_orthogonal(self, errors: Array, basis: Array) -> Array:
        """The errors whose dual is orthogonal to this basis, by the least Σ change²/error."""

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

        Each term of the entropy is concave, so over the range that rounding leaves to its argument
        it is least at one end.
        """
        used = lengths(dual) > 0
        errors = self.errors_of(dual)[used]
        weights = self.weights[used]
        distance = self._distance(dual, gain)
        low = np.maximum(errors - distance, 0.0) / weights[:, None]
        high = (errors + distance) / weights[:, None]
        room = _SUM_ULPS * EPSILON * errors.shape[1]
        least_total = low.sum(axis=1)
        most_total = high.sum(axis=1)

        def value(multiple: float) -> float:
            wrong = np.minimum(special.entr(multiple * low), special.entr(multiple * high))
            right = np.minimum(
                entropy_of_the_rest(multiple * least_total),
                entropy_of_the_rest(multiple * most_total),
            )
            return math.fsum(weights * (wrong.sum(axis=1) + right)) * (1 - ROUNDING - room)

        def slope(multiple: float) -> float:
            odds = np.maximum(multiple * high, TINY) / (1 - multiple * most_total[:, None])
            return -float((errors * np.log(odds)).sum())

        most = (1 - room) / float(most_total.max())
        return value, most if slope(most) >= 0 else _root(slope, most / 4, most)


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq  # slow to load, and a saved fit does without it

    return float(brentq(function, low, high, xtol=TINY, rtol=ROUNDING, disp=False))
