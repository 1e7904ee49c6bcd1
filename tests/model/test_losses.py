"""Losses and free parts, against direct CVXPY models on an exact dictionary."""

import re

import cvxpy as cp
import numpy as np
import pytest

import varspace
from cases import surface, wave
from oracles.brute_force import line_atoms
from varspace import Margin, Squared, Within

LOSSES = [Squared(0.02), Within(0.3), Within(0.1, np.inf), Margin(), Within(0.0), None]


def direct(atoms, x, y, loss, free):
    v = cp.Variable(atoms.shape[1])
    fitted, cost = atoms @ v, cp.norm1(v)
    if free:
        fitted = fitted + cp.Variable() + (x * cp.Variable() if free == "affine" else 0)
    if isinstance(loss, Squared):
        cost, rules = cp.sum_squares(fitted - y) / 2 + loss.penalty * cost, []
    elif isinstance(loss, Margin):
        rules = [cp.multiply(y, fitted) >= 1]
    else:
        rules = [
            cp.norm(fitted - y, loss.ord) <= loss.radius if loss and loss.radius else fitted == y
        ]
    return cp.Problem(cp.Minimize(cost), rules).solve("CLARABEL")


def labelled(x, y, loss):
    return x, np.sign(y) if isinstance(loss, Margin) else y


@pytest.mark.parametrize("free", [None, "constant", "affine"])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("name", ["relu", "abs"])
def test_loss_agrees_with_a_direct_model(name, loss, free):
    x, y = wave(14, seed=3)
    x, y = labelled(x, y + 0.7 * np.cos(7 * x), loss)
    fit = varspace.solve(x, y, name, loss=loss, free=free)
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(direct(line_atoms(name, x), x, y, loss, free), rel=1e-6)
    assert varspace.verify(fit).ok


@pytest.mark.parametrize("backend", ["piqp", "highs", "clarabel", "ecos"])
@pytest.mark.parametrize("loss", LOSSES[:4], ids=repr)
def test_every_back_end_solves_every_loss(loss, backend):
    if backend == "ecos":
        pytest.importorskip("ecos")
    x, y = labelled(*wave(10), loss)
    fit = varspace.solve(x, y, loss=loss, free="constant", backend=backend)
    expected = direct(line_atoms("relu", x), x, y, loss, "constant")
    assert fit.objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES[:4], ids=repr)
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (wave(10), {"activation": "gelu", "free": "affine"}),
        (wave(10), {"activation": "tanh", "bias": "cover"}),
        (surface(12, 2), {"weights": "joint", "free": "constant"}),
        (wave(7), {"depth": 3, "free": "affine"}),
    ],
)
def test_losses_are_proven_wherever_interpolation_is(data, options, loss):
    X, y = data
    fit = varspace.solve(
        *labelled(X, y + np.cos(5 * X).reshape(len(y), -1)[:, 0], loss), loss=loss, **options
    )
    assert fit.status == "optimal"
    assert varspace.verify(fit).ok


TIED = ([0.0, 0.0, 0.0, 0.5, 1.0], [0.0, 0.3, 0.9, 2.0, 0.0])


@pytest.mark.parametrize(("order", "least"), [(2, 0.42**0.5), (np.inf, 0.45)])
def test_ties_give_the_smallest_radius_that_works(order, least):
    with pytest.raises(varspace.InfeasibleError, match="rows 0, 1 and 2") as caught:
        varspace.solve(*TIED, loss=Within(0.1, order))
    radius = float(re.search(r"works is (\S+)", str(caught.value))[1])
    assert radius == pytest.approx(least, rel=1e-8)
    for enough in (radius, 1.1 * radius):
        fit = varspace.solve(*TIED, loss=Within(enough, order))
        assert np.linalg.norm(fit.network(TIED[0]) - TIED[1], order) <= enough + 2e-8


def test_ties_are_fine_for_squared_and_fatal_for_margin():
    x, y = map(np.array, TIED)
    fit = varspace.solve(x, y, loss=Squared(0.01))
    expected = direct(line_atoms("relu", x), x, y, Squared(0.01), None)
    assert fit.objective == pytest.approx(expected, rel=1e-6)
    with pytest.raises(varspace.InfeasibleError, match="rows 0 and 1"):
        varspace.solve([0, 0, 1], [1, -1, 1], loss=Margin())
    with pytest.raises(varspace.InputError, match=r"2\*y - 1"):
        varspace.solve([0, 1], [0, 1], loss=Margin())


def test_a_narrow_class_gives_the_smallest_radius_too():
    with pytest.raises(varspace.InfeasibleError, match=r"works is 0\.33333333"):
        varspace.solve([1, 2], [1, 3], bias=(0, 0), loss=Within(0.1, np.inf))


@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_the_path_starts_where_the_first_neuron_enters(activation):
    x, y = wave(12)
    path = varspace.penalty_path(x, y, 6, activation=activation, free="constant")
    assert [fit.status for fit in path] == ["optimal"] * 6
    assert path[0].widths == (0,)
    assert np.all(np.diff([fit.norm for fit in path]) > 0)
    below = Squared(0.999 * path[0].options["loss"].penalty)
    assert varspace.solve(x, y, activation, free="constant", loss=below).norm > 0
    cold = varspace.solve(x, y, **path[3].options)
    assert path[3].objective == pytest.approx(cold.objective, rel=1e-6)


@pytest.mark.parametrize("loss", [None, Squared(0.1), Within(0.1)], ids=repr)
@pytest.mark.parametrize(("activation", "depth"), [("relu", 2), ("gelu", 3)])
def test_affine_data_need_no_neurons(activation, depth, loss):
    X = surface(9, 2)[0] + [2000, 0]
    y = (X - [2000, 0]) @ [3, -1] + 0.5
    fit = varspace.solve(X, y, activation, depth, free="affine", loss=loss)
    assert (fit.norm, fit.gap, fit.status, sum(fit.widths)) == (0, 0, "optimal", 0)
    assert fit.network.linear == pytest.approx([3, -1])
