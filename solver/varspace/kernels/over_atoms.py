"""The simplex method over the hull of a pool of atoms. concave/over_atoms.py has the programme.

The constraints are pool·c − u = shift and Σ|c| + slack = 1. A basic variable is a u_i, coded as ~i,
with its side of 0 as its sign; or an atom, coded as its column, with a sign. The slack is an atom
of sign 0. Row i of `inverse` is column i of the basis's inverse. While u_i is basic that is minus a
unit vector, so a pivot touches only as many rows as there are basic atoms.
"""

import numpy as np
from numpy.typing import NDArray

from varspace.kernels.compiler import integer, kernel
from varspace.kernels.line_search import kinks_passed

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

_LEAST_PIVOT = 1e-9  # for atoms of size 1: a smaller one would leave the inverse few digits
_KINK_WEIGHT = 0.05  # a u_i seldom moves far, so its gain counts for less than an atom's
_SHORTLIST = 24  # atoms that are priced at every pivot; the whole pool only when they gain little
_STALE = 0.3  # that is, below this share of the best gain when the pool was last priced


@kernel
def _price_pool(pool: Array, linear: Array, slopes: Array, scores: Array, listed: Indices) -> None:
    """Fill the shortlist with the best atom of each residue class. Neighbours in the pool are
    often alike, and so fall into different classes."""
    for j in range(len(scores)):
        scores[j] = linear[j] if len(linear) else 0.0
    for i in range(len(pool)):
        slope = slopes[i]
        for j in range(len(scores) if slope else 0):
            scores[j] += slope * pool[i, j]
    for place in range(len(listed)):
        best, highest = place, abs(scores[place])
        for j in range(place, len(scores), len(listed)):
            if abs(scores[j]) > highest:
                best, highest = j, abs(scores[j])
        listed[place] = best


@kernel
def _pivot(
    inverse: Array, levels: Array, fall: Array, leaving: int, length: float, orientation: float
) -> None:
    """The entering variable takes the place `leaving`, at the level orientation·length."""
    for i in range(len(levels)):
        if inverse[i, leaving]:
            factor = inverse[i, leaving] / fall[leaving]
            for place in range(len(levels)):
                inverse[i, place] -= factor * fall[place]
            inverse[i, leaving] = orientation * factor
    for place in range(len(levels)):
        levels[place] -= length * fall[place]
    levels[leaving] = orientation * length


