"""A witness of the smooth tree rederived as docs/witnesses.md says, without the solver's code."""

import itertools

import numpy as np

PARABOLA, LINE, KINK = range(3)


def leaves_of(witness):
    """(low, high, sign) of each leaf. Fails unless the leaves tile the roots."""
    nodes = list(zip(witness["low"], witness["high"], witness["signs"], strict=True))
    cuts, leaves = iter(witness["cuts"]), []
    for place, axis in enumerate(witness["axes"]):
        low, high, sign = nodes[place]
        if axis < 0:
            leaves.append(nodes[place])
            continue
        cut, along = next(cuts), np.arange(len(low)) == axis
        assert low[axis] < cut < high[axis]
        nodes += [(low, np.where(along, cut, high), sign), (np.where(along, cut, low), high, sign)]
    assert len(nodes) == len(witness["axes"]), "a box is missing"
    assert len(leaves) == len(witness["mixes"]), "a leaf is missing"
    return leaves


def excesses(problem, dual, height, witness):
    """For each leaf, its bound on ±F − height·gauge."""
    rows = problem.design[witness["rows"]]
    total = (rows[:, None] == problem.design).all(axis=2) @ dual
    for v in witness.get("reflections", []):
        rows[:, :-1] -= 2 * np.outer(rows[:, :-1] @ v, v) / (v @ v)
    if "turned" in witness:
        assert np.abs(witness["turned"] - rows[:, :-1]).max() <= 1e-14 * np.abs(rows[:, :-1]).max()
        rows[:, :-1] = witness["turned"]
    features = rows * problem.parameters.extent / witness["size"]
    total = total * witness["size"] ** problem.sigma.power
    return np.array([
        _excess(problem, features, sign * total, height, witness, leaf, low, high)
        for leaf, (low, high, sign) in enumerate(leaves_of(witness))
    ])  # fmt: skip


