"""The smooth tree and the bound through ReLU: no atom may exceed a height that they prove."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

import varspace
from cases import surface, wave
from checked import checked_height, witness_for
from varspace.bounds.boxes import prover as boxes
from varspace.bounds.boxes import tree as box_tree
from varspace.bounds.boxes.cover import Cover, corners_of
from varspace.bounds.boxes.kernels import layout
from varspace.bounds.boxes.prover import Boxes
from varspace.bounds.boxes.relaxations import shape_of
from varspace.bounds.rounding import rounding_margin
from varspace.bounds.through_relu import ThroughRelu
from varspace.common.clock import Clock
from varspace.engine.routes import atoms_for
from varspace.model.activations.activation import as_activation, formulas_of, normalized
from varspace.model.activations.formulas import kink
from varspace.model.posing import pose
from varspace.results.outcome import certificate_of, problem_of

CURVED = [name for name in varspace.ACTIVATIONS if name not in ("relu", "leaky_relu", "abs")]
ALL = [
    *map(as_activation, CURVED),
    *(varspace.Activation("elu", alpha=alpha) for alpha in (0.4, 3)),
    *(varspace.Activation("relu_power", m=m) for m in (3, 5)),
]
SCALED = [activation for activation in ALL if activation.name != "relu_power"]
SETS = [
    {"weights": "l2", "bias": (-0.3, 1.7)},
    {"weights": "l1", "bias": (0, 1)},
    {"weights": varspace.Ball("linf", 2.0)},
    {"weights": "joint"},
    {"weights": "l2"},
    {"weights": "l2", "bias": (0, 0)},
    {"weights": varspace.Ball("l1", 0.3), "bias": "cover"},
]


@pytest.mark.parametrize("activation", SCALED, ids=str)
def test_the_table_holds_on_every_run_of_cells(activation):
    sigma = formulas_of(activation)
    random = np.random.default_rng(0)
    shape = shape_of(sigma)
    ends = np.append(-shape.knots[:0:-1], shape.knots)
    ends[[0, -1]] = 30 * ends[[1, -2]]
    z = np.linspace(ends[:-1], ends[1:], 40, axis=1).clip(
        ends[:-1, None] + 1e-6, ends[1:, None] - 1e-6
    )
    value, _, second = sigma.jet(z)
    third = np.abs(np.diff(second) / np.diff(z))
    gap = value - kink(sigma.at_infinity, z)
    smooth = value - shape.jump * np.maximum(z, 0)
    count = len(z)
    runs = [(k, k) for k in range(count)] + [(0, k) for k in range(count)]
    runs += [(k, count - 1) for k in range(count)] + list(
        np.sort(random.integers(count, size=(300, 2)))
    )
    for first, last in runs:
        slope, *ranges, most_third = shape.table[first, last]
        run = slice(first, last + 1)
        rounding = 4e-16 * sigma.lipschitz * np.abs(z[run])  # of this test's own values
        for part, low, high in zip(
            (smooth - slope * z, gap, second), ranges[::2], ranges[1::2], strict=True
        ):
            assert ((low - rounding <= part[run]) & (part[run] <= high + rounding)).all()
        assert third[run].max() <= most_third + 1e-200
    for slope, floor in zip(
        np.linspace(*sigma.at_infinity, len(shape.floors)), shape.floors, strict=True
    ):
        assert (value - slope * z + 4e-16 * np.abs(z) >= floor).all()


@pytest.mark.parametrize("activation", SCALED, ids=str)
def test_the_fourth_derivative_is_bounded_as_stated(activation):
    sigma = formulas_of(activation)
    z = np.linspace(1e-3, 30, 30_000)
    for side in (z, -z):
        assert np.abs(np.diff(sigma.jet(side)[2], 2)).max() / 1e-6 <= sigma.fourth


@pytest.mark.parametrize("options", SETS)
def test_the_first_boxes_cover_every_ray(options):
    cover = Cover(pose([[0.3, -0.2]], [1.0], activation="gelu", **options), np.ones(1))
    low, high = corners_of(cover.first_boxes())
    bottom, top = cover.unit.corners * np.append(cover.axes.stretches, 1)
    assert ((cover.axes.stretches >= 1) | (abs(cover.terms.features[0, :-1]) < 1e-15)).all()
    inside = np.random.default_rng(0).uniform(bottom, top, (300, 3))
    outward = np.maximum(inside / np.maximum(top, 1e-300), inside / np.minimum(bottom, -1e-300))
    for point, r in zip(
        inside / outward.max(axis=1)[:, None], itertools.cycle([0, 0.1, 0.5, 50, np.inf])
    ):
        point = np.append(point, r)
        assert ((low - 1e-12 <= point) & (point <= high + 1e-12)).all(axis=1).any()


def collinear(n, d):
    random = np.random.default_rng(d)
    along = random.uniform(-1, 1, n)
    return np.outer(along, random.normal(size=d)) / d, np.sin(3 * along)


@pytest.mark.parametrize("weights", ["l2", "joint", "sphere"])
def test_collinear_inputs_have_the_minimum_of_their_line(weights):
    """The sphere's other directions give it the short weights of the ball."""
    X, y = collinear(6, 2 if weights == "sphere" else 4)
    line = X @ np.linalg.svd(X)[2][0]
    fit = varspace.solve(X, y, "tanh", weights=weights)
    known = varspace.solve(line, y, "tanh", weights=weights.replace("sphere", "l2"))
    assert (fit.status, fit.stats["proof"]) == ("optimal", "boxes")
    assert fit.norm == pytest.approx(known.norm, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["gelu", "relu_power"])
