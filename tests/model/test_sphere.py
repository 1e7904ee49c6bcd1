"""The sphere, and biases in any interval: the sets, each prover against brute force, and fits."""

import itertools
import json

import numpy as np
import pytest
from scipy.optimize import linprog

import varspace
from checked import checked_height, witness_for
from oracles import brute_force
from varspace import Activation, Ball, InfeasibleError, InputError
from varspace.bounds.boxes.cover import Cover
from varspace.bounds.boxes.prover import Boxes
from varspace.bounds.boxes.tree import BoxTree
from varspace.bounds.catalogue import provers_for
from varspace.bounds.cones.prover import Cones
from varspace.bounds.rounding import rounding_margin
from varspace.bounds.rules.prover import Rules
from varspace.common.clock import Clock
from varspace.kernels import sets
from varspace.model.posing import pose
from varspace.model.weights import SETS

X8 = np.array([-1, -0.7, -0.35, -0.1, 0.15, 0.5, 0.75, 1])
WAVE = np.array([0, 0.1, 0, 0.5, 0.05, -0.3, 0.2, 0.25])
SQUARE, CUBE = (Activation("relu_power", m=m) for m in (2, 3))
ORDERS = {"sphere": 2, "l2": 2, "l1": 1, "linf": np.inf}
WITHOUT_ZERO = [(0.2, 1.5), (-0.6, -0.1), (0.4, 0.4), (-1.3, -1.3), (1e-6, 0.5), (2.0, 3.0)]
WITH_ZERO = [(-0.3, 0.3), (-1, 1), (0, 0.5), (-0.7, 0), (-0.1, 2), (0, 0)]
CLASSES = [
    *itertools.product(["sphere"], WITH_ZERO + WITHOUT_ZERO),
    *zip(["l2", "l1", "linf"] * 3, WITHOUT_ZERO + WITHOUT_ZERO[1:4], strict=True),
]
KINKED = ["relu", "abs", "leaky_relu", Activation("leaky_relu", alpha=3)]
CURVED = [SQUARE, "gelu", "tanh", CUBE, "selu", "softsign", "softplus", "mish"]
LAYOUTS = [
    lambda X, random: X,
    lambda X, random: np.round(1.4 * X),  # ties, and kinks that meet
    lambda X, random: X * random.integers(2, size=(len(X), 1)),  # points at the origin
    lambda X, random: np.outer(X[:, 0], X[0]),
    lambda X, random: X + 2,
]


def holds(kind, radius, bias, theta):
    lengths = np.linalg.norm(theta[:, :-1], ORDERS[kind], axis=1) / radius
    inside = np.abs(lengths - 1) <= 1e-12 if kind == "sphere" else lengths <= 1 + 1e-12
    return inside & (bias[0] - 1e-12 <= theta[:, -1]) & (theta[:, -1] <= bias[1] + 1e-12)


def into(kind, radius, bias, theta):
    """Rows of W×B, most of them on its faces and edges."""
    lengths = np.linalg.norm(theta[:, :-1], ORDERS[kind], axis=1, keepdims=True) / radius
    lengths = lengths if kind == "sphere" else np.maximum(lengths, 1)
    return np.column_stack([theta[:, :-1] / lengths, theta[:, -1].clip(*bias)])


