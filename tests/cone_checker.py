"""The check of docs/witnesses.md for the method "cones", in plain NumPy and without margins."""

import numpy as np


def holds(problem, dual, height, witness):
    try:
        _check(problem, dual, height * (1 + 1e-11), witness)
    except (AssertionError, IndexError, ValueError):
        return False
    return True


def _check(problem, dual, height, witness):
    parameters, (left, right), frame = problem.parameters, problem.sigma.at_zero, witness["frame"]
    width = frame.shape[1]
    assert width == problem.d + bool(parameters.low or parameters.high)
    _, first, place = np.unique(problem.design, axis=0, return_index=True, return_inverse=True)
    total = np.bincount(first[place.ravel()], dual, len(dual))
    points = (problem.design * parameters.extent)[:, :width]
    unit = parameters.in_unit_coordinates()
    unread = {name: list(values[::-1]) for name, values in witness.items() if name != "frame"}

    def take(name, count):
        return np.array([unread[name].pop() for _ in range(int(count))])

    def support(vectors):
        return unit.support(np.pad(vectors, ((0, 0), (0, problem.d + 1 - width))))

    def signs(count):
        return np.arange(2**count)[:, None] >> np.arange(count) & 1

    def node(side, centre, half, decided):
        kind, bends = unread["nodes"].pop(), side * (right - left) * total
        if kind >= 0:
            step = np.eye(width)[kind] * half[kind] / 2
            node(side, centre - step, half - step, decided)
            return node(side, centre + step, half - step, decided)
        if kind == -3:
            term = int(unread["split_terms"].pop())
            assert bends[term] > 0
            node(side, centre, half, decided | {term: False})
            return node(side, centre, half, decided | {term: True})
        terms = take("terms", unread["term_counts"].pop()).astype(int)
        assert len(set(terms)) == len(terms)
        others = np.setdiff1d(np.flatnonzero(bends * points.any(axis=1)), terms)
        if len(frame):
            corners = (centre + half * (2 * signs(width) - 1)) @ frame.T
            inputs = points[others] @ corners.T
            assert ((inputs >= 0).all(axis=1) | (inputs <= 0).all(axis=1)).all()
            active = others[inputs.sum(axis=1) > 0]
        else:
            assert set(others) == set(decided)
            active = [term for term in others if decided[term]]
        gain = side * left * total @ points + bends[active] @ points[active]
        rows = np.abs(bends[terms, None]) * points[terms]
        convex, concave = rows[bends[terms] > 0], rows[bends[terms] < 0]
        blocks = take("blocks", unread["alpha_counts"].pop())
        alphas = take("alphas", len(blocks) * len(concave)).reshape(len(blocks), len(concave))
        assert ((alphas >= 0) & (alphas <= 1)).all()
        if kind == -1:
            plane = take("planes", 1)
            assert support(plane) <= 1 + 1e-14
            linear = gain - alphas[0] @ concave - height * plane[0]
            assert (corners @ linear + np.maximum(corners @ convex.T, 0).sum(axis=1) <= 0).all()
            return None
        gains, passed = gain + signs(len(convex)) @ convex, np.zeros(2 ** len(convex), bool)
        for block, alpha in zip(blocks.tolist(), alphas, strict=True):
            served = slice(64 * block, 64 * block + 64)
            passed[served] |= support(gains[served] - alpha @ concave) <= height
        assert passed.all()
        return None

    assert not len(frame) or (np.array_equal(frame, np.tril(frame)) and np.diag(frame).all())
    for side in (1, -1):
        for axis in np.eye(width) if len(frame) else ():
            for end in (-1, 1):
                node(side, end * axis, 1 - axis, {})
        if not len(frame):
            node(side, None, None, {})
    assert not any(unread.values())