def test_a_tree_in_turned_axes_finds_the_highest_atom_and_has_a_witness(activation):
    X, dual = collinear(4, 3)
    problem = pose(X + 0.02 * np.eye(4, 3), dual, activation=activation)
    clock = Clock(60)
    atoms = atoms_for(problem, 0, clock)
    highest = abs(dual @ atoms.values(atoms.highest(dual[None], 1e-10))).max()
    violators = Boxes(problem).prove(dual, 0.999 * highest, clock).violators
    assert abs(dual @ atoms.values(violators)).min() > 0.999 * highest
    witness = witness_for(Boxes(problem), dual, 1.01 * highest)
    assert len(witness["reflections"]) == 2
    assert checked_height(Boxes(problem), dual, witness) <= 1.01 * highest * (1 + 1e-11)


def level_of(cover, box, goal):
    from varspace.bounds.boxes.kernels.tree import descend

    scratch = (layout.empty_model(cover.terms), layout.empty_path(cover.terms))
    kept = np.empty((100, len(box)))
    heights = layout.Heights(float(goal), float(goal), np.inf)
    is_open = descend(cover.terms, cover.shape, heights, box[None], 1.0, *scratch, kept)[1]
    return kept[0, layout.LEVEL] if is_open else goal


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("activation", ALL, ids=str)
def test_no_sampled_atom_exceeds_the_bound_of_its_box(activation, d):
    random = np.random.default_rng(d)
    for options, n in itertools.product(SETS[d % 2 :: 2], (1, 5)):
        problem = pose(random.uniform(-1, 1, (n, d)), np.ones(n), activation=activation, **options)
        cover = Cover(problem, random.normal(size=n) * 5)
        sigma = problem.sigma
        terms = cover.terms
        rows = cover.first_boxes()
        for _ in range(24):
            low, high = corners_of(rows)
            nearness = np.abs((low + high)[:, :-1] @ terms.features.T).min(axis=1)
            rows = rows[np.append(np.argsort(nearness)[:20], random.permutation(len(rows))[:20])]
            goal = random.choice([1e-9, 0.01, 0.3])
            rows[:, [layout.LEVEL, layout.AXIS]] = np.inf, layout.UNEXAMINED
            rows[:, layout.SIGNS] = random.integers(1, 3, len(rows))
            levels = np.array([level_of(cover, row, goal) for row in rows])
            # Corners and inner points; where a box reaches r = 0 or r = ∞, that limit too.
            low, high = corners_of(rows)
            shares = np.clip(random.uniform(-0.5, 1.5, (24, *low.shape)), 0, 1)
            points = low + shares * (np.minimum(high, 1e300) - low)
            with np.errstate(divide="ignore"):
                soft = shares[..., -1] / low[:, -1].clip(1e-300)
                scales = np.where(high[:, -1] == np.inf, soft, 1 / points[..., -1])
            values = (
                normalized(sigma, points[..., :-1] @ terms.features.T, scales[..., None])
                @ terms.dual
            )
            values *= (3 - 2 * rows[:, layout.SIGNS]) / cover.unit.gauge(
                points[..., :-1]
            ) ** sigma.power
            assert (values <= levels + 1e-13 * np.abs(terms.dual).sum()).all()
            every = np.arange(len(rows))
            axes = ((high > low) * random.random(low.shape)).argmax(axis=1)
            start = low[every, axes]
            end = high[every, axes]
            upper = rows.copy()
            high[every, axes] = np.where(end == np.inf, 4 * start, (start + end) / 2)
            corners_of(upper)[0][every, axes] = high[every, axes]
            rows = np.vstack([rows, upper])