def drawn(kind, radius, bias, d, count, random):
    biases = np.mean(bias) + np.ptp(bias) * random.uniform(-1, 1, count)
    weights = radius * random.normal(size=(count, d))
    return into(kind, radius, bias, np.column_stack([weights, biases]))


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(("kind", "bias"), CLASSES)
def test_the_set_answers_as_its_points_do(kind, bias, d):
    random, box = np.random.default_rng(d), SETS[kind](1.5, *bias, d)
    points = drawn(kind, 1.5, bias, d, 4000, random)
    theta = np.vstack([random.normal(size=(40, d + 1)), np.eye(d + 1), np.zeros(d + 1)])
    assert not box.is_convex_with_zero
    best, nearest, (moved, _) = box.maximiser(theta), box.project(theta), box.to_boundary(theta)
    assert holds(kind, 1.5, bias, np.vstack([best, nearest, moved])).all()
    assert (best * theta).sum(axis=1) == pytest.approx(box.support(theta), abs=1e-14)
    assert (theta @ points.T <= box.support(theta)[:, None] + 1e-14).all()
    distances = np.linalg.norm(theta[:, None] - points, axis=2).min(axis=1)
    assert (np.linalg.norm(theta - nearest, axis=1) <= distances + 1e-14).all()

    # If any multiple of θ is in the set, one has w on the surface of W, or b at an end.
    rays = np.vstack([theta[:-1], 3 * points[:40]])
    ends = [rays[:, -1] / end for end in bias if end]
    factors = [np.linalg.norm(rays[:, :-1], ORDERS[kind], axis=1) / 1.5, *ends]
    with np.errstate(all="ignore"):
        fitting = [(c > 0) & holds(kind, 1.5, bias, rays / c[:, None]) for c in factors]
    assert box.gauge(rays) == pytest.approx(np.where(fitting, factors, np.inf).min(axis=0))

    unit = box.in_unit_coordinates()
    for xi in theta:
        projected, scaled = xi.copy(), xi.copy()
        sets.project(projected, box.geometry)
        assert projected == pytest.approx(unit.project(xi), abs=1e-14)
        assert sets.to_boundary(scaled, box.geometry) == pytest.approx(unit.to_boundary(xi)[1])
        assert scaled == pytest.approx(unit.to_boundary(xi)[0], abs=1e-14)


def random_case(seed, activations, depth, most_rows, most_inputs):
    random, (kind, bias) = np.random.default_rng(seed), CLASSES[seed % len(CLASSES)]
    n, d = random.integers(1, most_rows + 1), random.integers(1, most_inputs + 1)
    X = LAYOUTS[random.integers(len(LAYOUTS))](random.uniform(-1, 1, (n, d)), random)
    problem = pose(
        X, np.ones(n), activation=activations[random.integers(len(activations))], depth=depth,
        weights=Ball(kind, float(random.choice([1, 1, 0.3, 4]))), bias=bias,
    )  # fmt: skip
    dual = random.normal(size=n)
    if n > d + 1 and random.integers(2):  # as a minimiser's dual nearly is
        dual -= problem.design @ np.linalg.lstsq(problem.design, dual)[0]
    return problem, dual, random


def shallow_height(problem, dual, random):
    """From below: samples, and then ever closer ones around the best."""
    where = problem.weights.kind, problem.weights.radius, problem.bias
    theta = drawn(*where, problem.d, 1500, random)
    logs = random.uniform(-4, 8, len(theta)) * random.choice([1, 1, 1, 6], len(theta))
    for spread in np.geomspace(0.5, 1e-5, 30):
        atoms = problem.activation(theta @ problem.design.T, np.exp(logs)[:, None])
        heights = np.abs(atoms @ dual)
        best = np.argsort(-heights)[:20].repeat(15)
        noise = (
            random.normal(size=(300, problem.d + 2)) * spread * (np.arange(300) % 15 > 0)[:, None]
        )
        theta = into(*where, theta[best] + noise[:, :-1] * problem.parameters.extent)
        logs = logs[best] + 3 * noise[:, -1]
    return heights.max()


def deep_height(problem, dual, random):
    """From below, for kinked σ: an LP over sampled first-layer atoms for each pattern of signs."""
    where = problem.weights.kind, problem.weights.radius, problem.bias
    pool = problem.activation(problem.design @ drawn(*where, problem.d, 150, random).T)
    pool, (left, right), highest = np.hstack([pool, -pool]), problem.sigma.at_zero, 0.0
    limits = np.append(np.zeros(len(dual)), 1)
    for *signs, side in itertools.product((1, -1), repeat=len(dual) + 1):
        gains = side * (dual * np.where(np.array(signs) > 0, right, left)) @ pool
        rules = np.vstack([-np.array(signs)[:, None] * pool, np.ones(pool.shape[1])])
        mix = linprog(-gains, rules, limits).x
        highest = max(highest, abs(dual @ problem.activation(pool @ mix)) / max(mix.sum(), 1))
    return highest


