"""Arrays as people bring them, bad input, and awkward numerics."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import varspace
from cases import surface, wave
from varspace import InfeasibleError, InputError

X, Y = np.arange(-2.0, 4), np.array([0, 0, 1, 1, 0, 0.0])
P = {"bias": "cover", "free": "affine"}


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.tolist(), Y.tolist()),
        (range(-2, 4), tuple(Y)),
        (X.astype(np.int8), Y.astype(np.uint8)),
        (X.astype(np.float32), Y.astype(bool)),
        (X[:, None], Y[:, None]),
        (pd.DataFrame({"t": X}), pd.Series(Y, name="level")),
        (pd.DataFrame({"t": X}, dtype="Int64"), pd.DataFrame({"level": Y})),
    ],
)
def test_any_numeric_container_gives_the_float64_answer(x, y):
    assert varspace.solve(x, y, "gelu", **P).norm == varspace.solve(X, Y, "gelu", **P).norm


def test_inputs_are_copied_and_results_are_immutable():
    x, y = X.copy(), Y.copy()
    fit = varspace.solve(x, y, "tanh", rescale=True)
    assert (x == X).all()
    assert (y == Y).all()
    x[0] = y[0] = 7
    assert fit.residual < 1e-12
    with pytest.raises(ValueError, match="read-only"):
        fit.network.output[0] = 0
    with pytest.raises(AttributeError):
        fit.status = "optimal"


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([0, np.nan, 2], [0, 1, 2], "X has NaN or infinite values in row 1"),
        ([0, 1, 2], [np.inf, 1, None], "y has NaN or infinite values in rows 0 and 2"),
        (np.ma.masked_equal([0, 1, 2], 1), [0, 1, 2], "row 1"),
        (pd.Series([0, pd.NA], dtype="Int64"), [0, 1], "row 1"),
        ([0, 1, 2], [0, 1], "X has 3 rows but y has 2, which leaves row 2"),
        ([0, 1, 0], [0, 1, 2], "rows 0 and 2 have the same x but different y"),
        ([0j, 1], [0, 1], "complex"),
        (["0", "1"], [0, 1], "text"),
        (pd.DataFrame({"a": [0, 1], "b": ["0", "1"]}), [0, 1], "text"),
        ([[0, 1], [2]], [0, 1], "rectangular"),
        ([], [], "empty"),
        (None, [1], "X"),
        (np.zeros((2, 2, 2)), [0, 1], "shape"),
        ([0, 1], np.ones((2, 2, 2)), "for T outputs"),
        ([0, 1e200], [0, 1], "change its units"),
        (np.zeros((1, 501)), [1], "limit of 500"),
        (np.zeros((5001, 2)), np.zeros(5001), "limit of 5,000"),
    ],
)
def test_bad_data_are_named(x, y, message):
    with pytest.raises(InputError, match=message):
        varspace.solve(x, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "swish"}, "'relu', 'leaky_relu'"),
        ({"activation": np.tanh}, "wrap your function"),
        ({"weights": "l3"}, "'l2', 'l1', 'linf', 'joint'"),
        ({"weights": "joint", "bias": "cover"}, "leave out bias"),
        ({"bias": (2, 1)}, "is empty"),
        ({"bias": 1}, "a pair"),
        ({"free": True}, "None, 'constant', 'affine'"),
        ({"loss": "squared"}, "Squared"),
        ({"depth": 1}, "from 2 to 12"),
        ({"depth": 2.5}, "whole number"),
        ({"rescale": "yes"}, "True or False"),
        ({"proof": True}, "'auto', 'full', 'none'"),
        ({"backend": "gurobi"}, "'piqp'"),
        ({"tol": 0}, "above 0"),
        ({"time_limit": np.nan}, "time_limit"),
        ({"seed": -1}, "seed"),
        ({"activation": varspace.Activation("relu_power", m=9), "depth": 5}, "lower the depth"),
    ],
)
def test_bad_options_list_the_choices(options, message):
    with pytest.raises(InputError, match=message):
        varspace.solve(X, Y, **options)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        ([1, 2], {"bias": (0, 0)}),
        ([[1, 1], [2, 2]], {"bias": (0, 0), "depth": 3}),
        ([-1, 1], {"bias": (0, 0), "activation": "tanh"}),
        ([0, 1], {"bias": (-1, 0)}),
    ],
)
def test_data_outside_the_class_are_infeasible(x, options):
    with pytest.raises(InfeasibleError, match="bias"):
        varspace.solve(x, [1, 3], **options)


CASES = [(name, "auto") for name in varspace.ACTIVATIONS]
CASES += [(name, backend) for name in ("relu", "gelu") for backend in ("highs", "clarabel", "ecos")]


@pytest.mark.parametrize(("activation", "backend"), CASES)
def test_units_do_not_matter(activation, backend):
    if backend == "ecos":
        pytest.importorskip("ecos")

    def norm(x, y):
        # Naming a dictionary keeps ReLU on the general route, and so on this back end.
        start = varspace.Grid(biases=2, scales=2)
        fit = varspace.solve(x, y, activation, backend=backend, dictionary=start, **P)
        assert fit.status == "optimal"
        return fit.norm

    base, power = norm(X, Y), 2 if activation == "relu_power" else 1
    assert norm(X, Y * 1e-8) == pytest.approx(base * 1e-8, rel=1e-6, abs=0)
    assert norm(X, Y * 1e21) == pytest.approx(base * 1e21, rel=1e-6)
    assert norm(X * 1e-10, Y) == pytest.approx(base * 1e10**power, rel=1e-6)
    assert norm([*X, 0], [*Y, 1]) == pytest.approx(base, rel=1e-6)
    if activation == "relu":
        assert [base, norm(X + 2000, Y)] == pytest.approx([4, 4], rel=1e-6)


@pytest.mark.parametrize("activation", ["relu", "gelu", "tanh", "relu_power"])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([0, 1, 1 + 1e-10, 2], [0, 0, 1, 0]),
        (surface(6, 2)[0] * [1, 5e8], surface(6, 2)[1]),
        (X + 1e4, Y),
        (X * 1e6, Y),
    ],
    ids=["close rows", "mixed scales", "far away", "wide"],
)
def test_extreme_inputs_give_a_true_fit_or_a_clear_error(x, y, activation):
    close = len(y) == 4
    try:
        fit, text = varspace.solve(x, y, activation, proof="none", tol=1e-4), None
    except (InputError, varspace.NumericalError) as error:  # at a norm of 3e10, rounding decides
        fit, text = error, str(error)
    if text is None:
        assert np.abs(fit.network(x) - y).max() <= 1e-8 * np.abs(y).max()
        assert close or "rescale" in fit.summary()
    else:
        assert not isinstance(fit, InfeasibleError)
        assert ("rows 1 and 2" if close else "rescale") in text


@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_degenerate_shapes(activation):
    zero = varspace.solve(X, 0 * Y, activation)
    assert (zero.norm, zero.widths, zero.status) == (0, (0,), "optimal")
    assert varspace.solve([0.25], [5], activation).norm == pytest.approx(4)
    x, y = wave(6)
    constant = varspace.solve(
        np.column_stack([x, np.full(6, 7)]), y, activation, rescale=True, proof="none"
    )
    assert constant.norm == pytest.approx(
        varspace.solve(x, y, activation, rescale=True).norm, rel=1e-6
    )
    assert varspace.solve(*surface(4, 30), activation).residual < 1e-8


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 1000),
    factor=st.sampled_from([-1e-9, 0.3, -7.0, 1e12]),
    kind=st.sampled_from([("relu", 2, 2), ("abs", 1, 3), ("tanh", 1, 2), ("silu", 1, 2)]),
)
def test_the_minimum_is_a_norm_of_y_and_grows_with_the_data(seed, factor, kind):
    (activation, d, depth), random = kind, np.random.default_rng(seed)
    x, (y, other), order = (
        random.uniform(-1, 1, (6, d)),
        random.normal(size=(2, 6)),
        random.permutation(6),
    )

    def norm(x, y):
        return varspace.solve(x, y, activation, depth).norm

    base = norm(x, y)
    assert norm(x[order], factor * y[order]) == pytest.approx(abs(factor) * base, rel=1e-6, abs=0)
    assert norm(x, y + other) <= (base + norm(x, other)) * (1 + 1e-6)
    assert norm(x[1:], y[1:]) <= base * (1 + 1e-6)


def test_importing_loads_no_heavy_library():
    code = "import sys, varspace; print({'cvxpy', 'matplotlib', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