def random_case(seed, activations):
    """Ties, collinear points, points at the origin, and scales from tiny to huge."""
    random = np.random.default_rng(seed)
    n = random.integers(1, 8)
    d = random.choice([1, 2, 3], p=[0.4, 0.45, 0.15])
    X = [
        random.uniform(-1, 1, (n, d)),
        random.integers(-1, 2, (n, d)) * 1.0,
        np.outer(random.uniform(-1, 1, n), random.normal(size=d)) + random.integers(2) * 0.3,
    ][random.integers(3)]
    X[0] *= random.random() < 0.7
    X *= random.choice([1, 1, 1, 1, 1e-6, 1e-2, 30, 1e6])
    dual = random.normal(size=n) if random.random() < 0.7 else random.choice([-1.0, 1.0], n)
    dual = (dual - dual.mean() * (n > 1) * (random.random() < 0.5)) * 10.0 ** random.integers(-3, 4)
    options = SETS[random.integers(len(SETS))]
    return pose(X, np.ones(n), activation=activations[seed % len(activations)], **options), dual


def searched_height(problem, dual, seed=0):
    """The highest of many sampled atoms, among them sharp ones at the data, and of ascents."""
    random = np.random.default_rng(seed)
    parameters = problem.parameters
    design = problem.design
    theta = random.uniform(*parameters.corners, (4000, problem.d + 1))
    at_data = -(theta[::2, :-1] * problem.inputs[random.integers(len(design), size=2000)]).sum(
        axis=1
    )
    theta[::2, -1] = at_data
    theta = parameters.to_boundary(theta)[0]
    scales = np.exp(random.normal(1, 3, len(theta))) / (parameters.reach(design).max() or 1.0)
    scales[:400] = 0.0
    scales[400:800] = np.inf
    sampled = np.abs(normalized(problem.sigma, theta @ design.T, scales[:, None]) @ dual).max()
    climbed = atoms_for(problem, seed, Clock()).highest(dual[None], 1e-10)
    return max(sampled, np.abs(dual @ climbed.values(problem.sigma, design)).max())


def seeds(quick):
    return [range(quick), pytest.param(range(quick, quick + 250), marks=pytest.mark.slow)]


@pytest.mark.parametrize("block", seeds(64), ids=str)
def test_the_tree_never_closes_below_an_atom(block):
    for seed in block:
        problem, dual = random_case(seed, ALL)
        found = searched_height(problem, dual, seed)
        margin = rounding_margin(problem, dual)
        for goal in (0.5 * found, found * (1 - 1e-7), found * (1 + 1e-5)):
            height = Boxes(problem).prove(dual, goal, Clock(), 0.2)
            assert height.bound + 2 * margin >= found, seed
            if height.violators is not None and len(height.violators):
                values = np.abs(dual @ height.violators.values(problem.sigma, problem.design))
                assert (goal - 2 * margin <= values).all(), seed
                assert values.max() <= height.bound + 2 * margin, seed


@pytest.mark.parametrize("block", seeds(40), ids=str)
def test_the_bound_through_relu_is_never_below_an_atom(block):
    for seed in block:
        problem, dual = random_case(seed, SCALED)
        dual -= dual.mean() * (seed % 4 > 0)  # it must hold for any dual
        if dual.any():
            found = searched_height(problem, dual, seed)
            prover = ThroughRelu(problem)
            of_relu = searched_height(prover.relu, dual, seed)
            bound = prover.prove(
                dual, prover.height_from(dual, of_relu * 1.001), Clock(), 15.0
            ).bound
            assert bound + 2 * rounding_margin(problem, dual) >= found, seed