def compare(problem, dual, attained, near):
    """No prover goes below an atom, whatever its goal. Returns whether one comes within `near` of
    the atom, or shows a higher one."""
    margin, is_settled, kind = rounding_margin(problem, dual), False, problem.weights.kind
    goal = attained * (1 + near) + 1e-6 * np.abs(dual).sum()
    for prover in provers_for(problem):
        for aim in (0.5 * attained, 0.9999 * attained, goal):
            height = prover.prove(dual, aim, Clock(60), 0.3)
            assert height.bound + margin >= attained, prover.method
            is_settled |= height.bound <= goal * (1 + 1e-12)
            if height.violators is not None:
                rows = height.violators.rows[0]
                assert holds(kind, problem.weights.radius, problem.bias, rows).all()
                found = np.abs(dual @ height.violators.values(problem.sigma, problem.design))
                is_settled |= (found > goal).any()
        if isinstance(prover, Boxes | Cones | Rules) and height.bound <= goal:
            witness = witness_for(prover, dual, goal)
            if len(witness.get("gauges", [])) <= 1000:
                checked = checked_height(prover, dual, witness)
                assert attained - margin <= checked <= goal * (1 + 1e-9) + margin, prover.method
    return is_settled


def test_an_atom_in_the_corner_of_a_box_that_only_touches_the_cone_is_reported():
    problem, dual, _ = random_case(9, CURVED, 2, 8, 3)
    tree = BoxTree(cover := Cover(problem, dual), 0.88)
    tree.bold_work = 1 / 30
    tree.run(tree.bold_work, Clock(60))
    found = dual @ cover.atoms(tree.violators).values(problem.sigma, problem.design)
    assert len(found)
    assert np.abs(found).min() > 0.88


def seeds(quick, slow):
    return [*range(quick), *(pytest.param(k, marks=pytest.mark.slow) for k in range(quick, slow))]


@pytest.mark.parametrize("seed", seeds(21, 100))
@pytest.mark.parametrize("activations", [KINKED, CURVED], ids=["kinked", "curved"])
def test_heights_at_depth_two_match_brute_force(activations, seed):
    problem, dual, random = random_case(seed, activations, 2, 8, 3)
    assert compare(problem, dual, shallow_height(problem, dual, random), 0.02)


@pytest.mark.parametrize("seed", seeds(4, 84))
def test_heights_at_depth_three_are_above_brute_force(seed):
    problem, dual, random = random_case(seed, KINKED, 3, 4, 2)
    compare(problem, dual, deep_height(problem, dual, random), 0.1)


def test_a_side_of_the_cone_is_needed_in_the_witness():
    """The ball's constant neuron reaches 1.5, and no neuron on the sphere passes 1.134."""
    X, dual = [[1, 0], [-1, 0], [0, 1], [0, -1], [0, 0]], np.array([-1, -1, -1, -1, 7.0])
    problem = pose(X, np.ones(5), weights="sphere", bias=(0.3, 0.5))
    goal = shallow_height(problem, dual, np.random.default_rng(0)) * (1 + 1e-6)
    assert Cones(problem).prove(dual, goal, Clock(60)).bound == pytest.approx(1.5)
    assert Boxes(problem).prove(dual, goal, Clock(60)).bound == goal
    assert Boxes(problem).prove(dual, goal * (1 - 2e-6), Clock(60)).bound > goal * (1 - 1e-6)
    witness = witness_for(prover := Boxes(problem), dual, goal)
    assert checked_height(prover, dual, witness) == pytest.approx(goal, rel=1e-11)
    supports = problem.parameters.in_unit_coordinates().support(witness["normals"])
    plain = witness["normals"] / np.maximum(supports, 1)[:, None]
    assert checked_height(prover, dual, witness | {"normals": plain}) > 1.5 - 1e-9


def assert_enclosed(fit, minimum=None, known_to=0):
    report = varspace.verify(fit, exact=True)
    low, high = report.enclosure
    assert (fit.status, report.failed) == ("optimal", ())
    assert 0 <= high - low < 2 * fit.tol * high
    if minimum is not None:
        assert low * (1 - known_to) <= minimum <= high * (1 + known_to)


