"""Least norms side by side: against a trained network, and across activations and depths."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from varspace.common.checks import Array, as_sample
from varspace.common.digits import rounded_down, rounded_up
from varspace.common.errors import InfeasibleError, InputError
from varspace.common.frames import by_name
from varspace.common.messages import option
from varspace.common.printing import printable
from varspace.common.settings import Settings
from varspace.engine.api import solve, solve_depths
from varspace.model.activations.activation import Activation, as_activation
from varspace.model.losses import Loss
from varspace.model.losses.misfit import Misfit
from varspace.model.network.network import Network, names_of
from varspace.model.outputs import lengths
from varspace.model.posing import pose
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution
from varspace.theory.figures import Figure, table
from varspace.theory.trained.network import TrainedNetwork

Key = tuple[str | Activation, int]


def _ratio(top: tuple[float, float], bottom: tuple[float, float]) -> tuple[float, float]:
    """The range of a quotient of two nonnegative ranges."""
    return _quotient(top[0], bottom[1]), _quotient(top[1], bottom[0])


def _quotient(top: float, bottom: float) -> float:
    """With 0/0 = 1."""
    if bottom:
        return top / bottom
    return math.inf if top else 1.0


@dataclass(frozen=True, eq=False, repr=False)
class MinimumComparison:
    """A trained network beside the minimum: for its own values, or for its labels."""

    trained: TrainedNetwork
    compressed: Network  # by pruning alone
    fit: Solution  # of least objective

    @property
    def _misfit(self) -> Misfit:
        """On the targets as they were given."""
        problem = problem_of(self.fit)
        return problem.loss.misfit(self.fit.y, problem.misfit.weights)

    @property
    def _values(self) -> Array:
        return self.trained.network(self.fit.X)

    @property
    def objective(self) -> float:
        """Of the trained network, with Φ as its norm. It is Φ unless the loss has a penalty."""
        return self._misfit.objective(self._values, self.trained.path_norm)

    @property
    def violation(self) -> float:
        """How far the trained network is from meeting the loss's constraint; 0 if it fits."""
        violation = self._misfit.violation(self._values)
        return violation if violation > problem_of(self.fit).feasibility_tolerance else 0.0

    @property
    def excess(self) -> tuple[float, float]:
        """Proven bounds on objective / minimum."""
        return _ratio((self.objective,) * 2, (self.fit.lower_bound, self.fit.objective))

    @property
    def compression_error(self) -> float:
        """The largest change that pruning made at the points."""
        return float(lengths(self.compressed(self.fit.X) - self._values).max())

    @property
    def figures(self) -> tuple[Figure, ...]:
        name = "objective" if problem_of(self.fit).loss.is_penalised else "Φ"
        figures = [
            Figure("path norm Φ as trained", self.trained.path_norm, "exact"),
            Figure("norm after pruning alone", self.compressed.norm, "exact"),
        ]
        if problem_of(self.fit).loss.is_penalised:
            figures.append(Figure("norm of the best network found", self.fit.norm, "exact"))
            figures.append(Figure("objective as trained", self.objective, "exact"))
        if self.violation:
            figures.append(Figure("violation as trained", self.violation, "exact"))
        return (
            *figures,
            Figure("minimum ≤", self.fit.objective, "proven bound"),
            Figure("minimum ≥", self.fit.lower_bound, "proven bound"),
            Figure(f"{name} / minimum ≥", self.excess[0], "proven bound"),
            Figure(f"{name} / minimum ≤", self.excess[1], "proven bound"),
        )

    @printable
    def __repr__(self) -> str:
        fit = self.fit
        points = f"{len(self.fit.y):,} points"
        notes = [
            f"Widths, with any constant neurons: {self.trained.network.widths} as trained, "
            f"{self.compressed.widths} after pruning alone, {fit.widths} at the least "
            f"{'objective' if problem_of(self.fit).loss.is_penalised else 'norm'} found. "
            f"The solve's status is {fit.status!r}."
        ]
        if problem_of(self.fit).loss.interpolates and not self.violation:
            notes.append(
                f"The three networks agree at the points to "
                f"{max(self.compression_error, fit.residual):.1e}, and may differ anywhere else."
            )
            return table(f"Distance from minimum norm on {points}", self.figures, notes)
        if self.violation:
            notes.append(
                "The trained network breaks the constraint, so Φ may be below the minimum."
            )
        title = f"Distance from the minimum on {points}: {problem_of(self.fit).loss.describe()}"
        return table(title, self.figures, notes)


