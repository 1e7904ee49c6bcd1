"""Finite dictionaries: a grid over weights, biases and scales, or a user's own atoms."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common import checks, limits
from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.messages import option, spelled
from varspace.model.activations.activation import Activation, as_activation, formulas_of
from varspace.model.network.network import Network, checked_layers, neurons_of, with_ones
from varspace.model.network.neurons import Neurons, distinct_rows
from varspace.model.network.normal_form import normal_form_fault
from varspace.model.posing import pose
from varspace.model.problem import Problem
from varspace.model.weights import ParameterSet

_MIXED_SHARES = (0.5, 0.75, 1.0)  # of the first of the two inputs of a grid's later neuron
_BIASES_PER_SHORT_WEIGHT = 4  # the faces b = low and b = high get this much less of a grid
_SURE_DECIMALS = 15  # rounding to them makes cos(π/2) exactly 0


class Dictionary:
    """Atoms of your own, laid out as in `Network`: the last layer's neurons are the atoms.

    At depth 2, `weights` is one (M, d) array, or (M,) for d = 1, and `bias` and `scales` are (M,).
    At any depth, `weights` and `scales` are lists with one array per hidden layer. Scales default
    to 1. Atoms act on the inputs after any rescaling.
    """

    def __init__(self, weights: Any, bias: ArrayLike, scales: Any = None) -> None:
        is_list = isinstance(weights, list | tuple) and len(weights) > 0
        if not (is_list and checks.real_array(weights[0], "weights").ndim == 2):
            weights = [checks.as_inputs(weights, "weights")]
            scales = None if scales is None else [scales]
        if scales is None:
            scales = [np.ones(np.shape(layer)[:1]) for layer in weights]
        self._neurons = checked_layers(
            [checks.real_array(w, "weights") for w in weights], bias, scales
        )
        if not len(self._neurons):
            raise InputError("the dictionary is empty; give it at least one atom")

    @property
    def weights(self) -> tuple[Array, ...]:
        first, *later = self._neurons.rows
        return tuple(map(checks.frozen, (first[:, :-1], *later)))

    @property
    def bias(self) -> Array:
        return checks.frozen(self._neurons.rows[0][:, -1])

    @property
    def scales(self) -> tuple[Array, ...]:
        return tuple(map(checks.frozen, self._neurons.scales))

    def __len__(self) -> int:
        return len(self._neurons)

    def __repr__(self) -> str:
        return f"<Dictionary: {len(self)} atoms of depth {self._neurons.depth}>"

    def values(self, X: ArrayLike, activation: str | Activation = "relu") -> Array:
        """The (N, M) matrix of atoms on the points X."""
        inputs = checks.as_inputs(X)
        _check_inputs(self._neurons, inputs.shape[1], "the dictionary")
        _check_size(len(self), len(inputs))
        return self._neurons.values(formulas_of(as_activation(activation)), with_ones(inputs))


@dataclass(frozen=True)
class Grid:
    """The resolution of a regular dictionary on the boundary of W×B, the only part that matters.

    `directions` of w (always 2 for d = 1) are crossed with `biases` values across B, a quarter as
    many shortened w at each end of B, and `scales` values from 0 to ∞, both ends included.
    Homogeneous activations need no scales. Each later layer has `mixtures` neurons.
    """

    directions: int = 16
    biases: int = 33
    scales: int = 9
    mixtures: int = 1000

    def __post_init__(self) -> None:
        for name, least in (("directions", 2), ("biases", 2), ("scales", 2), ("mixtures", 1)):
            checks.as_count(getattr(self, name), name, least, limits.MAX_ATOMS)

    def build(self, X: ArrayLike, **options: Any) -> Dictionary:
        """The atoms that `solve(X, y, dictionary=self, **options)` starts from.

        `options` are any of activation, depth, weights, bias and rescale.
        """
        if unknown := set(options) - {"activation", "depth", "weights", "bias", "rescale"}:
            raise InputError(f"Grid.build does not take {sorted(unknown)}; leave them out")
        neurons = _grid_atoms(self, pose(X, np.zeros(len(checks.as_sample(X))), **options))
        first, *later = neurons.rows
        return Dictionary([first[:, :-1], *later], first[:, -1], neurons.scales)


def atoms_of(
    dictionary: Grid | Dictionary | Network, problem: Problem, name: str = "the dictionary"
) -> Neurons:
    """The atoms that a user's `dictionary` argument stands for, checked against the problem."""
    if isinstance(dictionary, Grid):
        return _grid_atoms(dictionary, problem)
    if not isinstance(dictionary, Dictionary | Network):
        raise InputError(
            "dictionary must be a varspace.Grid, a varspace.Dictionary(weights, bias, scales) or "
            f"a Network to start from, not {type(dictionary).__name__}"
        )
    neurons = neurons_of(dictionary) if isinstance(dictionary, Network) else dictionary._neurons
    if neurons.depth != problem.depth:
        raise InputError(
            f"the dictionary has depth {neurons.depth}; pass " + option("depth", neurons.depth)
        )
    _check_inputs(neurons, problem.d, name)
    _check_size(max(neurons.widths), len(problem.y))
    if fault := normal_form_fault(neurons, problem.parameters):
        raise InputError(f"in {name}, {fault}; scale it into the set, or widen weights and bias")
    return Neurons(neurons.rows, tuple(map(problem.sigma.effective, neurons.scales)))


