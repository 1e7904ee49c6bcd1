"""Axes for the smooth tree along which strongly correlated inputs spread, or hardly do.

A round W is the same in any orthogonal frame. Along a weak axis p·a hardly changes, so boxes may
be long there, and the faces across it may lie so far out that the gauge alone closes them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from varspace.common.checks import Array
from varspace.common.tolerances import EPSILON, NOISE
from varspace.model.problem import Problem

_LEAST_STRETCH = 8.0  # inputs that are spread more evenly gain little
_MOST_STRETCH = 1024.0  # beyond this the tree is no smaller
_ULPS_PER_INPUT = 2  # of a reflection, for its two dot products
_ULPS_OF_UPDATE = 4


@dataclass(frozen=True)
class PrincipalAxes:
    reflections: Array  # rows v, for x ↦ x − 2v·(v·x)/(v·v), which is orthogonal whatever v is
    stretches: Array  # of the box around W along each new axis: 0, or a power of 2

    @staticmethod
    def of(problem: Problem) -> "PrincipalAxes":
        """They depend on no dual, so that boxes can pass from one to the next."""
        d = problem.d
        unturned = PrincipalAxes(np.zeros((0, d)), np.ones(d))
        if problem.parameters.order != 2 or not problem.inputs.any():
            return unturned
        scaled = problem.inputs / np.abs(problem.inputs).max()
        squares, axes = np.linalg.eigh(scaled.T @ scaled)
        ratios = np.maximum(squares / squares[-1], _MOST_STRETCH**-2) ** -0.5
        stretches = 2 ** np.round(np.log2(ratios))
        if stretches.max() < _LEAST_STRETCH:
            return unturned
        if not problem.parameters.is_hollow:
            # Where no input has a part, a weight is 0 at best, unless it must fill the sphere.
            stretches[np.abs(scaled @ axes).max(axis=0) <= NOISE] = 0.0
        packed = qr(axes, mode="raw")[0][0]
        return PrincipalAxes((np.tril(packed, -1) + np.eye(d)).T[:-1], stretches)

    @property
    def rounding(self) -> float:
        """Of a turned input, beside its length."""
        count, d = self.reflections.shape
        return count * (_ULPS_PER_INPUT * d + _ULPS_OF_UPDATE) * EPSILON

    def left_out(self, design: Array) -> Array:
        """A bound on the length of each input along the axes with no stretch."""
        return np.abs(self.turned(design)[:, :-1]) @ (self.stretches == 0)

    def turned(self, rows: Array, back: bool = False) -> Array:
        """Rows (x, 1) or (w, b), in the new axes or from them."""
        for v in np.pad(self.reflections, ((0, 0), (0, 1)))[:: -1 if back else 1]:
            rows = rows - np.outer(rows @ v, 2 * v / (v @ v))
        return rows