def compare_with_minimum(
    trained: TrainedNetwork,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    loss: Loss | None = None,
    sample_weight: ArrayLike | None = None,
    proof: str = "auto",
    backend: str = "auto",
    tol: float = 1e-6,
    time_limit: float = 60.0,
    seed: int = 0,
) -> MinimumComparison:
    """Prune a network from `import_network`, and solve the problem that it was trained on.

    Without the labels y, that is the least norm with the network's own values on X. The class of
    networks is the one given to `import_network`. Options are as in `solve`; pruning and solving
    each get the time limit.
    """
    if not isinstance(trained, TrainedNetwork):
        raise InputError(
            f"trained must be a result of import_network, not {type(trained).__name__}; "
            "import the network first"
        )
    if y is None and loss is not None:
        raise InputError(option("loss") + " needs the labels; pass them as " + option("y"))
    network = trained.network
    points = as_sample(by_name(X, names_of(network)))
    values = network(points)
    targets = values if y is None else y
    options: dict[str, Any] = {
        "activation": network.activation,
        "depth": network.depth,
        "weights": trained.weights,
        "bias": trained.bias,
        "free": trained.free,
        "loss": loss,
        "sample_weight": sample_weight,
    }
    # These two refuse bad options before any work.
    Settings(True, proof, backend, tol, time_limit, seed)
    problem = pose(points, targets, **options)
    if problem.y.shape[1:] != values.shape[1:]:
        raise InputError(
            f"the network has {math.prod(values.shape[1:])} output(s), but y asks for "
            f"{math.prod(problem.y.shape[1:])}; pass a column of y, or a class, for each output"
        )
    compressed = trained.compress(problem.reading.X, time_limit=time_limit)
    fit = solve(
        points,
        targets,
        **options,
        dictionary=compressed if compressed.widths[-1] else None,
        proof=proof,
        backend=backend,
        tol=tol,
        time_limit=time_limit,
        seed=seed,
    )
    return MinimumComparison(trained, compressed, fit)


@dataclass(frozen=True, eq=False, repr=False)
class NormComparison:
    """Solutions on one data set. `comparison["gelu", 3]` is the one for GELU at depth 3."""

    fits: Mapping[tuple[Activation, int], Solution]
    failures: Mapping[Activation, str]  # why an activation has no solutions

    def __getitem__(self, key: Key) -> Solution:
        is_pair = isinstance(key, tuple) and len(key) == 2
        if not is_pair or (fit := self.fits.get((as_activation(key[0]), key[1]))) is None:
            known = ", ".join(f"({sigma}, {depth})" for sigma, depth in self.fits)
            raise InputError(f"there is no solution for {key!r}; choose from {known}")
        return fit

    def ratio(self, first: Key, second: Key) -> tuple[float, float]:
        """Proven bounds on the first minimum over the second."""
        top = self[first]
        bottom = self[second]
        return _ratio((top.lower_bound, top.objective), (bottom.lower_bound, bottom.objective))

    @property
    def figures(self) -> tuple[Figure, ...]:
        return tuple(
            Figure(f"{sigma}, depth {depth}: minimum {side}", value, "proven bound")
            for (sigma, depth), fit in self.fits.items()
            for side, value in (("≥", fit.lower_bound), ("≤", fit.objective))
        )

    @printable
    def __repr__(self) -> str:
        rows = [("activation", "depth", "minimum ≥", "minimum ≤", "gain", "status", "widths")]
        for (sigma, depth), fit in self.fits.items():
            bounds = (rounded_down(fit.lower_bound, 7), rounded_up(fit.objective, 7))
            gain = ""
            if depth > 2 and fit.objective:
                gain = f"{self.fits[sigma, depth - 1].objective / fit.objective:.4f}"
            rows.append((str(sigma), str(depth), *bounds, gain, fit.status, str(fit.widths)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            [
                *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
                "Both bounds are proven. The gain divides the upper bound at one layer less by "
                "this one;\nit is an estimate unless both are optimal.",
                *(f"No result for {sigma}: {reason}" for sigma, reason in self.failures.items()),
            ]
        )


def compare_norms(
    X: ArrayLike,
    y: ArrayLike,
    activations: Iterable[str | Activation] | str | Activation = "relu",
    depth: int = 2,
    **options: Any,
) -> NormComparison:
    """The least norm for each activation, at each depth from 2 to `depth`.

    `options` are those of `solve_depths` but activation. An activation that cannot fit the data,
    or not in time, is listed in `failures`; the error is raised only if all fail.
    """
    is_several = isinstance(activations, Iterable) and not isinstance(activations, str)
    listed: Any = activations if is_several else [activations]
    chosen = list(dict.fromkeys(map(as_activation, listed)))
    if not chosen or "activation" in options:
        raise InputError("name what to compare in activations, as in activations=['relu', 'gelu']")
    fits: dict[tuple[Activation, int], Solution] = {}
    errors: dict[Activation, Exception] = {}
    for sigma in chosen:
        try:
            solutions = solve_depths(X, y, depth, activation=sigma, **options)
        except (InfeasibleError, TimeoutError) as error:
            errors[sigma] = error
        else:
            fits |= {(sigma, level): fit for level, fit in solutions.items()}
    if not fits:
        raise errors[chosen[0]]
    return NormComparison(fits, {sigma: str(error) for sigma, error in errors.items()})