def _check_inputs(neurons: Neurons, d: int, name: str) -> None:
    inputs = neurons.rows[0].shape[1] - 1
    if inputs != d:
        raise InputError(
            f"{name} takes {inputs} inputs but X has {d}; pass weights of shape (M, {d})"
        )


def _check_size(atoms: int, rows: int) -> None:
    if atoms > limits.MAX_ATOMS or atoms * rows > limits.MAX_MATRIX_ENTRIES:
        raise InputError(
            f"a dictionary of {atoms:,} atoms with {rows:,} values each is past the limits of "
            f"{limits.MAX_ATOMS:,} atoms and {limits.MAX_MATRIX_ENTRIES:,} values; use a coarser "
            "one and " + spelled("let refine=True do the rest", "leave out --no-refine")
        )


def _grid_atoms(grid: Grid, problem: Problem) -> Neurons:
    parameters = problem.parameters
    random = np.random.default_rng(0)
    n_directions = 2 if problem.d == 1 else grid.directions
    share = np.linspace(0, 1, grid.scales)[:-1]
    scales = np.unique(problem.sigma.effective(np.append((share / (1 - share)) ** 2, np.inf)))
    profile = _profile(parameters, grid.biases)
    count = n_directions * len(profile) * len(scales)
    _check_size(count, max(len(problem.y), problem.d))
    if problem.depth > 2:
        _check_size(grid.mixtures, max(len(problem.y), count, grid.mixtures))

    theta = _boundary(parameters, _directions(problem.d, n_directions, random), profile)
    neurons = Neurons.shallow(np.repeat(theta, len(scales), axis=0), np.tile(scales, len(theta)))
    for _ in range(problem.depth - 2):
        rows = np.zeros((grid.mixtures, len(neurons)))
        every = np.arange(grid.mixtures)
        share = random.choice(_MIXED_SHARES, grid.mixtures)
        for weight in (share, 1 - share):
            column = random.integers(len(neurons), size=grid.mixtures)
            rows[every, column] += weight * random.choice([-1.0, 1.0], grid.mixtures)
        neurons = neurons.topped(rows, random.choice(scales, grid.mixtures))
    return neurons


def _profile(parameters: ParameterSet, count: int) -> list[tuple[float, float]]:
    """Pairs (gauge of w, b) spread over the boundary of W×B, with `count` biases."""
    if not parameters.takes_bias:
        angles = np.linspace(-np.pi / 2, np.pi / 2, count)
        lengths = np.where(np.abs(angles) < np.pi / 2, np.cos(angles), 0.0)
        return list(zip(lengths, np.sin(angles) * parameters.radius, strict=True))
    ends = (parameters.low, parameters.high)
    sides = [(1.0, bias) for bias in np.linspace(*ends, count)]
    short = 0 if parameters.is_hollow else count // _BIASES_PER_SHORT_WEIGHT
    return [*sides, *itertools.product(np.arange(short) / max(short, 1), ends)]


def _directions(d: int, count: int, random: np.random.Generator) -> Array:
    if d == 1:
        return np.array([[1.0], [-1.0]])
    if d == 2:
        angles = 2 * np.pi * np.arange(count) / count
        return np.round(np.column_stack([np.cos(angles), np.sin(angles)]), _SURE_DECIMALS)
    return random.normal(size=(count, d))


def _boundary(
    parameters: ParameterSet, directions: Array, profile: list[tuple[float, float]]
) -> Array:
    unit = directions / parameters.gauges(np.pad(directions, ((0, 0), (0, 1))))[0][:, None]
    theta = np.vstack(
        [np.pad(length * unit, ((0, 0), (0, 1)), constant_values=b) for length, b in profile]
    )
    return theta[distinct_rows(theta)[0]]
