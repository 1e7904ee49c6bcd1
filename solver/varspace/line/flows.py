"""From the flow of a dual on a line to entries p that doubles can hold.

The flow F on a gap is the sum of p beyond it, and the potential R(t) = Σ p_i·max(x_i − t, 0) is its
integral. Atoms see R. Across a narrow gap F is as large as 1/gap, so rounding each p_i by itself
would tilt R over all the wide gaps.
"""

import math

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.compensated import dot
from varspace.common.tolerances import FINEST
from varspace.model.problem import Problem

_LEAST_FLOW = 1e-280  # keeps the spacing of doubles clear of underflow
_MOST_LEVERAGE = 16  # by which handing an error on may enlarge it
_FLOW_NOISE = FINEST  # beside the flow, in an interior point's entries
_REACH = np.arange(-6, 6)  # the nodes around a gap that may take up its error


def dual_from_flow(x: Array, flow: Array, bends: Array) -> Array:
    """p at the increasing nodes x, where flow[j] = Σ p_i over i ≥ j.

    `bends` are the slope changes of the minimiser, whose signs tell where R is at a limit.
    """
    flow = np.append(flow, 0.0)
    rounded = _on_grids(flow)
    dual = -np.diff(rounded) + 0.0
    lengths = np.concatenate([[x[-1] - x[0]], np.diff(x), [0.0]])
    errors = flow - rounded
    is_harmful = np.abs(errors) * lengths > FINEST * np.abs(flow * lengths)[1:].max()
    if not is_harmful[1:].any():
        return dual
    nodes = np.unique((np.flatnonzero(is_harmful)[:, None] + _REACH).clip(0, len(x) - 1))
    owed = -np.diff(errors * is_harmful)
    dual[nodes] = _diffused(x[nodes], dual[nodes], owed[nodes], bends[nodes])
    return dual


def dual_of_rows(x: Array, flow: Array, nodes: Indices, rough: Array, bends: Array) -> Array:
    """As `dual_from_flow`, for rows that lie at these nodes and have about the dual `rough`.

    A row whose entry is lost in the noise of the flow gets 0, since some losses fix its sign.
    """
    order = np.lexsort((np.abs(rough), nodes))
    nodes = nodes[order]
    before = np.cumsum(rough[order]) - rough[order]
    flow = flow[nodes] - (before - before[np.searchsorted(nodes, nodes)])
    entries = flow - np.append(flow[1:], 0.0)
    mean_flow = np.abs(flow[1:]) @ np.diff(x[nodes]) / (x[-1] - x[0] or 1.0)
    is_kept = np.sign(rough[order]) * entries > _FLOW_NOISE * np.maximum(np.abs(flow), mean_flow)
    dual = np.zeros(len(rough))
    if is_kept.any():
        kept = nodes[is_kept]
        flow = np.append(flow[0], flow[is_kept][1:])
        dual[order[is_kept]] = dual_from_flow(x[kept], flow, bends[kept])
    return dual


def _on_grids(flow: Array) -> Array:
    """Rounded so that its differences are exact, and their sums give it back."""
    pairs = np.pad(np.abs(flow[:-1]) + np.abs(flow[1:]), 1)
    grid = np.spacing(np.maximum(pairs[:-1], pairs[1:]).clip(_LEAST_FLOW))
    return np.rint(flow / grid) * grid


def _diffused(x: Array, dual: Array, owed: Array, bends: Array) -> Array:
    """dual + owed by error diffusion, the largest entry first.

    What an entry cannot hold goes to two that are not yet rounded, with the same sum and moment.
    Then R errs only by a tent with its tip at the nearer of them, and the entry is rounded in the
    direction that points this tip away from R's limit.
    """
    count = len(x)
    before = np.arange(-1, count - 1)
    after = np.append(np.arange(1, count), -1)
    for node in np.argsort(-np.abs(dual)):
        takers = _takers(x, before, after, node)
        entry = dual[node] + owed[node]
        left = owed[node] - (entry - dual[node])
        if len(takers) == 2:
            near, far = takers
            if left * bends[near] < 0:
                entry = np.nextafter(entry, math.copysign(math.inf, left))
                left = owed[node] - (entry - dual[node])
            share = (x[node] - x[near]) / (x[far] - x[near])
            owed[far] += left * share
            left *= 1 - share
        owed[takers[:1]] += left
        dual[node] = entry
        if before[node] >= 0:
            after[before[node]] = after[node]
        if after[node] >= 0:
            before[after[node]] = before[node]
    return dual


def _takers(x: Array, before: Indices, after: Indices, node: int) -> list[int]:
    """Of the linked nodes, the nearest and one well beyond it, or else one on each side."""
    sides = [links for links in (before, after) if links[node] >= 0]
    sides.sort(key=lambda links: abs(x[links[node]] - x[node]))
    if sides and x[sides[0][node]] == x[node]:
        return [sides[0][node]]
    for links in sides:
        near = links[node]
        least = abs(x[near] - x[node]) / _MOST_LEVERAGE
        far = links[near]
        while far >= 0 and abs(x[far] - x[near]) <= least:
            far = links[far]
        if far >= 0:
            return [near, far]
        if abs(x[near] - x[node]) * _MOST_LEVERAGE < abs(x[sides[-1][node]] - x[node]):
            break
    return [links[node] for links in sides]


def _moment_limits(problem: Problem, total: float) -> tuple[float, float]:
    """The m with |c·(w·m + b·Σp)| ≤ 1 at the corners of W×B, where c is σ's slope on the data."""
    if problem.free.has_slope:
        return 0.0, 0.0
    box = problem.parameters
    w = box.radius * np.array([-1.0, -1.0, 1.0, 1.0])
    b = np.array([box.low, box.high] * 2)
    slopes = np.where(w * problem.inputs[0, 0] < 0, *problem.sigma.at_zero)
    with np.errstate(divide="ignore"):
        room = 1 / np.abs(slopes * w)
    centres = -b * total / w
    return float((centres - room).max()), float((centres + room).min())


def within_linear_atoms(problem: Problem, dual: Array) -> Array:
    """The dual with its moment m = Σ p·x moved within the limits of the corners of W×B.

    Far from 0 those neurons are lines on the data, and m is a sum of terms as large as x². The last
    bit of Σp spoils it, but a flow on one gap mends it without changing Σp or much of R.
    """
    box = problem.parameters
    bias = max(box.high, -box.low)
    inputs = problem.inputs[:, 0]
    nearest = max(inputs.min(), -inputs.max())
    if box.radius * nearest <= bias or nearest < np.ptp(inputs):
        return dual
    used = np.flatnonzero(dual)
    used = used[np.argsort(inputs[used], kind="stable")]
    gaps = np.diff(inputs[used])
    if not gaps.any():
        return dual
    moment = dot(dual[used], inputs[used])
    low, high = _moment_limits(problem, math.fsum(dual[used]))
    excess = moment - min(max(moment, low), high)
    sizes = np.abs(dual[used])
    flows = excess / np.where(gaps > 0, gaps, np.inf)
    grids = np.spacing(np.maximum(sizes[:-1], sizes[1:]) + np.abs(flows))
    # The flow must not turn an entry's sign, which some losses fix.
    is_usable = (gaps > 0) & (np.abs(flows) < np.minimum(sizes[:-1], sizes[1:]))
    if not (excess and is_usable.any()):
        return dual
    gap = np.where(is_usable, grids * gaps, np.inf).argmin()
    mended = dual.copy()
    mended[used[gap : gap + 2]] += np.rint(flows[gap] / grids[gap]) * grids[gap] * np.array([1, -1])
    return mended
