"""Pricing at depth L: over the hull of a pool of depth L − 1 atoms, which the layer below grows."""

from abc import ABC, abstractmethod

import numpy as np

from varspace.atoms.ascent import newton
from varspace.atoms.base import Search
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.concave.over_atoms import Walks
from varspace.model.formulas import Formulas, Slopes
from varspace.model.landscape import Landscape
from varspace.model.neurons import Neurons, join, spread_columns, union
from varspace.model.problem import Problem

_NEW_COLUMNS = 3  # offered to a smooth neuron at each pass


class _Ascent(ABC):
    """Neurons σ_s(pool·c) that climb, and can go on after the pool has grown."""

    rows: Array  # c
    scales: Array
    slopes: Array  # the dual q for the layer below: a new atom helps if |q·a| beats the pool's best

    @abstractmethod
    def run(self, pool: Array) -> None: ...


class _KinkedAscent(_Ascent):
    def __init__(
        self, limit: tuple[float, Slopes], duals: Array, inputs: Array, walks: Walks, clock: Clock
    ) -> None:
        scale, (left, right) = limit
        self._left, self._right, self._inputs = left * duals, right * duals, inputs
        self._walks, self._clock, self.scales = walks, clock, np.full(len(duals), scale)

    def run(self, pool: Array) -> None:
        self._walks.pool, convex = pool, self._right > self._left
        for _ in range(2):
            fixed = np.where(self._inputs > 0, self._right, self._left)
            left, right = (np.where(convex, fixed, side) for side in (self._left, self._right))
            self._walks.run(left, right, self._clock)
            self.rows = self._walks.coefficients()
            inputs = self.rows @ pool.T
            # Where the input is 0 both patterns are as good so far: try the other one next.
            self._inputs = np.where(inputs == 0, -self._inputs, inputs)
        self.slopes = self._walks.slopes


class _SmoothAscent(_Ascent):
    def __init__(
        self,
        sigma: Formulas,
        duals: Array,
        rows: Array,
        scales: Array,
        accuracy: float,
        clock: Clock,
    ) -> None:
        self._sigma, self._duals, self.rows, self.scales = sigma, duals, rows, scales
        self._accuracy, self._clock = accuracy, clock

    def _find_slopes(self, pool: Array) -> None:
        self.slopes = self._duals * self._sigma.jet(self.scales[:, None] * (self.rows @ pool.T))[1]

    def run(self, pool: Array) -> None:
        self.rows = np.pad(self.rows, ((0, 0), (0, pool.shape[1] - self.rows.shape[1])))
        self._find_slopes(pool)
        # Newton steps on each neuron's own inputs, and the few atoms that it wants most.
        wanted = np.abs(self.slopes @ pool)
        priority = np.where(self.rows != 0, 2 + np.abs(self.rows), wanted / (wanted.max() + 1e-300))
        slots = (
            min(int(np.quantile((self.rows != 0).sum(axis=1), 0.9)), len(pool), 16) + _NEW_COLUMNS
        )
        columns = np.argsort(-priority, axis=1)[:, :slots]
        landscape = Landscape.over_atoms(self._sigma, pool, columns)
        xi = np.pad(np.take_along_axis(self.rows, columns, axis=1), ((0, 0), (0, 1)))
        xi, self.scales, _ = newton.ascend(
            landscape, self._duals, *landscape.retract(xi, self.scales),
            steps=10, accuracy=self._accuracy, clock=self._clock,
        )  # fmt: skip
        self.rows = np.zeros_like(self.rows)
        np.put_along_axis(self.rows, columns, np.where(np.abs(xi) > 1e-10, xi, 0.0)[:, :-1], axis=1)
        self._find_slopes(pool)


