"""The check of docs/witnesses.md for the semidefinite bound. It imports nothing of varspace."""

import numpy as np

SHARED = ("mean", "jensen", "convex")
BY_SIGN = ("products", "tilts", "steepness", "balls", "shift", "level")
ORDERS = {"l2": 2, "l1": np.inf, "linf": 1}


def height(witness, X, dual, slopes, depth, kind, radius, low, high):
    """The height that the witness proves, up to rounding; inf if it breaks a condition."""
    d, steepest, design = X.shape[1], np.abs(slopes).max(), np.column_stack([X, np.ones(len(X))])
    size = max(high, -low) or radius
    design = design * np.append(np.full(d, radius), size if high > low else 0.0)
    low, high, (left, right) = low / size, high / size, np.array(slopes) / steepest

    def reach(rows):
        if kind == "joint":
            return np.linalg.norm(rows, axis=-1)
        return np.linalg.norm(rows[..., :-1], ORDERS[kind], axis=-1) + np.abs(rows[..., -1])

    gain, chosen = steepest ** (depth - 1), design[witness["rows"]]
    belongs = (X[:, None] == X[witness["rows"]]).all(axis=2)
    rest = gain * (np.abs(dual) * ~belongs.any(axis=1)) @ reach(design)
    if not (n := len(chosen)):
        return rest
    lengths, unit, eye = witness["lengths"], witness["unit"], np.eye(d + 1)
    if not (unit > 0 and (lengths > 0).all() and (belongs.sum(axis=1) <= 1).all()):
        return np.inf
    if not all(np.isfinite(part).all() for part in witness.values()):
        return np.inf
    rows, totals = chosen / lengths[:, None], dual @ belongs * lengths * gain / unit
    balls = {"joint": np.ones((1, d + 1)), "linf": eye}.get(kind, np.array([1 - eye[d], eye[d]]))
    kinked = np.vstack([rows, eye[:d]]) if kind == "l1" else rows
    energy = (balls * np.abs(kinked.T @ kinked).sum(axis=1)).max(axis=1).sum()
    parts = np.array([right - left, left, -right])
    growth = max(parts[parts > 0].sum(), -parts[parts < 0].sum())
    longer = np.maximum.outer(lengths, lengths)
    own, other = lengths[:, None] / longer, lengths * (1 - np.eye(n)) / longer
    limits = reach(own[:, :, None] * rows[:, None] - other[:, :, None] * rows)

    def first_layer():
        one, xi, r = np.split(np.eye(d + 2 + len(kinked)), [1, d + 2])
        s, of_bias = r - kinked @ xi, [high * one - xi[d], xi[d] - low * one]
        sides = {
            "joint": [],
            "l2": of_bias,
            "l1": [*of_bias, one - (r + s)[n:].sum(axis=0)],
            "linf": [one - xi[:d], of_bias[0], one + xi[:d], of_bias[1]],
        }[kind]
        return one, r, s, sides, balls @ xi, (xi.sum(0) / len(balls) + r.sum(0) / energy) / 2

    def later_layer():
        one, s, r = np.split(np.eye(1 + 2 * n), [1, 1 + n])
        return one, r, s, [], r[:0], (1 - one[0]) / energy

    def share(layer, m, linear, above, carried):
        one, r, s, sides, own_balls, trace = first_layer() if layer == 1 else later_layer()
        F, k = np.vstack([r, s, one, *sides]), len(r)
        u, size, z = (r - s)[:n], (r + s)[:n], (right * r - left * s)[:n]
        tilts, G, W = m["tilts"], m["jensen"], m["convex"]
        is_kink = np.eye(len(F), k=k, dtype=bool) & (np.arange(len(F)) < k)[:, None]
        is_valid = (
            (m["products"][~is_kink] >= 0).all()
            and (tilts[:, 0] >= np.sqrt(tilts**2 @ own_balls.T).sum(axis=1)).all()
            and not tilts[:, 1:][:, ~own_balls.any(axis=0)[1:]].any()
            and (W * (1 - np.eye(n)) >= 0).all()
            and all((m[key] >= 0).all() for key in ("steepness", "balls", "shift"))
            and (layer > 1 or not (G.size or m["mean"].any()))
        )
        S = np.diag(m["balls"] @ own_balls + m["shift"] * trace + m["level"] * one[0])
        S += u.T @ G @ G.T @ u - z.T @ above @ above.T @ z - F.T @ (m["products"] @ F + tilts)
        if layer > 1:
            for sign, forms, T in zip((1, -1), (r, s), np.split(m["steepness"], 2), strict=True):
                change = (T * own).sum(axis=1)[:, None] * u - (T * other) @ u
                S -= forms.T @ ((T * limits).sum(axis=1)[:, None] * one - sign * change)
        w, majorant = W.sum(axis=1), abs(right - left) * size + (abs(left) - abs(right)) * u
        S[0] -= linear @ z + carried @ majorant / 2 + w[0] @ size + (w[1] - w[2] - m["mean"]) @ u
        if not is_valid or np.linalg.eigvalsh(S + S.T)[0] < 0:
            return np.inf
        return m["balls"].sum() + m["shift"] + m["level"]

    def side(name, linear):
        total, above, carried = 0.0, np.zeros((n, 0)), np.zeros(n)
        for layer in range(depth - 1, 0, -1):
            m = {key: witness[f"{name}_{layer}_{key}"] for key in SHARED + BY_SIGN}
            total += max(
                share(layer, m | {key: m[key][i] for key in BY_SIGN}, sign * linear, above, carried)
                for i, sign in enumerate((1,) if layer == depth - 1 else (1, -1))
            )
            total += growth ** (layer - 1) * np.sqrt((m["convex"] @ rows) ** 2 @ balls.T).sum()
            linear, above = m["mean"], m["jensen"]
            carried = np.abs(parts).sum() / 2 * carried + m["convex"].sum(axis=(0, 1))
        return total

    return unit * max(side("plus", totals), side("minus", -totals)) + rest