@pytest.mark.parametrize("activation", ["gelu", "softplus", "selu", "tanh"])
@pytest.mark.parametrize("budget", [0.2, pytest.param(math.inf, marks=pytest.mark.slow)])
def test_a_narrow_planted_atom_is_not_missed(activation, budget):
    # A third difference across three close lines is seen only by sharp neurons that lie along them.
    along = np.array([0.6, 0.8])
    across = np.array([0.8, -0.6])
    X = np.array(
        [0.3 * across + 1e-3 * k * across + s * along for s in (-0.7, 0, 0.6) for k in range(4)]
    )
    problem = pose(np.vstack([X, [[0.5, 0.5], [-0.5, 0.1]]]), np.ones(14), activation=activation)
    dual = np.append(np.tile([1.0, -3, 3, -1], 3) * 1e3, [0.3, -0.3])
    t = problem.inputs @ across - (0.3 + 1e-3 * np.linspace(0, 3, 61))[:, None]
    planted = max(
        np.abs(problem.activation(t, scale) @ dual).max() for scale in np.geomspace(1e2, 1e6, 30)
    )
    assert planted > 1.5 * np.abs(dual[-2:]).sum()
    height = Boxes(problem).prove(dual, 0.95 * planted, Clock(), budget)
    assert height.bound >= planted
    if budget == math.inf:
        found = dual @ height.violators.values(problem.sigma, problem.design)
        assert np.abs(found).min() > 0.95 * planted
    assert ThroughRelu(problem).prove(dual, 0.95 * planted, Clock()).bound >= planted


@pytest.mark.parametrize("case", range(len(ALL)), ids=list(map(str, ALL)))
def test_a_witness_is_rederived_without_search(case):
    random = np.random.default_rng(case)
    d = 1 + (case % 3 > 0)
    X = random.uniform(-1, 1, (6, d))
    dual = random.normal(size=6)
    X[-1] = X[0]
    dual = dual - dual.mean()
    problem = pose(X, np.ones(6), activation=ALL[case], **SETS[case % len(SETS)])
    found = searched_height(problem, dual)
    witness = witness_for(prover := Boxes(problem), dual, 1.003 * found)
    assert found <= checked_height(prover, dual, witness) <= 1.003 * found * (1 + 1e-12)
    with pytest.raises(varspace.NumericalError, match="cannot prove"):
        Boxes(problem).witness(dual, 0.999 * found, Clock())


def test_an_altered_witness_fails():
    fit = varspace.solve(*wave(5), "gelu")
    problem = problem_of(fit)
    dual = certificate_of(fit).dual
    height = certificate_of(fit).height
    witness = witness_for(prover := Boxes(problem), dual, height)
    assert checked_height(prover, dual, witness) <= height * (1 + 1e-12)
    for name in ("axes", "gauges"):
        assert checked_height(prover, dual, witness | {name: witness[name][:-1]}) == math.inf


@pytest.fixture(scope="module")
def solved():
    fit = varspace.solve(*surface(12, 2), "gelu")
    assert fit.status == "optimal"
    return problem_of(fit), certificate_of(fit)


def test_an_unfinished_tree_gives_a_bound_that_can_be_proven_again(solved):
    problem, stored = solved
    bounds = [
        Boxes(problem).prove(stored.dual, stored.height, Clock(), cost).bound
        for cost in (0, 0.002, 0.006, 100)
    ]
    assert bounds[0] > bounds[1] > bounds[2] > bounds[3] == stored.height
    for bound in bounds:
        assert Boxes(problem).prove(stored.dual, bound, Clock()).bound == bound


@pytest.mark.parametrize("block", seeds(16), ids=str)
def test_a_tree_that_is_kept_never_closes_below_an_atom(block):
    for seed in block:
        problem, dual = random_case(seed, ALL)
        prover = Boxes(problem)
        random = np.random.default_rng(seed)
        prover.prove(
            dual, searched_height(problem, dual) * random.choice([0.999, 1.001]), Clock(), 0.2
        )
        for size in (1e-4, 1e-3, 1e-2, 0.3):
            moved = dual * (1 + size * random.normal(size=len(dual)))
            found = searched_height(problem, moved)
            bound = prover.prove(moved, found * (1 - 1e-6), Clock(), 1.0).bound
            assert bound + 2 * rounding_margin(problem, moved) >= found, seed