@pytest.mark.parametrize(
    ("activation", "y", "bias", "on_sphere", "in_ball"),
    [
        ("relu", np.ones(8), (-0.5, 0.5), 4, 2),
        (SQUARE, np.ones(8), (-1, 1), 3, 1),
        (CUBE, np.ones(8), (-1, 1), 5.67385, 1),
        ("relu", WAVE, (0.2, 1.5), 19.704762, 19.704762),
    ],
)
def test_reference_minima(activation, y, bias, on_sphere, in_ball):
    for kind, minimum in (("sphere", on_sphere), ("l2", in_ball)):
        fit = varspace.solve(X8, y, activation=activation, weights=kind, bias=bias)
        assert fit.norm == pytest.approx(minimum, rel=2e-6)
        assert_enclosed(fit, minimum, 0 if minimum == int(minimum) else 1e-6)


@pytest.mark.parametrize(("m", "minimum"), [(2, 52.0085), (3, 107.756)])
def test_reference_splines(m, minimum):
    options = {"activation": Activation("relu_power", m=m), "free": varspace.Polynomial(m)}
    assert_enclosed(varspace.solve(X8, WAVE, weights="sphere", **options), minimum, 1e-5)


@pytest.mark.parametrize(("m", "minimum"), [(2, 52.0085), (3, 107.756)])
def test_reference_minima_with_a_polynomial(m, minimum):
    activation, free = Activation("relu_power", m=m), varspace.Polynomial(m)
    fit = varspace.solve(X8, WAVE, activation, weights="sphere", free=free)
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(minimum, rel=1e-5)
    assert varspace.verify(fit)


@pytest.mark.parametrize("m", [1, 2, 3])
def test_splines_match_a_dense_grid(m):
    biases = np.union1d(np.linspace(-1, 1, 1001), [X8, -X8])
    atoms = np.hstack([np.maximum(w * X8[:, None] + biases, 0) ** m for w in (1, -1)])
    rest = np.linalg.svd(np.vander(X8, 2))[0][:, 2:].T
    activation = Activation("relu_power", m=m)
    fit = varspace.solve(X8, WAVE, activation=activation, weights="sphere", free="affine")
    assert fit.status == "optimal"
    assert fit.norm == pytest.approx(brute_force.least_l1(rest @ atoms, rest @ WAVE), rel=1e-4)


def surface(n, d):
    X = np.random.default_rng(0).uniform(-1, 1, (n, d))
    return X, 1 + np.sin(2 * X.sum(axis=1))


def assert_in_class(fit, kind, bias, radius=1.0):
    rows = np.column_stack([fit.network.weights[0], fit.network.bias])
    assert holds(kind, radius, bias, rows).all()
    assert brute_force.evaluate(fit.network, fit.X) == pytest.approx(fit.y, abs=1e-7)


@pytest.mark.parametrize("activation", ["relu", SQUARE, "gelu"], ids=str)
@pytest.mark.parametrize(
    ("kind", "bias"), [("sphere", (-0.4, 0.4)), ("sphere", (0.4, 0.4)), ("l2", (-0.4, -0.1))]
)
def test_two_inputs_are_solved_to_optimality(activation, kind, bias):
    X, y = surface(8, 2)
    fit = varspace.solve(X, y, activation=activation, weights=Ball(kind, 2), bias=bias)
    assert_enclosed(fit)
    assert_in_class(fit, kind, bias, 2)
    if activation != "gelu":
        rows = drawn(kind, 2, bias, 2, 3000, np.random.default_rng(0))
        on_grid = brute_force.least_l1(fit.network.activation(X @ rows[:, :2].T + rows[:, 2]), y)
        assert fit.lower_bound <= on_grid <= 1.05 * fit.norm


@pytest.mark.slow
@pytest.mark.parametrize("activation", varspace.ACTIVATIONS)
@pytest.mark.parametrize("bias", [(-0.8, 0.8), (0.2, 1.5)])
def test_one_input_is_solved_for_every_activation(activation, bias):
    fit = varspace.solve(X8, WAVE + 1, activation=activation, weights="sphere", bias=bias)
    assert_enclosed(fit)
    assert_in_class(fit, "sphere", bias)


