"""From any multipliers, however poor, to a proven height. Nothing here trusts the solver.

docs/proofs.md derives the argument, and docs/witnesses.md states the same check.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, FINEST, ROUNDING, TERM_ULPS
from varspace.provers.semidefinite.layers import Layer, Matrix, Relaxation

_LEAST_EIGENVALUE = FINEST  # beside the largest: room for Cholesky's rounding on any machine
_UNDERFLOW = 1e-100  # far above the root of any square that underflows; the height is of order 1
_HALVINGS = 40  # of the interval that holds the logarithm of the best shift


@dataclass(frozen=True)
class Multipliers:
    """Those of one layer, for one sign of p."""

    products: Array  # of pairs of signed forms; not negative, but for r_i·s_i
    tilts: Array  # for each signed form, a second form that the balls keep from being negative
    steepness: Array  # for each r_i and s_i, of its products with those forms; not negative
    balls: Array  # not negative
    jensen: Array  # a factor G of the multiplier GGᵀ of Jensen's inequality
    convex: Array  # a matrix W for each convex function; not negative off the diagonal
    shift: float = 0.0  # of the bound on the trace; not negative
    level: float = 0.0  # of v_0² = 1


def certify(
    relaxation: Relaxation, dual: Array, guesses: list[Multipliers]
) -> tuple[float, list[Multipliers]]:
    """A bound on dual·z over the last layer's outputs z, and the multipliers that prove it."""
    if not all(np.isfinite(part).all() for guess in guesses for part in vars(guess).values()):
        return math.inf, guesses
    shares, proven = [_UNDERFLOW], list(guesses)
    # What is left to bound for a neuron: linear·z + ‖Gᵀz‖² + carried·(the majorant of z).
    linear, above, carried = dual, np.zeros((len(dual), 0)), np.zeros(len(dual))
    carried_size = np.zeros(len(dual))  # the same sums if nothing cancelled
    for index, layer in reversed(list(enumerate(relaxation.layers))):
        own, ranges = _clipped(layer, guesses[index]), _ranges(layer)
        with np.errstate(over="ignore", invalid="ignore"):
            weights, weight_sizes = own.convex.sum(axis=1), np.abs(own.convex).sum(axis=1)
            form = linear @ layer.outputs + carried @ layer.majorant
            form += np.tensordot(weights, layer.convex)
            passed = above.T @ layer.outputs
            slack = _slack(layer, own) - passed.T @ passed
            slack[0] -= form
            # |u|, |z| and the terms of the majorant are at most twice this, with no cancellation.
            reach = (np.abs(layer.signed[: len(dual)]) + np.abs(layer.convex[0])) @ ranges
            size = _size_of_terms(layer, own) + np.sum((2 * reach @ np.abs(above)) ** 2)
            size += 2 * reach @ (np.abs(linear) + 2 * carried_size + weight_sizes.sum(axis=0))
        if not size < math.inf:
            return math.inf, guesses
        share, proven[index] = _share(layer, own, (slack + slack.T) / 2, size)
        shares += [share, _for_subgradients(relaxation, index, own.convex)]
        linear, above = 0 * dual, own.jensen
        carried = relaxation.carry * carried + weights.sum(axis=0)
        carried_size = relaxation.carry * carried_size + weight_sizes.sum(axis=0)
    height = math.fsum(shares) + ROUNDING * math.fsum(map(abs, shares))
    return height if height < math.inf else math.inf, proven


def _for_subgradients(relaxation: Relaxation, index: int, convex: Array) -> float:
    """A bound on −Σ W_ij·m_j for the layer's convex functions m, whose subgradient g_i at row i
    has m_j ≥ g_i·row_j. It is 0 if each row of W combines the rows to 0."""
    rows = relaxation.rows
    missed = np.sqrt((convex @ rows) ** 2 @ relaxation.balls.T).sum()
    ulps = rows.size + TERM_ULPS * len(relaxation.layers)
    rounding = ulps * EPSILON * (np.abs(convex) @ np.abs(rows)).sum()
    return float(relaxation.growth**index * (missed + rounding))


