"""No atom may exceed a proven height, and a wrong "optimal" must never appear."""

import itertools

import numpy as np
import pytest

import varspace
from cases import named, surface, wave
from oracles.brute_force import shallow_minimum
from varspace.bounds.base import Height
from varspace.bounds.catalogue import BOUNDS, provers_for
from varspace.bounds.schedule import BUDGETS, Schedule
from varspace.common.clock import Clock
from varspace.engine.routes import atoms_for
from varspace.model.posing import pose
from varspace.pricing.base import AtomSet

CURVED = [name for name in varspace.ACTIVATIONS if name not in ("relu", "leaky_relu", "abs")]
VARIANTS = [
    varspace.Activation("elu", alpha=0.4),
    varspace.Activation("elu", alpha=3),
    varspace.Activation("relu_power", m=3),
    varspace.Activation("relu_power", m=5),
]
SETS = [
    {"weights": "l2", "bias": (-0.3, 1.7)},
    {"weights": "l1", "bias": (0, 1)},
    {"weights": varspace.Ball("linf", 2.0)},
    {"weights": "joint"},
]


LATTICE = np.array(list(itertools.product((-1.0, 0.0, 1.0), repeat=2)))
DEGENERATE = {
    "lattice": LATTICE[:8],
    "collinear": np.outer(np.linspace(-1, 1, 7), [0.6, -0.3]),
    "nearly collinear": np.outer(np.linspace(-1, 1, 7), [0.6, -0.3]) + 1e-13 * LATTICE[:7],
    "cube corners": np.array(list(itertools.product((-1.0, 1.0), repeat=3))),
    "high dimension": np.random.default_rng(0).uniform(-1, 1, (6, 5)),
}


@pytest.mark.parametrize("weights", ["l2", "l1", "linf", "joint"])
@pytest.mark.parametrize("layout", DEGENERATE)
def test_kinked_minimum_agrees_with_a_cone_programme_over_all_patterns(layout, weights):
    X = DEGENERATE[layout]
    random = np.random.default_rng(len(layout + weights))
    y = random.normal(size=len(X))
    name = str(random.choice(["relu", "leaky_relu", "abs"]))
    bias = {} if weights == "joint" else {"bias": (-0.5, 1.5)}
    fit = varspace.solve(X, y, name, weights=weights, **bias)
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(shallow_minimum(name, X, y, weights, **bias), rel=1e-6)


@pytest.mark.parametrize("weights", ["l1", "l2", "linf"])
@pytest.mark.parametrize("origin", [0.0, 1e-200])
def test_a_point_where_every_neuron_vanishes_spoils_no_proof(weights, origin):
    X = np.array([[origin, 0], [-1, -1], [-1, 0], [0, -1], [0, 1], [1, -1], [1, 0]])
    y = np.array([-1, 0.3, 1, 2, -0.5, -2, 1])
    options = {"weights": weights, "bias": (0, 0)}
    fit = varspace.solve(X, y, free="constant", **options)
    assert fit.status == "optimal"
    # The origin fixes the constant, and the neurons fit the rest.
    assert fit.norm == pytest.approx(varspace.solve(X[1:], y[1:] - y[0], **options).norm, rel=1e-6)


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (372, {"activation": "leaky_relu", "weights": "linf", "bias": "cover", "free": "affine"}),
        (1422, {"weights": "l1", "bias": (0, 1)}),
    ],
)
def test_a_degenerate_proof_is_found_again(seed, options):
    random = np.random.default_rng(seed)
    d = random.choice([2, 3, 4, 6])
    n = random.integers(3, 20)
    X = random.uniform(-1, 1, (n, d))
    _ = [random.integers(k) for k in (4, 3, 3, 6)]
    fit = varspace.solve(X, random.normal(size=n), **options)
    assert fit.status == "optimal"
    assert varspace.verify(fit)


def test_a_proof_in_reach_stays_in_reach_with_fewer_points():
    for n in range(30, 55, 2):
        problem = pose(np.random.default_rng(n).uniform(-1, 1, (n, 5)), np.ones(n))
        assert Schedule(problem, BUDGETS["auto"], Clock()).can_close((-1.0) ** np.arange(n), n)


