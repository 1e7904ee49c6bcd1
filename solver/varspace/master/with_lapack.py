"""Mehrotra's interior-point method on BLAS and LAPACK, for large programmes.

It looks at the clock between steps, which PIQP cannot.
"""

import numpy as np
from scipy.linalg import lapack

from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.master.form import Form, Point, SolverFailure

_ROUGH = 1e-3  # above this error, single precision gives as good a step
_SIDES = np.array([[1.0], [-1.0]])


class _Iterate:
    """Complementary pairs in two flat vectors, `primal` and `dual`.

    First come v⁺ and v⁻ against 1 ∓ p·a; then each finite limit's slack against its multiplier.
    """

    def __init__(self, form: Form) -> None:
        self.form, self._rough_atoms = form, form.atoms.astype(np.float32)
        n, m = form.atoms.shape
        limits = np.stack([form.low, form.high])
        side, self.row = np.nonzero(np.isfinite(limits) & (not form.is_equations))
        self.sign, self.limit, self.split = _SIDES[side, 0], limits[side, self.row], 2 * m
        # For equations the rows are orthonormal, and this is the least-squares solution.
        start = form.low @ form.atoms if form.is_equations else np.zeros(m)
        parts = np.maximum(_SIDES * start, 0.0) + (np.abs(start).mean() or 1.0)
        self.primal = np.append(parts, np.ones(len(side)))
        self.dual = np.ones_like(self.primal)
        self.p, self.free = np.zeros(n), np.zeros(form.free.shape[1])
        self.p += self._by_row(self.sign)

    def _by_row(self, values: Array) -> Array:
        return np.bincount(self.row, values, len(self.p)).astype(float)

    def _signed(self, pairs: Array) -> Array:
        return pairs[: self.split // 2] - pairs[self.split // 2 : self.split]

    def point(self) -> Point:
        return Point(self._signed(self.primal), self.free, self.p)

    def _factor(self, emphasis: Array, softness: Array, is_rough: bool) -> Array:
        """Of the normal equations, whose matrix is most of a step's work."""
        size = emphasis.max()
        for shift in (None, 1e-15, 1e-12, 1e-9)[not is_rough :]:
            atoms = self.form.atoms if shift else self._rough_atoms
            scaled = atoms * np.sqrt(emphasis / size).astype(atoms.dtype)
            normal = (scaled @ scaled.T).astype(float, copy=False) * size
            np.fill_diagonal(normal, (normal.diagonal() + softness) * (1 + (shift or 0.0)))
            factor, failed = lapack.dpotrf(normal.T, lower=1, clean=0, overwrite_a=1)
            if not failed:
                return factor
        raise SolverFailure("the normal equations are singular")

    def advance(self, least_centring: float, is_rough: bool) -> None:
        form, split, primal, dual = self.form, self.split, self.primal, self.dual
        ratio = primal / dual
        fitted = form.atoms @ self._signed(primal) + form.free @ self.free
        dual_error = (1 - _SIDES * (self.p @ form.atoms)).ravel() - dual[:split]
        limit_error = self.sign * (fitted[self.row] - self.limit) - primal[split:]
        softness = form.softness if form.is_equations else 1 / self._by_row(1 / ratio[split:])
        emphasis = ratio[:split].reshape(2, -1).sum(axis=0)
        factor = self._factor(emphasis, softness, is_rough and form.is_equations)
        through_free = lapack.dpotrs(factor, form.free, lower=1)[0] if self.free.size else form.free

        def direction(goal: Array) -> tuple[Array, Array, Array, Array]:
            """The Newton step that changes primal·dual by `goal`."""
            change = goal / dual
            change[:split] -= ratio[:split] * dual_error
            if form.is_equations:
                missing = form.low - fitted - softness * self.p
            else:
                pull = self.sign * (change[split:] - limit_error) / ratio[split:]
                missing = softness * self._by_row(pull)
            p_step = lapack.dpotrs(factor, missing - form.atoms @ self._signed(change), lower=1)[0]
            free_step = np.linalg.solve(form.free.T @ through_free, (self.p + p_step) @ form.free)
            p_step -= through_free @ free_step
            slack_step = limit_error + self.sign * (missing - softness * p_step)[self.row]
            tilt = (_SIDES * (p_step @ form.atoms)).ravel()
            dual_step = np.append(dual_error - tilt, (change[split:] - slack_step) / ratio[split:])
            primal_step = np.append(change[:split] + ratio[:split] * tilt, slack_step)
            return primal_step, dual_step, p_step, free_step

        products = primal * dual
        primal_step, dual_step, _, _ = direction(-products)
        after = (primal + _length(primal, primal_step) * primal_step) @ (
            dual + _length(dual, dual_step) * dual_step
        )
        centre = max((after / products.sum()) ** 3, least_centring) * products.mean()
        primal_step, dual_step, p_step, free_step = direction(
            centre - products - primal_step * dual_step
        )
        forward, backward = _length(primal, primal_step), _length(dual, dual_step)
        if form.softness.any():
            forward = backward = min(forward, backward)
        self.primal, self.free = primal + forward * primal_step, self.free + forward * free_step
        self.dual, self.p = dual + backward * dual_step, self.p + backward * p_step


def solve(form: Form, accuracy: float, clock: Clock) -> Point:
    iterate = _Iterate(form)
    best, least = iterate.point(), np.inf
    for _ in range(100):
        clock.check()
        error = form.error(iterate.point())
        if error < least:
            best, least = iterate.point(), error
        if error <= accuracy or (least < 1e-7 and error > 10 * least):
            break
        # Stopping on the central path, not beyond the accuracy, gives a dual that prices well.
        iterate.advance(min(0.3 * accuracy / error, 0.3), error > _ROUGH)
    return best


def _length(values: Array, step: Array) -> float:
    """A step length of at most 1 that keeps the values positive."""
    return 0.995 / max(0.995, float(-(step / values).min()))