def _clipped(layer: Layer, guess: Multipliers) -> Multipliers:
    products, r = np.maximum(guess.products, 0.0), np.arange(layer.kinks)
    products[r, r + layer.kinks] = guess.products[r, r + layer.kinks]
    tilts = guess.tilts * layer.balls.any(axis=0)
    least = np.sqrt(tilts**2 @ layer.balls.T).sum(axis=1) * (1 + ROUNDING + layer.size * EPSILON)
    tilts[:, 0] = np.maximum(guess.tilts[:, 0], least)
    convex = np.where(np.eye(len(layer.inputs)), guess.convex, np.maximum(guess.convex, 0.0))
    steepness, balls = np.maximum(guess.steepness, 0.0), np.maximum(guess.balls, 0.0)
    jensen = guess.jensen[:, : 0 if len(layer.balls) else None]  # no layer lies below the first
    return Multipliers(products, tilts, steepness, balls, jensen, convex)


def _slack(layer: Layer, multipliers: Multipliers) -> Array:
    """S with vᵀSv ≤ Σ balls + ‖Gᵀ·input‖² for every neuron of the layer."""
    signed, kept = layer.signed, multipliers.jensen.T @ layer.inputs
    partners = multipliers.products @ signed + multipliers.tilts
    products = signed.T @ (partners + _gathered(layer, multipliers) @ layer.steepness)
    return np.diag(multipliers.balls @ layer.balls) + kept.T @ kept - products


def _gathered(layer: Layer, multipliers: Multipliers) -> Matrix:
    """For each signed form, the weight of each form of `layer.steepness` that it multiplies."""
    forms = np.arange(multipliers.steepness.size)
    places, shape = (forms // len(layer.inputs), forms), (len(layer.signed), len(forms))
    return sparse.csr_array((multipliers.steepness.ravel(), places), shape)


def _ranges(layer: Layer) -> Array:
    """A bound on each |v_k|."""
    return np.append(1.0, layer.trace_weights[1:] ** -0.5)


def _size_of_terms(layer: Layer, multipliers: Multipliers) -> float:
    """What `_slack` would give for vᵀSv if nothing cancelled."""
    ranges = _ranges(layer)
    signed = np.abs(layer.signed) @ ranges
    kept = np.abs(multipliers.jensen.T) @ np.abs(layer.inputs) @ ranges
    products = np.abs(multipliers.products) @ signed + np.abs(multipliers.tilts) @ ranges
    products += _gathered(layer, multipliers) @ (abs(layer.steepness) @ ranges)
    return float(multipliers.balls @ layer.balls @ ranges**2 + kept @ kept + signed @ products)


def _share(
    layer: Layer, multipliers: Multipliers, slack: Array, size: float
) -> tuple[float, Multipliers]:
    """The layer's part of the height: Σ balls and a bound on −vᵀSv."""
    shift, level = _cheapest_repair(slack, layer.trace_weights)
    shifted = slack + np.diag(np.append(level, shift * layer.trace_weights[1:]))
    try:
        factor = np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return math.inf, multipliers
    # The factor's square is semidefinite whatever its errors, so only the difference is charged.
    ranges = _ranges(layer)
    missed = ranges @ np.abs(shifted - factor @ factor.T) @ ranges
    size += np.sum((ranges @ np.abs(factor)) ** 2) + shift * layer.size + abs(level)
    ulps = 2 * len(layer.signed) + 4 * layer.size + 2 * TERM_ULPS  # the longest chain of sums
    share = multipliers.balls.sum() + shift + level + 2 * missed + ulps * EPSILON * size
    return float(share) if share < math.inf else math.inf, replace(
        multipliers, shift=shift, level=level
    )


def _cheapest_repair(slack: Array, weights: Array) -> tuple[float, float]:
    """The shift and level of least sum that make the slack definite: a trust-region problem."""
    scales = np.append(1.0, weights[1:] ** -0.5)
    scaled = slack * scales * scales[:, None]
    unit = float(np.abs(scaled).max()) or 1.0
    values, vectors = np.linalg.eigh(scaled[1:, 1:] / unit)
    room = _LEAST_EIGENVALUE * max(np.abs(values).max(), 1.0)
    pulls, least = (scaled[0, 1:] / unit @ vectors) ** 2, max(-values[0], 0.0)
    low, high = room, math.sqrt(pulls.sum()) + room
    for _ in range(_HALVINGS):
        middle = math.sqrt(low * high)
        is_short = np.sum(pulls / (values + least + middle) ** 2) > 1
        low, high = (middle, high) if is_short else (low, middle)
    level = np.sum(pulls / (values + least + high)) - scaled[0, 0] / unit
    return unit * float(least + high + room), unit * float(level + room)