def _excess(problem, features, c, height, witness, leaf, low, high):
    sigma, is_soft, least, most = problem.sigma, high[-1] == np.inf, low[-1], high[-1]
    high = np.append(high[:-1], least) if is_soft else high
    centre, half = (low + high) / 2, (high - low) / 2
    u = np.array(list(itertools.product((-1.0, 1.0), repeat=len(low))))
    xi, r = np.hsplit(centre + u * half, [-1])
    sides = _sides(problem, centre[:-1], half[:-1], xi)
    multipliers = witness["sides"][leaf] if "sides" in witness else np.zeros(2)
    assert (multipliers >= 0).all()
    assert np.isfinite(sides[multipliers > 0]).all()
    if np.isinf(multipliers).any():
        return -np.inf if sides[multipliers.argmax()].max() < 0 else np.inf
    t, t0, r = xi @ features.T, features @ centre[:-1], r[:, 0]
    reach, (kind, first, last) = np.abs(features) @ half[:-1], witness["relaxations"][leaf].T
    (left, right), (slope0, slope1) = sigma.at_infinity, sigma.at_zero
    bend0, bend1 = sigma.curvature_at_zero
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.nan_to_num(
            t[:, None] / np.array([[least], [most]]), posinf=np.inf, neginf=-np.inf
        )
    z, z_low, z_high = t0 / centre[-1], ratios.min(axis=(0, 1)), ratios.max(axis=(0, 1))
    if is_soft:
        z_high = (np.abs(t0) + reach) / least
        z_low = -z_high
    live = np.abs(t0) + reach > 0 if sigma.power == 1 else z_high > 0
    c = c * live
    if sigma.power > 1:
        slope = below = above = least_gap = most_gap = 0 * z
        least_bend, most_bend = sigma.jet(z_low)[2], sigma.jet(z_high)[2]
        third = (sigma.power - 2) * most_bend / np.where(live, z_high, 1.0)
        kind = 0 * kind + PARABOLA
    else:
        ends = np.append(-witness["knots"][:0:-1], witness["knots"])
        assert ((ends[first] <= z_low) & (z_high <= ends[last + 1]))[live].all()
        columns = witness["table"][first, last].T
        slope, below, above, least_gap, most_gap, least_bend, most_bend, third = columns

    kinks = c * np.where(kind == KINK, right - left, slope1 - slope0)
    mine, alpha = witness["kink_leaves"] == leaf, (t0 > 0).astype(float)
    alpha[witness["kink_terms"][mine]] = witness["kink_slopes"][mine]
    assert ((alpha >= 0) & (alpha <= 1)).all()
    bound = np.where(kinks > 0, np.maximum(t, 0), alpha * t) @ kinks
    form = np.zeros((len(low), len(low)))
    if is_soft:
        bend = np.where(t0 > 0, bend1, bend0)
        square = c @ (bend * t0**2) / 2 + np.abs((c * bend * t0) @ features) @ half[:-1]
        square += max(abs(bend0), abs(bend1)) * np.abs(c) @ reach**2 / 2
        bound += (
            slope0 * t @ c + max(square, 0) / least + least * np.abs(c) @ (third * z_high**3) / 6
        )
    else:
        value, rate, bend = sigma.jet(z)
        offset = np.where(c > 0, above, below)
        if (kind == KINK).any():
            floor = np.interp(alpha, np.linspace(0, 1, len(witness["floors"])), witness["floors"])
            offset = np.where(
                kind == KINK, np.where(c > 0, most_gap, np.maximum(least_gap, floor)), offset
            )
        curved = kind == PARABOLA
        offset = np.where(curved, value - z * rate, offset)
        slope = np.select([curved, kind == KINK], [rate - (slope1 - slope0) * (z > 0), left], slope)
        bound += t @ (c * slope) + r * (c @ offset)
        with np.errstate(divide="ignore", invalid="ignore"):
            drift = third * np.maximum(z_high - z, z - z_low) / 3
            end = np.where(z > 0, z_low, z_high)
            beyond = np.where(z > 0, -1, 1) * (bend1 - bend0) * (end / (end - z)) ** 2
            beyond = np.where((z_low < 0) & (z_high > 0), beyond, 0.0)
            most_q = np.minimum(bend + drift + np.maximum(beyond, 0), most_bend)
            least_q = np.maximum(bend - drift + np.minimum(beyond, 0), least_bend)
        m = np.column_stack([features, -z]) * half
        form = m.T * (c * np.where(curved, np.where(c > 0, most_q, least_q), 0.0)) @ m

    for pivot, y in zip(witness["pivots"][leaf], witness["tangents"][leaf], strict=True):
        if pivot >= 0:
            root = np.sqrt(max(-form[pivot, pivot], 0.0))
            lever = form[pivot] * root / (np.abs(form[pivot]).max() or 1.0)
            lever[pivot] = -root
            form += np.outer(lever, lever)
            bound += y * u @ lever + y * y * r / 2
    np.fill_diagonal(form, np.maximum(form.diagonal(), 0))
    quadratic = np.einsum("ck,kj,cj->c", u, form, u) / 2
    if form.any():
        bound += np.maximum(quadratic / least, quadratic / most)
    bound += height * multipliers[multipliers > 0] @ sides[multipliers > 0]
    return (bound - height * _below_gauge(problem, centre[:-1], xi, witness["mixes"][leaf])).max()


def _sides(problem, centre, half, xi):
    """At the corners, above b − low·‖w‖ and high·‖w‖ − b; inf where that is no side of the cone."""
    unit, sides = problem.parameters.in_unit_coordinates(), np.full((2, len(xi)), np.inf)
    for which, (sign, factor) in enumerate([(1, -unit.low), (-1, unit.high)]):
        if (unit.kind == "sphere" or factor < 0) and not unit.is_box:
            sag = half[:-1] @ half[:-1] / (2 * unit.gauges(centre)[0]) if factor > 0 else 0.0
            sides[which] = sign * xi[:, -1] + factor * (xi @ unit.normals(centre)[0] + sag)
    return sides


def _below_gauge(problem, centre, xi, mix):
    unit, power = problem.parameters.in_unit_coordinates(), problem.sigma.power
    assert 0 <= mix <= 1
    if unit.is_box:
        return 1 - mix
    gauges, normals = (*unit.gauges(centre), 0.0), (*unit.normals(centre), 0 * centre)
    ball, bias = (
        gauge**power + power * gauge ** (power - 1) * (xi - centre) @ normal
        for gauge, normal in zip(gauges[:2], normals, strict=False)
    )
    return ball + mix * (bias - ball) if gauges[0] >= gauges[1] else bias + mix * (ball - bias)