@pytest.mark.parametrize(
    ("activation", "depth", "bias", "is_proven"),
    [
        ("relu", 4, (-1, 1), True),
        ("leaky_relu", 3, (0.2, 1.5), True),
        ("tanh", 3, (-0.5, 0.5), False),
    ],
)
def test_deep_fits_stay_on_the_sphere(activation, depth, bias, is_proven):
    options = {"activation": activation, "depth": depth, "weights": "sphere", "bias": bias}
    fit = varspace.solve(X8[1:6], WAVE[1:6], tol=1e-4, **options)
    assert (fit.status == "optimal") == is_proven
    assert_in_class(fit, "sphere", bias)
    assert varspace.verify(fit).ok
    report = varspace.verify(fit, exact=True)
    assert report.ok
    assert report.enclosure == pytest.approx((fit.lower_bound, fit.norm), rel=1e-5)


def test_the_hull_can_close_the_gap_beyond_the_reach_of_boxes():
    fit = varspace.solve(*surface(12, 8), weights="sphere")
    assert (fit.status, fit.stats["proof"]) == ("optimal", "cones")
    assert_enclosed(fit)


def test_pruning_merges_only_along_the_sphere():
    """The first two merge. The last two would make the constant neuron of the ball."""
    first, biases = np.array([[1.0], [1], [1], [-1]]), [0.2, 0.3, 1, 1]
    network = varspace.Network("relu", [first], biases, [np.ones(4)], np.ones(4))
    assert varspace.prune(network, X8).widths == (2,)
    pruned = varspace.prune(network, X8, weights="sphere")
    assert pruned.widths == (3,)
    assert np.abs(pruned.weights[0]) == pytest.approx(1)
    assert pruned(X8) == pytest.approx(network(X8))


@pytest.mark.parametrize(("kind", "row"), [("sphere", (0.5, 0.3)), ("l2", (0.5, 0.15))])
def test_a_shrunk_neuron_is_not_in_normal_form(kind, row, tmp_path):
    options = {"weights": kind, "bias": (0.2, 1.5)}
    with pytest.raises(InputError, match="away from W×B"):
        varspace.solve(X8, WAVE, dictionary=varspace.Dictionary(row[:1], row[1:]), **options)
    varspace.solve(X8, WAVE, **options).save(path := tmp_path / "fit.json")
    assert varspace.verify(path).ok
    document = json.loads(path.read_text())
    document["network"]["weights"][0][0], document["network"]["bias"][0] = [row[0]], row[1]
    path.write_text(json.dumps(document))
    assert "normal form" in varspace.verify(path).failed


@pytest.mark.parametrize(("kind", "bias"), [("sphere", (-0.4, 0.4)), ("l1", (0.2, 0.5))])
def test_a_grid_lies_in_the_set(kind, bias):
    grid = varspace.Grid().build(surface(4, 2)[0], weights=kind, bias=bias)
    assert holds(kind, 1, bias, np.column_stack([grid.weights[0], grid.bias])).all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"weights": "sphere", "bias": (-0.2, 0.2)}, "on the sphere, a kink lies at most"),
        ({"weights": "sphere", "bias": (0.5, 0.5), "activation": SQUARE}, "0 inside it"),
        ({"bias": (-3, -2)}, "0 inside it"),
        ({"bias": (-3, -2), "depth": 3}, "0 inside it"),
    ],
)
def test_data_out_of_reach_is_refused(options, reason):
    with pytest.raises(InfeasibleError, match=reason):
        varspace.solve(X8, WAVE, **options)


@pytest.mark.parametrize("depth", [3, 4])
def test_deep_atoms_that_cancel_to_rounding_do_not_hide_that_data_are_out_of_reach(depth):
    """Without biases, every network is linear on these inputs."""
    options = {"weights": "sphere", "bias": (0, 0), "free": "affine"}
    sigma = Activation("leaky_relu", alpha=2.5)
    with pytest.raises(InfeasibleError, match="0 inside it"):
        varspace.solve(
            [1.77, 0.95, 2.32, 2.33], [0.23, -0.36, -0.74, -0.42], sigma, depth, **options
        )
