"""The simplex method over the hull of a pool of atoms. concave/over_atoms.py has the programme.

The constraints are pool·c − u = shift and Σ|c| + slack = 1, so a basis has N + 1 places. A variable
is a u_i, coded as ~i, with its side of 0 as its sign; or an atom, coded as its column, with the
sign of its c. The slack is an atom of sign 0.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from varspace.concave.kernels.line_search import kinks_passed
from varspace.kernels.arrays import Axes, Indices, Matrix, SingleMatrix, Vector
from varspace.kernels.compiler import inlined, inner_kernel, kernel, summing_kernel

Array = NDArray[np.float64]

_LEAST_PIVOT = 1e-9  # for atoms of size 1: a smaller one would leave the inverse few digits
_LEAST_FIRST_PIVOT = 1e-6  # where the choice is free
_KINK_WEIGHT = 0.05  # a u_i seldom moves far, so its gain counts for less than an atom's
_SHORTLIST = 24  # atoms that are priced at every pivot; the whole pool only when they gain little
_STALE = 0.3  # that is, below this share of the best gain when the pool was last priced


class Basis(NamedTuple):
    """Of one programme, or of a batch if each array has one more axis in front.

    While u_i is basic, column i of the basis's inverse is minus a unit vector. So `inverse` holds
    only the other columns, as its rows. A solve ends early if it has no vacant row left.
    """

    inverse: Matrix
    owners: Indices  # the constraint of each row of `inverse`; −1 for a vacant row
    levels: Vector  # the value of the variable in each place
    codes: Indices
    signs: Vector


class Objective(NamedTuple):
    """linear·c + Σ_i f_i(u_i), for one programme or for a batch."""

    linear: Vector  # may be empty
    left: Vector  # the slope of each f_i below 0
    right: Vector


Bases = Annotated[Basis, Axes(1)]
Objectives = Annotated[Objective, Axes(1)]


class Rules(NamedTuple):
    """A solve ends when no gain exceeds accuracy·|value| + rounding·Σ|basic costs|."""

    accuracy: float
    rounding: float
    chain: int  # within each run of this many programmes, one starts where the last ended


class _Entering(NamedTuple):
    """The best variable so far to bring into the basis."""

    code: int
    sign: float
    gain: float  # the objective's slope as it enters
    merit: float  # by which variables are compared; 0 if none gains enough


@summing_kernel
def _product(matrix: Any, row: int, vector: Any) -> float:
    """A call of BLAS would cost more than the sum."""
    total = 0.0
    for i in range(matrix.shape[1]):
        total += matrix[row, i] * vector[i]
    return total


@inlined
def _basis_of(batch: Bases, k: int) -> Basis:
    return Basis(batch.inverse[k], batch.owners[k], batch.levels[k], batch.codes[k], batch.signs[k])


@inner_kernel
def _row_of(owners: Indices, constraint: int) -> int:
    for row in range(len(owners)):
        if owners[row] == constraint:
            return row
    return -1


@inner_kernel
def _set_prices(basis: Basis, objective: Objective, costs: Array, prices: Array) -> float:
    """prices = costs·B⁻¹, for the costs of the basic variables. Returns Σ|costs|.

    The first N prices are −q, and the last is the level that |linear + q·a| has on basic atoms.
    """
    size = 0.0
    for place in range(len(costs)):
        code = basis.codes[place]
        sign = basis.signs[place]
        if code < 0:
            costs[place] = objective.right[~code] if sign > 0 else objective.left[~code]
            prices[~code] = -costs[place]
        else:
            costs[place] = sign * objective.linear[code] if len(objective.linear) else 0.0
        size += abs(costs[place])
    for row in range(len(basis.owners)):
        if basis.owners[row] >= 0:
            prices[basis.owners[row]] = _product(basis.inverse, row, costs)
    return size


@inner_kernel
def _best_kink(
    owners: Indices, objective: Objective, slopes: Array, level: float, least: float
) -> _Entering:
    """The slack, which gains −level; or a u_i, which gains what q_i lies outside its slopes."""
    best = _Entering(0, 0.0, -level, -level if -level > least else 0.0)
    for i in owners:
        if not 0 <= i < len(slopes):
            continue
        gain = max(objective.right[i] - slopes[i], slopes[i] - objective.left[i])
        if gain > least and _KINK_WEIGHT * gain > best.merit:
            sign = 1.0 if objective.right[i] > slopes[i] else -1.0
            best = _Entering(~i, sign, gain, _KINK_WEIGHT * gain)
    return best


@inner_kernel
def _best_atom(
    best: _Entering,
    atoms: Array,
    listed: Indices,
    linear: Array,
    slopes: Array,
    level: float,
    least: float,
) -> _Entering:
    """`best`, or a listed atom a that beats it. An atom gains |linear + q·a| − level."""
    for code in listed:
        score = _product(atoms, code, slopes)
        score += linear[code] if len(linear) else 0.0
        gain = abs(score) - level
        if gain > max(best.merit, least):
            best = _Entering(code, 1.0 if score > 0 else -1.0, gain, gain)
    return best


@inner_kernel
def _shortlist(scores: Any, highest: Array, listed: Indices) -> None:
    """The best atom of each residue class. Neighbours in the pool are often alike, and so fall
    into different classes."""
    for place in range(len(listed)):
        listed[place] = place
        highest[place] = -1.0
    for start in range(0, len(scores), len(listed)):
        for place in range(min(len(listed), len(scores) - start)):
            score = abs(scores[np.uint64(start + place)])
            listed[place] = start + place if score > highest[place] else listed[place]
            highest[place] = max(score, highest[place])


@inner_kernel
def _set_falls(atoms: Array, basis: Basis, code: int, sign: float, fall: Array) -> None:
    """fall = B⁻¹·column: how fast each basic variable falls as this one enters."""
    inverse = basis.inverse
    owners = basis.owners
    n = len(fall) - 1
    own = _row_of(owners, n if code >= 0 else ~code)
    for place in range(n + 1):
        fall[place] = inverse[own, place] if code >= 0 else -sign * inverse[own, place]
    if code >= 0 and sign:
        for place in range(n + 1):
            if basis.codes[place] < 0:
                fall[place] -= sign * atoms[code, ~basis.codes[place]]
        for row in range(len(owners)):
            entry = sign * atoms[code, owners[row]] if 0 <= owners[row] < n else 0.0
            if entry:
                for place in range(n + 1):
                    fall[place] += entry * inverse[row, place]


@inner_kernel
def _ratio_test(
    basis: Basis, objective: Objective, fall: Array, distances: Array, drops: Array, ahead: Indices
) -> int:
    """List the basic variables that reach 0 no later than the first atom, and count them.

    Each does so at the distance level/fall. A u_i may pass 0, which lowers the objective's slope by
    |fall|·(left_i − right_i). An atom may not.
    """
    codes = basis.codes
    for place in range(len(fall)):
        side = basis.signs[place] if codes[place] < 0 else 1.0
        speed = side * fall[place]
        drops[place] = speed
        room = max(side * basis.levels[place], 0.0)
        # NaN stands for never, since it fails every comparison.
        distances[place] = room / speed if speed > _LEAST_PIVOT else np.nan
    limit = np.inf
    for place in range(len(fall)):
        limit = distances[place] if (codes[place] >= 0) & (distances[place] < limit) else limit
    found = 0
    for place in range(len(fall)):
        ahead[found] = place
        found += distances[place] <= limit  # a branch would mispredict
    for k in range(found):
        code = codes[ahead[k]]
        drops[ahead[k]] *= objective.left[~code] - objective.right[~code] if code < 0 else np.inf
    return found


@inner_kernel
def _pivot(basis: Basis, fall: Array, leaving: int, length: float, code: int, sign: float) -> None:
    """The entering variable moves by `length`, and takes the place `leaving`."""
    inverse, owners, levels, codes, signs = basis
    if codes[leaving] < 0:
        vacant = _row_of(owners, -1)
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
    levels[leaving] = orientation * length
    codes[leaving] = code
    signs[leaving] = sign


@inner_kernel
def _copy(source: Basis, target: Basis) -> None:
    for place in range(len(source.levels)):
        target.levels[place] = source.levels[place]
        target.codes[place] = source.codes[place]
        target.signs[place] = source.signs[place]
    for row in range(len(source.owners)):
        target.owners[row] = source.owners[row]
        if source.owners[row] >= 0:
            for place in range(len(source.levels)):
                target.inverse[row, place] = source.inverse[row, place]


@kernel
def enter(atoms: Matrix, mixes: Matrix, inputs: Matrix, bases: Bases) -> None:
    """Bring the atoms of each mix c into a fresh basis, in place of the slack and of the u_i that c
    leaves nearest to 0. That gives c if it is a vertex; otherwise some levels may be negative."""
    n = atoms.shape[1]
    fall = np.empty(n + 1)
    for k in range(len(mixes)):
        basis = _basis_of(bases, k)
        count = 0
        for code in range(len(atoms)):
            if not mixes[k, code] or count + 2 == len(basis.owners):
                continue
            sign = np.sign(mixes[k, code])
            _set_falls(atoms, basis, code, sign, fall)
            leaving = n  # the first atom replaces the slack
            best = 0.0
            for i in range(n if count else 0):
                merit = abs(fall[i]) / (abs(inputs[k, i]) + _LEAST_PIVOT)
                if basis.codes[i] < 0 and abs(fall[i]) > _LEAST_FIRST_PIVOT and merit > best:
                    leaving = i
                    best = merit
            if best or not count:
                length = float(basis.levels[leaving] / fall[leaving])
                _pivot(basis, fall, leaving, length, code, sign)
                count += 1
        for i in range(n):
            if basis.codes[i] < 0:
                basis.signs[i] = 1.0 if basis.levels[i] > 0 else -1.0


@kernel
def solve_some(
    atoms: Matrix,
    ranked: Matrix | SingleMatrix,
    objectives: Objectives,
    bases: Bases,
    all_slopes: Matrix,
    pivots_left: Indices,
    rules: Rules,
    first: int,
    steps: int,
) -> int:
    """Spend `steps` pivots on the programmes from `first` on. Returns the first unfinished one.

    `atoms` has one atom in each row, and `ranked` is a copy in single or double precision. Each
    programme leaves its q in `all_slopes`. One with fewer than 0 pivots left is skipped.
    """
    n = atoms.shape[1]
    costs = np.empty(n + 1)
    prices = np.empty(n + 1)
    fall = np.empty(n + 1)
    distances = np.empty(n + 1)
    drops = np.empty(n + 1)
    ahead = np.empty(n + 1, np.int64)
    listed = np.empty(min(_SHORTLIST, len(atoms)), np.int64)
    highest = np.empty(len(listed))
    scores = np.zeros(len(atoms), ranked.dtype)
    ranking_slopes = np.empty(n, ranked.dtype)

    for k in range(first, len(pivots_left)):
        if pivots_left[k] < 0:
            continue
        basis = _basis_of(bases, k)
        linear = objectives.linear[k]
        objective = Objective(linear, objectives.left[k], objectives.right[k])
        slopes = all_slopes[k]
        wanted = np.inf  # of the shortlist, which has not been made yet
        while True:
            if steps <= 0:
                return k
            steps -= 1
            size = _set_prices(basis, objective, costs, prices)
            level = float(prices[n])
            least = rules.accuracy * abs(level) + rules.rounding * size
            for i in range(n):
                slopes[i] = ranking_slopes[i] = -prices[i]
            if pivots_left[k] <= 0 or _row_of(basis.owners, -1) < 0:
                break

            best = _best_kink(basis.owners, objective, slopes, level, least)
            if wanted < np.inf:
                best = _best_atom(best, atoms, listed, linear, slopes, level, least)
            if not best.merit > wanted:
                if n:
                    np.dot(ranked, ranking_slopes, scores)
                for j in range(len(linear)):
                    scores[j] = linear[j] + (scores[j] if n else 0.0)
                _shortlist(scores, highest, listed)
                best = _best_atom(best, atoms, listed, linear, slopes, level, least)
                wanted = _STALE * best.merit
            if not best.merit > 0:
                break
            pivots_left[k] -= 1

            _set_falls(atoms, basis, best.code, best.sign, fall)
            found = _ratio_test(basis, objective, fall, distances, drops, ahead)
            passed = kinks_passed(ahead, found, distances, drops, best.gain)
            if passed == found:  # the hull is bounded, so only rounding made this a gain
                break
            for j in range(passed):
                basis.signs[ahead[j]] = -basis.signs[ahead[j]]
            leaving = ahead[passed]
            _pivot(basis, fall, leaving, distances[leaving], best.code, best.sign)

        if (k + 1) % rules.chain and k + 1 < len(pivots_left):
            _copy(basis, _basis_of(bases, k + 1))
    return len(pivots_left)
