"""The cost of a repair. Chapter 4, docs/mathematics/upper-end.md.

A repair is a network that takes given, mostly tiny, values at the inputs. It is made of the
witness's spare neurons or, for one input, of hinges. Where neither serves, the cost is ∞.
"""

import math
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat

from varspace.check.core import network
from varspace.check.core.errors import require
from varspace.check.core.exact import above, as_rationals, balls, rational_matrix, solve_exactly
from varspace.check.core.intervals import Array
from varspace.check.core.network import Evaluation, HiddenLayers, Neuron
from varspace.check.core.outputs import by_output, lengths
from varspace.check.core.precision import precision
from varspace.check.core.problem import Problem
from varspace.check.core.witness import ANY, Witness

_SOLVING_BITS = 128  # for a linear system in balls
_MOST_EXACT_ENTRIES = 20_000  # of a linear system in rationals


class Spare(NamedTuple):
    """The last neurons of the witness's spare network, and then some free functions."""

    columns: Array  # their values as balls, with a row for each input
    costs: Array  # of each column, as balls; a free function costs 0


def spare_columns(problem: Problem, witness: Witness) -> Spare | None:
    if not witness.has("spare_output"):
        return None
    hidden = _spare_layers(problem, witness)
    chosen = witness.indices("spare_monomials", range(problem.monomials.shape[1]), ANY)
    count = len(hidden.scales[-1]) + len(chosen)
    require(count <= len(problem.inputs), "it has too many spare atoms")

    placed = network.place(problem.weights, hidden.first)
    neurons = network.last_neurons(problem, placed, hidden, witness.tick)
    columns = np.hstack([neurons, balls(problem.monomials[:, chosen])])
    costs = np.append(network.costs(problem, placed, hidden), balls(np.zeros(len(chosen))))
    return Spare(columns, costs)


def _spare_layers(problem: Problem, witness: Witness) -> HiddenLayers:
    """A neuron is a row of weights that ends in its scale. A negative scale stands for ∞."""
    layers = [witness.floats("spare_1", ANY, problem.weights.d + 2)]
    for number in range(2, problem.depth):
        layers.append(witness.floats(f"spare_{number}", ANY, len(layers[-1]) + 1))
    return HiddenLayers(
        first=layers[0][:, :-1],
        later=[list(map(_neuron, layer[:, :-1].tolist())) for layer in layers[1:]],
        scales=[np.where(layer[:, -1] < 0, np.inf, layer[:, -1]) for layer in layers],
    )


def _neuron(weights: list[float]) -> Neuron:
    return {k: weight for k, weight in enumerate(weights) if weight}


def with_spare_output(saved: Evaluation, spare: Spare, witness: Witness) -> Evaluation:
    """The saved network plus the mixture of the spare columns that the witness names."""
    output = witness.floats("spare_output", len(spare.costs), *saved.values.shape[1:])
    values = saved.values + spare.columns @ balls(output)
    norm = saved.norm + lengths(output) @ spare.costs
    return Evaluation(values, norm)


def cost(problem: Problem, values: Array, spare: Spare | None) -> arb:
    """An upper bound on the norm of some network that takes these values, which are balls.

    Several outputs get a repair each, and the norms of these add up (Lemma 16.4).
    """
    if (values == 0).all():
        return arb(0)
    if spare is not None:
        return _cost_by_spare_columns(spare, values)
    if has_hinges(problem):
        return sum(_cost_by_hinges(problem, column) for column in by_output(values))
    return arb(math.inf)


def _cost_by_spare_columns(spare: Spare, values: Array) -> arb:
    """Σ |v_k|·cost_k, for weights v that mix the columns into the values (Lemma 4.8).

    FLINT returns finite balls for v only if every system within the given balls has a solution, and
    then they hold it.
    """
    count = len(spare.costs)
    system = np.column_stack([spare.columns, values])
    says_nothing = (system == 0).all(axis=1)  # as at x = 0 without biases
    system = system[~says_nothing]
    if len(system) == count:
        matrix = arb_mat(system[:, :count].tolist())
        right_side = arb_mat(system[:, count:].tolist())
        with precision(_SOLVING_BITS):
            weights = matrix.solve(right_side, nonstop=True, algorithm="precond").entries()
        if all(weight.is_finite() for weight in weights):
            return np.abs(weights).reshape(count, -1).sum(axis=1) @ spare.costs

    # The columns may be dependent, and the values lie in their span all the same.
    systems = [np.column_stack([system[:, :count], side]) for side in system[:, count:].T]
    return sum(_cost_in_rationals(of_one_output, spare.costs) for of_one_output in systems)


def _cost_in_rationals(system: Array, costs: Array) -> arb:
    """The same sum for one output, from the balls (columns | values) if they are all exact."""
    exact_system = as_rationals(system) if system.size <= _MOST_EXACT_ENTRIES else None
    if exact_system is None:
        return arb(math.inf)
    exact_weights = solve_exactly(rational_matrix(exact_system))
    if exact_weights is None:
        return arb(math.inf)
    return abs(balls(exact_weights)) @ costs


def has_hinges(problem: Problem) -> bool:
    """Whether the problem meets the conditions of Lemma 4.9."""
    sigma = problem.sigma
    weights = problem.weights
    biases = weights.inner_biases
    if weights.d != 1 or weights.kind == "joint":
        return False
    if not sigma.is_kinked or sigma.is_linear:
        return False
    if problem.depth > 2 and sigma.left != 0:  # only ReLU passes its own neurons on unchanged
        return False
    if weights.is_sphere and biases.high < above(arb(weights.radius) * abs(problem.inputs).max()):
        return False  # the c of the lemma would not be R
    return biases.low <= 0 < biases.high


def _cost_by_hinges(problem: Problem, values: Array) -> arb:
    """A bound on the norm of the broken line through these values (Lemma 4.9).

    Let b₊ be the upper end of B, β the left slope of σ, and c = min(R, b₊/max |x|). The functions
    b₊ ± c·x are atoms. They give 1 at the cost 1/b₊, and x − t at the cost 1/c for each input t.
    One of σ(±c·(x − t)) is an atom too. It is c·(1 − β)·ReLU(x − t), plus c·β·(x − t) or less
    c·(x − t). So ReLU(x − t) costs at most max(1 + |β|, 2)/(c·|1 − β|). As |1 − β| + |β| ≥ 1, a
    change of slope by 1 costs at most (1 + (1 + |β|)/|1 − β|)/c.
    """
    x = problem.inputs[:, 0]
    left = arb(problem.sigma.left)
    highest_bias = problem.weights.inner_biases.high
    one_over_c = (1 / arb(problem.weights.radius)).max(arb(abs(x).max()) / highest_bias)
    slopes = np.diff(values) / np.diff(balls(x))
    slope_changes = abs(np.diff(slopes, prepend=0)).sum()
    of_constant = abs(values[0]) / highest_bias
    return of_constant + slope_changes * one_over_c * (1 + (1 + abs(left)) / abs(1 - left))