@kernel
def walk_some(
    pool: Array,
    linears: Array,
    lefts: Array,
    rights: Array,
    inverses: Array,
    all_levels: Array,
    all_codes: Indices,
    all_signs: Array,
    all_slopes: Array,
    pivots_left: Indices,
    chain: int,
    accuracy: float,
    rounding: float,
    first: int,
    steps: int,
) -> int:
    """Spend `steps` pivots on the walks from `first` on. Returns the first that is not finished.

    A walk ends when no gain exceeds `accuracy` times its value plus `rounding` times its costs.
    The rows of `linears` may be empty. Within each run of `chain` walks, one starts from the basis
    at which the last ended.
    """
    n, width = pool.shape[0], min(_SHORTLIST, pool.shape[1])
    scratch, scores = np.empty((5, n + 1)), np.empty(pool.shape[1])
    costs, prices, fall, distances, drops = (
        scratch[0], scratch[1], scratch[2], scratch[3], scratch[4],
    )  # fmt: skip
    integers, shortlist = np.empty((3, max(n + 1, width)), np.int64), np.empty((n, width))
    places, ahead, listed = integers[0], integers[1], integers[2][:width]
    for walk in range(first, len(inverses)):
        inverse, levels, codes = inverses[walk], all_levels[walk], all_codes[walk]
        signs, slopes, linear = all_signs[walk], all_slopes[walk], linears[walk]
        left, right, wanted = lefts[walk], rights[walk], np.inf
        while True:
            if steps <= 0:
                return walk
            steps, size = steps - 1, 0.0
            for i in range(n + 1):
                places[i] = -1
            for place in range(n + 1):
                code = codes[place]
                if code < 0:
                    places[~code] = place
                    costs[place] = right[~code] if signs[place] > 0 else left[~code]
                else:
                    costs[place] = signs[place] * linear[code] if len(linear) else 0.0
                size += abs(costs[place])
            for i in range(n + 1):
                total = 0.0 if places[i] < 0 else -costs[places[i]]
                for place in range(n + 1 if places[i] < 0 else 0):
                    total += inverse[i, place] * costs[place]
                prices[i] = total
            level = prices[n]
            least = accuracy * abs(level) + rounding * size

            # The entering variable: the slack, a u_i upwards or downwards, or an atom.
            code, sign, gain = 0, 0.0, -level
            merit = gain if gain > least else 0.0
            for i in range(n):
                slopes[i] = -prices[i]
                rise = max(right[i] - slopes[i], slopes[i] - left[i])
                if rise > least and _KINK_WEIGHT * rise > merit:
                    code, sign = ~i, 1.0 if right[i] > slopes[i] else -1.0
                    gain, merit = rise, _KINK_WEIGHT * rise
            for is_fresh in range(wanted == np.inf, 2):
                if is_fresh:
                    _price_pool(pool, linear, slopes, scores, listed)
                    for i in range(n):
                        for k in range(width):
                            shortlist[i, k] = pool[i, listed[k]]
                for k in range(width):
                    scores[k] = linear[listed[k]] if len(linear) else 0.0
                for i in range(n):
                    slope = slopes[i]
                    for k in range(width):
                        scores[k] += slope * shortlist[i, k]
                for k in range(width):
                    if abs(scores[k]) - level > max(merit, least):
                        code, sign = listed[k], 1.0 if scores[k] > 0 else -1.0
                        gain = merit = abs(scores[k]) - level
                if is_fresh:
                    wanted = _STALE * merit
                elif merit > wanted:
                    break
            if not merit > 0 or pivots_left[walk] <= 0:
                break
            pivots_left[walk] -= 1

            # How fast each basic variable falls as it enters.
            for place in range(n + 1):
                fall[place] = inverse[n, place] if code >= 0 else -sign * inverse[~code, place]
            for i in range(n if code >= 0 and sign else 0):
                entry = sign * pool[i, code]
                if places[i] >= 0:
                    fall[places[i]] -= entry
                for place in range(n + 1 if places[i] < 0 and entry else 0):
                    fall[place] += entry * inverse[i, place]
            found = 0
            for place in range(n + 1):
                other = codes[place]
                side = signs[place] if other < 0 else 1.0
                speed = side * fall[place]
                if speed > _LEAST_PIVOT:
                    distances[place] = max(side * levels[place], 0.0) / speed
                    drops[place] = speed * (left[~other] - right[~other]) if other < 0 else np.inf
                    ahead[found] = place
                    found += 1
            passed = kinks_passed(ahead, integer(found), distances, drops, gain)
            if passed == found:  # the hull is bounded, so only rounding made this a gain
                break
            for k in range(passed):
                signs[ahead[k]] = -signs[ahead[k]]
            leaving = ahead[passed]
            # A u_i is stored with its true sign, while `fall` was oriented by `sign`.
            _pivot(inverse, levels, fall, leaving, distances[leaving], sign if code < 0 else 1.0)
            codes[leaving], signs[leaving] = code, sign
            if code < 0:
                for place in range(n + 1):
                    inverse[~code, place] = -1.0 if place == leaving else 0.0
        following = walk + 1
        for place in range(n + 1 if following % chain and following < len(inverses) else 0):
            all_levels[following, place], all_codes[following, place] = levels[place], codes[place]
            all_signs[following, place] = signs[place]
            for k in range(n + 1):
                inverses[following, place, k] = inverse[place, k]
    return len(inverses)
