"""From any multipliers, however poor, to a proven height. Nothing here trusts the solver.

docs/mathematics/semidefinite.md derives the argument.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from varspace.bounds.semidefinite.layers import Layer, Matrix, Relaxation
from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, FINEST, ROUNDING, TERM_ULPS

_LEAST_EIGENVALUE = FINEST  # beside the largest: room for Cholesky's rounding on any machine
_UNDERFLOW = 1e-100  # far above the root of any square that underflows; the height is of order 1
_HALVINGS = 40  # of the interval that holds the logarithm of the best shift


@dataclass(frozen=True)
class Local:
    """The multipliers of what is known of one neuron by itself."""

    products: Array  # of pairs of signed forms; not negative, but for r_i·s_i
    tilts: Array  # for each signed form, a second form that the balls keep from being negative
    steepness: Array  # for each r_i and s_i, of its products with those forms; not negative
    balls: Array  # not negative
    shift: float = 0.0  # of the bound on the trace; not negative
    level: float = 0.0  # of v_0² = 1


@dataclass(frozen=True)
class Multipliers:
    """Those of one layer. All but `by_sign` tie its input to the outputs of the layer below."""

    by_sign: list[Local]  # for each of `Relaxation.signs`
    mean: Array  # of the input itself
    jensen: Array  # a factor G of the multiplier GGᵀ of Jensen's inequality
    convex: Array  # a matrix W for each convex function; not negative off the diagonal

    def arrays(self) -> dict[str, Array]:
        names = vars(self.by_sign[0])
        stacked = {name: np.array([vars(own)[name] for own in self.by_sign]) for name in names}
        return stacked | {"mean": self.mean, "jensen": self.jensen, "convex": self.convex}


@dataclass(frozen=True)
class _Debt:
    """What is left to bound for a neuron: ±linear·z + ‖aboveᵀz‖² + carried·(the majorant of z)."""

    linear: Array
    above: Array
    carried: Array
    carried_size: Array  # the same sums if nothing cancelled


def certify(
    relaxation: Relaxation, dual: Array, guesses: list[Multipliers]
) -> tuple[float, list[Multipliers]]:
    """A bound on dual·z over the last layer's outputs z, and the multipliers that prove it.

    From the last layer down, each pays a share of the height and hands a debt to the one below.
    """
    if not all(np.isfinite(part).all() for guess in guesses for part in guess.arrays().values()):
        return math.inf, guesses
    n = len(dual)
    shares = [_UNDERFLOW]
    proven = list(guesses)
    debt = _Debt(dual, np.zeros((n, 0)), np.zeros(n), np.zeros(n))
    for index, layer in reversed(list(enumerate(relaxation.layers))):
        links = _valid_links(guesses[index], is_first=index == 0)
        with np.errstate(over="ignore", invalid="ignore"):
            shared, size = _shared_form(layer, links, debt)
            by_sign = [
                _share(
                    layer, _clipped(layer, own), shared, sign * debt.linear @ layer.outputs, size
                )
                for sign, own in zip(relaxation.signs(index), links.by_sign, strict=True)
            ]
        if (share := max(share for share, _ in by_sign)) == math.inf:
            return math.inf, guesses
        shares += [share, _for_subgradients(relaxation, index, links.convex)]
        proven[index] = replace(links, by_sign=[own for _, own in by_sign])
        carried = relaxation.carry * debt.carried + links.convex.sum(axis=1).sum(axis=0)
        carried_size = relaxation.carry * debt.carried_size + np.abs(links.convex).sum(axis=(0, 1))
        debt = _Debt(links.mean, links.jensen, carried, carried_size)
    height = math.fsum(shares) + ROUNDING * math.fsum(map(abs, shares))
    return height if height < math.inf else math.inf, proven


def _valid_links(guess: Multipliers, is_first: bool) -> Multipliers:
    """With no W negative off its diagonal. The first layer has none below to be tied to."""
    n = len(guess.mean)
    convex = np.where(np.eye(n), guess.convex, np.maximum(guess.convex, 0.0))
    if is_first:
        return Multipliers(guess.by_sign, np.zeros(n), np.zeros((n, 0)), convex)
    return replace(guess, convex=convex)


def _shared_form(layer: Layer, links: Multipliers, debt: _Debt) -> tuple[Array, float]:
    """The matrix in v of what is handed down, less the part of the debt that both signs have:

        mean·u + ‖Gᵀu‖² − Σ W·(|u|, u, −u) − ‖aboveᵀz‖² − carried·(the majorant of z).

    Also a bound on the sizes of the terms, with those of linear·z.
    """
    kept = links.jensen.T @ layer.inputs
    passed = debt.above.T @ layer.outputs
    shared = kept.T @ kept - passed.T @ passed
    shared[0] += links.mean @ layer.inputs - debt.carried @ layer.majorant
    shared[0] -= np.tensordot(links.convex.sum(axis=1), layer.convex)
    # The terms of u, |u|, z and half the majorant add up to no more than this.
    n = len(debt.linear)
    reach = 2 * (np.abs(layer.signed[:n]) + np.abs(layer.convex[0])) @ _ranges(layer)
    linear = np.abs(debt.linear) + np.abs(links.mean) + 2 * debt.carried_size
    size = np.sum((reach @ np.abs(np.hstack([debt.above, links.jensen]))) ** 2)
    size += reach @ (linear + np.abs(links.convex).sum(axis=(0, 1)))
    return shared, size


def _for_subgradients(relaxation: Relaxation, index: int, convex: Array) -> float:
    """A bound on −Σ W_ij·m_j for the layer's convex functions m, whose subgradient g_i at row i
    has m_j ≥ g_i·row_j. It is 0 if each row of W combines the rows to 0."""
    rows = relaxation.rows
    missed = np.sqrt((convex @ rows) ** 2 @ relaxation.balls.T).sum()
    ulps = rows.size + TERM_ULPS * len(relaxation.layers)
    rounding = ulps * EPSILON * (np.abs(convex) @ np.abs(rows)).sum()
    return float(relaxation.growth**index * (missed + rounding))


def _clipped(layer: Layer, guess: Local) -> Local:
    products = np.maximum(guess.products, 0.0)
    r = np.arange(layer.kinks)
    products[r, r + layer.kinks] = guess.products[r, r + layer.kinks]
    tilts = guess.tilts * layer.balls.any(axis=0)
    least = np.sqrt(tilts**2 @ layer.balls.T).sum(axis=1) * (1 + ROUNDING + layer.size * EPSILON)
    tilts[:, 0] = np.maximum(guess.tilts[:, 0], least)
    return Local(products, tilts, np.maximum(guess.steepness, 0.0), np.maximum(guess.balls, 0.0))


def _slack(layer: Layer, multipliers: Local) -> Array:
    """S with vᵀSv ≤ Σ balls for every neuron of the layer."""
    signed = layer.signed
    partners = multipliers.products @ signed + multipliers.tilts
    products = signed.T @ (partners + _gathered(layer, multipliers) @ layer.steepness)
    return np.diag(multipliers.balls @ layer.balls) - products


def _gathered(layer: Layer, multipliers: Local) -> Matrix:
    """For each signed form, the weight of each form of `layer.steepness` that it multiplies."""
    forms = np.arange(multipliers.steepness.size)
    places = (forms // len(layer.inputs), forms)
    shape = (len(layer.signed), len(forms))
    return sparse.csr_array((multipliers.steepness.ravel(), places), shape)


def _ranges(layer: Layer) -> Array:
    """A bound on each |v_k|."""
    return np.append(1.0, layer.trace_weights[1:] ** -0.5)


def _size_of_terms(layer: Layer, multipliers: Local) -> float:
    """What `_slack` would give for vᵀSv if nothing cancelled."""
    ranges = _ranges(layer)
    signed = np.abs(layer.signed) @ ranges
    products = np.abs(multipliers.products) @ signed + np.abs(multipliers.tilts) @ ranges
    products += _gathered(layer, multipliers) @ (abs(layer.steepness) @ ranges)
    return float(multipliers.balls @ layer.balls @ ranges**2 + signed @ products)


def _share(
    layer: Layer, multipliers: Local, shared: Array, form: Array, size: float
) -> tuple[float, Local]:
    """A bound on form·v − vᵀ·shared·v over the layer's neurons. `size` bounds their terms."""
    if not (size := size + _size_of_terms(layer, multipliers)) < math.inf:
        return math.inf, multipliers
    slack = _slack(layer, multipliers) + shared
    slack[0] -= form
    slack = (slack + slack.T) / 2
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
    repaired = replace(multipliers, shift=shift, level=level)
    return float(share) if share < math.inf else math.inf, repaired


def _cheapest_repair(slack: Array, weights: Array) -> tuple[float, float]:
    """The shift and level of least sum that make the slack definite: a trust-region problem."""
    scales = np.append(1.0, weights[1:] ** -0.5)
    scaled = slack * scales * scales[:, None]
    unit = float(np.abs(scaled).max()) or 1.0
    values, vectors = np.linalg.eigh(scaled[1:, 1:] / unit)
    room = _LEAST_EIGENVALUE * max(np.abs(values).max(), 1.0)
    pulls = (scaled[0, 1:] / unit @ vectors) ** 2
    least = max(-values[0], 0.0)
    low = room
    high = math.sqrt(pulls.sum()) + room
    for _ in range(_HALVINGS):
        middle = math.sqrt(low * high)
        if np.sum(pulls / (values + least + middle) ** 2) > 1:
            low = middle
        else:
            high = middle
    level = np.sum(pulls / (values + least + high)) - scaled[0, 0] / unit
    return unit * float(least + high + room), unit * float(level + room)