class DeepSearch(Search):
    def __init__(self, lower: Search) -> None:
        super().__init__(lower.problem, lower.random, lower.clock)
        self._lower, self._pool = lower, lower.start()
        self._first_pool = self._pool
        self._capacity = max(300, 8 * len(self.problem.y))

    def start(self) -> Neurons:
        n = len(self.problem.y)
        atoms = lifted(self.problem, self._first_pool)
        atoms = atoms.take(np.arange(min(len(atoms), len(self._first_pool))))
        self.clock.check_before(atoms.rows[-1].size / 1e7)
        return union(atoms, self.sample(np.arange(n).repeat(2)[:: 1 + n // 300]))

    def _draw_scales(self, inputs: Array) -> Array:
        """Scales from nearly linear to nearly the limit, for neurons with these inputs."""
        if self.sigma.degree is not None:
            return np.ones(len(inputs))
        sharpness = self.random.uniform(np.log(0.5), np.log(4.0 * inputs.shape[1]), len(inputs))
        return np.exp(sharpness) / np.maximum(np.abs(inputs).max(axis=1), 1e-100)

    def sample(self, anchors: np.ndarray) -> Neurons:
        pool, every = self.values(self._pool), np.arange(len(anchors))
        first, second = self.random.integers(len(self._pool), size=(2, len(anchors)))
        # Two atoms mixed so that the input vanishes at the anchor; any mix if one vanishes already.
        mix = np.column_stack([pool[anchors, second], -pool[anchors, first]])
        mix = np.where(mix.all(axis=1, keepdims=True), mix, self.random.normal(size=mix.shape))
        mix *= self.random.choice([-1.0, 1.0], (len(mix), 1)) / np.abs(mix).sum(
            axis=1, keepdims=True
        )
        rows = np.zeros((len(anchors), len(self._pool)))
        rows[every, first] = mix[:, 0]
        rows[every, second] = mix[:, 1]
        return self._pool.topped(rows, self._draw_scales(rows @ pool.T))

    def _over_pool(self, atoms: Neurons) -> tuple[Neurons, Array]:
        pool, (places, _) = join([atoms.below(), self._pool])
        return pool, spread_columns(atoms.rows[-1], places, len(pool))

    def perturb(self, atoms: Neurons) -> Neurons:
        random, count = self.random, len(atoms)
        pool, rows = self._over_pool(atoms)
        values = self.values(pool)
        added = random.integers(len(pool), size=count)
        # Inputs are often far smaller than the atoms that they are mixed from.
        ratio = np.abs(rows @ values.T).max(axis=1) / (
            np.abs(values[:, added]).max(axis=0) + 1e-100
        )
        shares = np.exp(random.uniform(np.log(0.03), 0.0, count)) * np.clip(ratio, 1e-6, 1.0)
        rows[np.arange(count), added] += shares * random.choice([-1.0, 1.0], count)
        rows /= np.maximum(np.abs(rows).sum(axis=1, keepdims=True), 1e-100)
        return pool.topped(rows, self._finite(atoms.scales[-1], rows @ values.T))

    def _finite(self, scales: Array, inputs: Array) -> Array:
        return np.where((scales == 0) | (scales == np.inf), self._draw_scales(inputs), scales)

    def climb(self, duals: Array, starts: Neurons, accuracy: float) -> Neurons:
        pool, rows = self._over_pool(starts)
        values = self.values(pool)
        inputs = rows @ values.T
        ascents: list[_Ascent] = []
        for limit in self.sigma.kinks:
            # A linear neuron has one optimum per dual, whatever its start.
            few = slice(None, None, 8 if limit[1][0] == limit[1][1] else 1)
            tied = np.where(inputs == 0, self.random.choice([-1.0, 1.0], (len(inputs), 1)), inputs)
            walks = Walks(values, len(duals[few]), self.random)
            ascents.append(_KinkedAscent(limit, duals[few], tied[few], walks, self.clock))
        if self.sigma.degree != 1:
            scales = self._finite(starts.scales[-1], inputs)
            ascents.append(_SmoothAscent(self.sigma, duals, rows, scales, accuracy, self.clock))
        for ascent in ascents:
            ascent.run(values)
        pool = self._grown(pool, values, ascents, len(duals), accuracy)
        values = self.values(pool)
        for ascent in ascents:
            ascent.run(values)
        rows = np.vstack([ascent.rows for ascent in ascents])
        self._remember(pool, rows)
        atoms = pool.topped(rows, np.concatenate([ascent.scales for ascent in ascents]))
        return union(atoms.take(np.flatnonzero(rows.any(axis=1))))

    def _grown(
        self, pool: Neurons, values: Array, ascents: list[_Ascent], count: int, accuracy: float
    ) -> Neurons:
        """The pool, followed by the atoms from below that some neuron prefers to all of it."""
        slopes = np.vstack([ascent.slopes for ascent in ascents])
        rows = np.vstack([ascent.rows for ascent in ascents])
        level = np.abs(slopes @ values).max(axis=1)
        useful = np.flatnonzero(level > 0)
        if not useful.size:
            return pool
        asked = self.random.permutation(useful)[: max(16, 3 * count // 4)]
        # Each asks near one of its own inputs, drawn in proportion to its weight.
        draws = np.abs(rows[asked]) / self.random.exponential(size=rows[asked].shape)
        offers = self._lower.respond(
            slopes[asked] / level[asked, None], pool.take(draws.argmax(axis=1)), accuracy
        )
        gains = np.abs(slopes[useful] @ self.values(offers)) / level[useful, None]
        if not gains.size:
            return pool
        taken = np.unique(gains.argmax(axis=1)[gains.max(axis=1) > 1 + accuracy])
        return union(pool, offers.take(taken))

    def _remember(self, pool: Neurons, rows: Array) -> None:
        """Keep the atoms in use, then the most recently used, which are listed first."""
        unused = ~rows.any(axis=0)
        self._pool = union(pool.take(np.argsort(unused, kind="stable")[: self._capacity]))


def lifted(problem: Problem, atoms: Neurons) -> Neurons:
    """Atoms one layer deeper that reproduce these on the data, as cheaply as σ's limits allow."""
    sigma, identity = problem.sigma, np.eye(len(atoms))
    limits = sigma.kinks or [(1.0, (0.0, 1.0))]
    is_positive = (atoms.values(sigma, problem.design) >= 0).all(axis=0)
    steepest = max(limits, key=lambda limit: abs(limit[1][1]))[0]
    # κ(t) − κ(−t) is a multiple of t for any kink κ, and a linear limit needs no second neuron.
    scale, (left, right) = max(
        limits, key=lambda limit: (abs(sum(limit[1])), len(set(limit[1])) == 1)
    )
    signed = identity[~is_positive]
    signed = signed if left == right else np.vstack([signed, -signed])
    return union(atoms.topped(identity[is_positive], steepest), atoms.topped(signed, scale))