@pytest.mark.parametrize("depth", [2, 3, 4])
@pytest.mark.parametrize("activation", ["relu", "abs", "leaky_relu", "relu_power", "selu", "tanh"])
def test_search_never_beats_a_proven_height(activation, depth):
    for d, options in zip((1, 2, 1, 2), SETS, strict=True):
        random = np.random.default_rng(depth + d)
        X = random.uniform(-1.5, 1.5, (5, d))
        dual = random.normal(size=5)
        problem = pose(X, np.ones(5), activation=activation, depth=depth, **options)
        search = atoms_for(problem, 0, Clock())
        atoms = search.first_atoms
        dual /= np.abs(dual @ search.values(atoms)).max()
        found = np.abs(
            dual @ search.values(search.price(dual, atoms.take(np.arange(5)), 1e-9))
        ).max()
        for prover in provers_for(problem):  # with a goal that is false
            height = prover.prove(dual, 0.99 * found, Clock())
            assert height.bound >= found * (1 - 1e-12)


CRIPPLED = [
    c
    for c in named("reference")
    if c["name"]
    in ("relu-d2-n12-l2", "relu-d2-n12-l1", "gelu-d1-n8", "tanh-d1-n8", "relu-depth3-d1-n7")
]


@pytest.fixture
def without_pricing(monkeypatch):
    monkeypatch.setattr(AtomSet, "price", lambda atoms, dual, active, *_: active)


@pytest.mark.usefixtures("without_pricing")
@pytest.mark.parametrize("case", CRIPPLED[:-1], ids=lambda case: case["name"])
def test_without_pricing_or_proof_the_gap_stays_open(case):
    fit = varspace.solve(case["X"], case["y"], **case["options"], proof="none")
    assert fit.status == "converged"
    assert fit.lower_bound <= case["upper"] < fit.norm / 1.001


@pytest.mark.usefixtures("without_pricing")
@pytest.mark.parametrize("case", CRIPPLED, ids=lambda case: case["name"])
def test_without_pricing_the_proofs_find_the_missing_atoms(case):
    fit = varspace.solve(case["X"], case["y"], **case["options"], tol=1e-4)
    assert fit.status == "optimal"
    assert fit.lower_bound <= case["upper"] * (1 + 1e-12)
    assert case["lower"] * (1 - 1e-9) <= fit.norm <= case["upper"] * (1 + fit.tol)


@pytest.mark.parametrize("fault", [1e-2, 1e-6, 1e-9])
@pytest.mark.parametrize("method", ["line", "lipschitz"])
def test_a_bound_above_the_network_is_our_error(method, fault, monkeypatch):
    prover = next(prover for prover in BOUNDS if getattr(prover, "method", "") == method)
    prove = prover.prove
    monkeypatch.setattr(prover, "prove", lambda *given: Height(prove(*given).bound * (1 - fault)))
    x, y = wave(8) if method == "line" else ([[0.5, 0]], [1.0])
    with pytest.raises(
        varspace.NumericalError, match=f"'{method}' is above .* failure of varspace"
    ):
        varspace.solve(x, y)


def test_own_activation_is_never_proven_by_boxes():
    own = varspace.Activation("own_tanh", np.tanh, lipschitz=1)
    fit = varspace.solve(*wave(8), own)
    built_in = varspace.solve(*wave(8), "tanh")
    assert fit.status == "converged"
    assert 0 < fit.lower_bound < 0.9 * fit.norm
    assert fit.norm == pytest.approx(built_in.norm, rel=1e-6)
    assert varspace.solve(*wave(8), varspace.Activation("bare", np.tanh)).lower_bound == 0


def test_cheap_bounds_are_the_classical_ones():
    X, y = surface(15, 3)
    steepest = max(
        abs(y[i] - y[j]) / np.linalg.norm(X[i] - X[j]) for i in range(15) for j in range(i)
    )
    assert (
        varspace.solve(X, y, "gelu", proof="none", tol=1e-3).lower_bound >= steepest / 1.129 - 1e-9
    )
    x, y = wave(8)
    variation = np.abs(np.diff(np.diff(y) / np.diff(x), prepend=0, append=0)).sum()
    assert varspace.solve(x, y, depth=5, proof="none").lower_bound >= variation / 2 - 1e-9


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, "try proof='full' with a longer time_limit"),
        ({"depth": 4}, "No proof closes the gap in this class, but proof='full'"),
        ({"depth": 3, "activation": "relu_power"}, "for built-in activations at depth 2"),
        ({"refine": False}, "leave out refine=False"),
    ],
)
def test_an_unproven_summary_says_what_would_help(options, advice):
    assert advice in varspace.solve(*surface(5, 2), proof="none", tol=1e-2, **options).summary()


def test_a_minimum_that_hangs_on_the_last_digits_of_y_names_the_remedy():
    x = np.linspace(-1, 1, 40)
    fit = varspace.solve(x, np.sin(3 * x), "gelu", proof="none", tol=1e-8)
    assert "double precision may not decide it" in fit.summary()
    assert "Within" in fit.summary()