def test_a_kept_tree_holds_every_atom_above_its_safe_height(solved):
    problem, stored = solved
    cover = Cover(problem, stored.dual)
    safe = 0.9 * stored.height
    tree = box_tree.BoxTree(cover, stored.height, safety=0.1)
    tree.run(math.inf, Clock())
    low, high = corners_of(np.vstack(tree.unsafe))
    random = np.random.default_rng(0)
    xi = random.uniform(-1, 1, (20_000, 3))
    r = np.exp(random.normal(-2, 2, (20_000, 1)))
    xi /= np.abs(xi).max(axis=1, keepdims=True)
    values = normalized(problem.sigma, xi @ cover.terms.features.T, 1 / r) @ cover.terms.dual
    above = np.hstack([xi, r])[np.abs(values) > safe * cover.unit.gauge(xi)]
    assert len(above) > 100
    assert all(((low <= point) & (point <= high)).all(axis=1).any() for point in above)


def test_a_nearby_dual_costs_less_than_the_first(solved):
    problem, stored = solved
    prover = Boxes(problem)
    first = prover.prove(stored.dual, stored.height, Clock())
    goal = stored.height * (1 + 1e-4)
    again = prover.prove(stored.dual * (1 + 1e-7 * np.arange(12)), goal, Clock())
    assert again.bound == goal
    assert again.spent < 0.5 * first.spent


@pytest.mark.parametrize("budget", [100.0, math.inf])
def test_the_tree_closes_with_its_memory_full(solved, monkeypatch, budget):
    monkeypatch.setattr(box_tree, "_MOST_BYTES", 2e4)
    monkeypatch.setattr("varspace.bounds.tree.SLICE", 1e-3)
    problem, stored = solved
    assert Boxes(problem).prove(stored.dual, stored.height, Clock(), budget).bound == stored.height
    low = Boxes(problem).prove(stored.dual, 0.999 * stored.height, Clock(), budget)
    assert low.bound > stored.height * (1 - 1e-5)
    assert len(low.violators)


@pytest.mark.parametrize("goal", [-1.0, 0.0, math.nan])
def test_a_senseless_goal_proves_nothing_false(solved, goal):
    problem, stored = solved
    assert Boxes(problem).prove(stored.dual, goal, Clock()).bound > stored.height * (1 - 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "joint", "free": "affine"},
        {"weights": "l1", "bias": (0, 0.5), "rescale": True},
        {"loss": varspace.Squared(0.02)},
        {"loss": varspace.Within(0.05)},
        {"loss": varspace.Margin()},
    ],
    ids=str,
)
def test_the_floor_bounds_a_fit_that_the_tree_cannot_reach(options, monkeypatch):
    X, y = surface(12, 2)
    y = np.sign(y) if isinstance(options.get("loss"), varspace.Margin) else y
    least, cheap = (
        varspace.solve(X, y, "gelu", proof=proof, **options) for proof in ("auto", "none")
    )
    monkeypatch.setattr(boxes.Boxes, "applies", staticmethod(lambda problem: False))
    fit = varspace.solve(X, y, "gelu", **options)
    assert fit.stats["proof"] == "through_relu"
    assert cheap.lower_bound < fit.lower_bound < least.lower_bound
    assert varspace.verify(fit).ok
    prover = ThroughRelu(problem_of(fit))
    stored = certificate_of(fit)
    witness = prover.witness(stored.dual, stored.height, Clock())
    assert str(witness["method"]) != "through_relu"
    assert prover.height_from(stored.dual, float(witness["height"])) == pytest.approx(stored.height)
    lowered = replace(stored, height=0.99 * stored.height)
    assert prover.prove(lowered.dual, lowered.height, Clock()).bound > lowered.height


def test_full_effort_keeps_time_for_the_floor(monkeypatch):
    def endless(self, dual, goal, clock, budget):
        clock.check_before(math.inf)

    monkeypatch.setattr(Boxes, "prove", endless)
    with pytest.warns(varspace.StoppedWarning):
        fit = varspace.solve(*surface(10, 2), "silu", proof="full", time_limit=100)
    assert (fit.status, fit.stats["proof"]) == ("stopped", "through_relu")
    assert varspace.verify(fit).ok


def test_the_relu_problem_is_the_same_after_saving():
    x = np.linspace(-1, 1, 8) + 1e7
    posed = pose(x, np.sin(x), activation="softplus", bias="cover", free="constant")
    loaded = replace(posed, is_centred=False)  # a smooth network's file holds no shift
    assert np.array_equal(ThroughRelu(loaded).relu.inputs, ThroughRelu(posed).relu.inputs)
    assert np.abs(ThroughRelu(loaded).relu.inputs).max() <= 2
