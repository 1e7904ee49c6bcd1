"""The simplex method over the hull of a pool of atoms. concave/over_atoms.py has the programme.

The constraints are pool·c − u = shift and Σ|c| + slack = 1. A basic variable is a u_i, coded as ~i,
with its side of 0 as its sign; or an atom, coded as its column, with a sign. The slack is an atom
of sign 0. While u_i is basic, column i of the basis's inverse is minus a unit vector. So
`inverse` holds only the other columns, one for each basic atom: `owners` names the constraint of
each of its rows, with −1 for a vacant one. A walk ends early if it has no vacant row left.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from varspace.concave.kernels.line_search import kinks_passed
from varspace.kernels.compiler import inner_kernel, integer, kernel, summing_kernel

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

_LEAST_PIVOT = 1e-9  # for atoms of size 1: a smaller one would leave the inverse few digits
_LEAST_FIRST_PIVOT = 1e-6  # where the choice is free
_KINK_WEIGHT = 0.05  # a u_i seldom moves far, so its gain counts for less than an atom's
_SHORTLIST = 24  # atoms that are priced at every pivot; the whole pool only when they gain little
_STALE = 0.3  # that is, below this share of the best gain when the pool was last priced


@summing_kernel
def _product(matrix: Any, row: int, vector: Any) -> float:
    """A call of BLAS would cost more than the sum."""
    total = 0.0
    for i in range(matrix.shape[1]):
        total += matrix[row, i] * vector[i]
    return total


@inner_kernel
def _shortlist(scores: Any, highest: Array, listed: Indices) -> None:
    """The best atom of each residue class. Neighbours in the pool are often alike, and so fall
    into different classes."""
    for place in range(len(listed)):
        listed[place], highest[place] = place, -1.0
    for start in range(0, len(scores), len(listed)):
        for place in range(min(len(listed), len(scores) - start)):
            score = abs(scores[np.uint64(start + place)])
            listed[place] = start + place if score > highest[place] else listed[place]
            highest[place] = max(score, highest[place])


@inner_kernel
def _kinks_ahead(
    fall: Array, levels: Array, codes: Indices, signs: Array, left: Array, right: Array,
    distances: Array, drops: Array, ahead: Indices,
) -> int:  # fmt: skip
    """Lists the basic variables that reach 0 no later than the first atom, and counts them."""
    limit, found = np.inf, 0
    for place in range(len(fall)):
        side = signs[place] if codes[place] < 0 else 1.0
        speed = drops[place] = side * fall[place]
        # NaN stands for never, since it fails every comparison.
        distances[place] = (
            max(side * levels[place], 0.0) / speed if speed > _LEAST_PIVOT else np.nan
        )
    for place in range(len(fall)):
        limit = distances[place] if (codes[place] >= 0) & (distances[place] < limit) else limit
    for place in range(len(fall)):
        ahead[found] = place
        found += distances[place] <= limit  # a branch would mispredict
    for k in range(found):
        place, code = ahead[k], codes[ahead[k]]
        drops[place] *= left[~code] - right[~code] if code < 0 else np.inf
    return found


@inner_kernel
def _row_of(owners: Indices, constraint: int) -> int:
    for row in range(len(owners)):
        if owners[row] == constraint:
            return row
    return -1


@inner_kernel
def _falls(
    atoms: Array, inverse: Array, owners: Indices, codes: Indices, code: int, sign: float,
    fall: Array,
) -> None:  # fmt: skip
    """How fast each basic variable falls as this one enters."""
    n = len(fall) - 1
    own = _row_of(owners, n if code >= 0 else ~code)
    for place in range(n + 1):
        fall[place] = inverse[own, place] if code >= 0 else -sign * inverse[own, place]
    if code >= 0 and sign:
        for place in range(n + 1):
            if codes[place] < 0:
                fall[place] -= sign * atoms[code, ~codes[place]]
        for row in range(len(owners)):
            entry = sign * atoms[code, owners[row]] if 0 <= owners[row] < n else 0.0
            for place in range(n + 1 if entry else 0):
                fall[place] += entry * inverse[row, place]


@inner_kernel
def _pivot(
    inverse: Array, owners: Indices, levels: Array, codes: Indices, fall: Array, leaving: int,
    length: float, code: int, sign: float,
) -> None:  # fmt: skip
    """The entering variable moves by `length`, and takes the place `leaving`."""
    if codes[leaving] < 0:
        vacant = _row_of(owners, integer(-1))
        owners[vacant] = ~codes[leaving]
        for place in range(len(levels)):
            inverse[vacant, place] = -1.0 if place == leaving else 0.0
    if code < 0:
        owners[_row_of(owners, ~code)] = -1
    # A u_i is stored with its true sign, while `fall` was oriented by `sign`.
    orientation = sign if code < 0 else 1.0
    for row in range(len(owners)):
        if owners[row] >= 0 and inverse[row, leaving]:
            factor = inverse[row, leaving] / fall[leaving]
            for place in range(len(levels)):
                inverse[row, place] -= factor * fall[place]
            inverse[row, leaving] = orientation * factor
    for place in range(len(levels)):
        levels[place] -= length * fall[place]
    levels[leaving], codes[leaving] = orientation * length, code


@kernel
def enter(
    atoms: Array, mixes: Array, inputs: Array, inverses: Array, all_owners: Indices,
    all_levels: Array, all_codes: Indices, all_signs: Array,
) -> None:  # fmt: skip
    """Bring the atoms of each mix c into a fresh basis, in place of the slack and of the u_i that c
    leaves nearest to 0. That gives c if it is a vertex; otherwise some levels may be negative."""
    n = atoms.shape[1]
    fall = np.empty(n + 1)
    for walk in range(len(mixes)):
        inverse, owners, levels = inverses[walk], all_owners[walk], all_levels[walk]
        codes, signs, count = all_codes[walk], all_signs[walk], 0
        for code in range(len(atoms)):
            if not mixes[walk, code] or count + 2 == len(owners):
                continue
            sign, leaving, best = np.sign(mixes[walk, code]), n, 0.0
            _falls(atoms, inverse, owners, codes, integer(code), sign, fall)
            for i in range(n if count else 0):
                merit = abs(fall[i]) / (abs(inputs[walk, i]) + _LEAST_PIVOT)
                if codes[i] < 0 and abs(fall[i]) > _LEAST_FIRST_PIVOT and merit > best:
                    leaving, best = i, merit
            if best or not count:
                length = levels[leaving] / fall[leaving]
                _pivot(inverse, owners, levels, codes, fall, integer(leaving), length, code, sign)
                signs[leaving], count = sign, count + 1
        for i in range(n):
            if codes[i] < 0:
                signs[i] = 1.0 if levels[i] > 0 else -1.0


@kernel
def walk_some(
    atoms: Array,
    pool: Any,
    linears: Array,
    lefts: Array,
    rights: Array,
    inverses: Array,
    all_owners: Indices,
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

    `atoms` has one atom in each row, and `pool` is a copy in single or double precision.
    A walk ends when no gain exceeds `accuracy` times its value plus `rounding` times its costs, and
    is skipped if it has fewer than 0 pivots left. The rows of `linears` may be empty. Within each
    run of `chain` walks, one starts from the basis at which the last ended.
    """
    n, width = pool.shape[1], min(_SHORTLIST, len(pool))
    scratch = np.empty((5, n + 1))
    pool_scores, pool_slopes = np.zeros(len(pool), pool.dtype), np.empty(n, pool.dtype)
    costs, prices, fall, distances, drops = (
        scratch[0], scratch[1], scratch[2], scratch[3], scratch[4],
    )  # fmt: skip
    ahead, listed, highest = np.empty(n + 1, np.int64), np.empty(width, np.int64), np.empty(width)
    for walk in range(first, len(inverses)):
        if pivots_left[walk] < 0:
            continue
        inverse, levels, codes = inverses[walk], all_levels[walk], all_codes[walk]
        signs, slopes, linear = all_signs[walk], all_slopes[walk], linears[walk]
        left, right, owners, wanted = lefts[walk], rights[walk], all_owners[walk], np.inf
        while True:
            if steps <= 0:
                return walk
            steps, size = steps - 1, 0.0
            for place in range(n + 1):
                code = codes[place]
                if code < 0:
                    costs[place] = right[~code] if signs[place] > 0 else left[~code]
                    prices[~code] = -costs[place]
                else:
                    costs[place] = signs[place] * linear[code] if len(linear) else 0.0
                size += abs(costs[place])
            for row in range(len(owners)):
                if owners[row] >= 0:
                    prices[owners[row]] = _product(inverse, row, costs)
            level = prices[n]
            least = accuracy * abs(level) + rounding * size

            # The entering variable: the slack, a u_i upwards or downwards, or an atom.
            code, sign, gain = 0, 0.0, -level
            merit = gain if gain > least else 0.0
            for i in range(n):
                slopes[i] = pool_slopes[i] = -prices[i]
            for i in owners:
                rise = max(right[i] - slopes[i], slopes[i] - left[i]) if 0 <= i < n else 0.0
                if rise > least and _KINK_WEIGHT * rise > merit:
                    code, sign = ~i, 1.0 if right[i] > slopes[i] else -1.0
                    gain, merit = rise, _KINK_WEIGHT * rise
            for is_fresh in range(wanted == np.inf, 2):
                if is_fresh:
                    if n:
                        np.dot(pool, pool_slopes, pool_scores)
                    for j in range(len(linear)):
                        pool_scores[j] = linear[j] + (pool_scores[j] if n else 0.0)
                    _shortlist(pool_scores, highest, listed)
                for k in range(width):
                    score = _product(atoms, listed[k], slopes)
                    score += linear[listed[k]] if len(linear) else 0.0
                    if abs(score) - level > max(merit, least):
                        code, sign = listed[k], 1.0 if score > 0 else -1.0
                        gain = merit = abs(score) - level
                if is_fresh:
                    wanted = _STALE * merit
                elif merit > wanted:
                    break
            if not merit > 0 or pivots_left[walk] <= 0 or _row_of(owners, integer(-1)) < 0:
                break
            pivots_left[walk] -= 1

            _falls(atoms, inverse, owners, codes, integer(code), sign, fall)
            found = _kinks_ahead(fall, levels, codes, signs, left, right, distances, drops, ahead)
            passed = kinks_passed(ahead, integer(found), distances, drops, gain)
            if passed == found:  # the hull is bounded, so only rounding made this a gain
                break
            for k in range(passed):
                signs[ahead[k]] = -signs[ahead[k]]
            leaving = ahead[passed]
            _pivot(inverse, owners, levels, codes, fall, leaving, distances[leaving], code, sign)
            signs[leaving] = sign
        following = walk + 1
        if following % chain and following < len(inverses):
            for place in range(n + 1):
                all_levels[following, place] = levels[place]
                all_codes[following, place], all_signs[following, place] = (
                    codes[place],
                    signs[place],
                )
            for row in range(len(owners)):
                all_owners[following, row] = owners[row]
                for place in range(n + 1 if owners[row] >= 0 else 0):
                    inverses[following, row, place] = inverse[row, place]
    return len(inverses)
