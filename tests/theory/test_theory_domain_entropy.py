"""Entropy on a box: each step of docs/mathematics/entropy.md against networks or brute force."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import ndtr

import varspace
from varspace import ACTIVATIONS, Activation, Ball, InputError, Network, plots
from varspace.model.network.network import neurons_of
from varspace.model.network.normal_form import normal_form_fault
from varspace.model.weights import KINDS
from varspace.theory import domain_entropy, metric_entropy
from varspace.theory.complexity.generalisation import on_worst_point
from varspace.theory.domain import as_box
from varspace.theory.entropy import box_packings, lattice
from varspace.theory.entropy.box_covers import hat_sum

ORDERS = [1, 1.5, 2, 5, math.inf]
SATURATING = ("tanh", "sigmoid", "arctan", "softsign")


def posed(activation="relu", depth=2, box=(-1, 1), d=1, weights="l2", bias=None):
    domain = as_box(box, d)
    return on_worst_point(domain, activation, depth, weights, bias), domain


def midpoints(box, count):
    axes = (
        a + (b - a) * (np.arange(count) + 0.5) / count
        for a, b in zip(box.low, box.high, strict=True)
    )
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(box.low))


def norms(values, order):
    """In Lᵖ, along the last axis."""
    return np.linalg.norm(values, order, axis=-1) / values.shape[-1] ** (1 / order)


def network(problem, theta, scales, output, path):
    """Each first-layer neuron passes through one neuron of each (sign, scale) of `path`."""
    count = len(theta)
    built = Network(
        problem.activation,
        [theta[:, :-1], *(sign * np.eye(count) for sign, _ in path)],
        theta[:, -1],
        [np.full(count, scales), *(np.full(count, scale) for _, scale in path)],
        output,
    )
    assert normal_form_fault(neurons_of(built), problem.parameters) is None
    assert built.norm <= 1 + 1e-12
    return built


def sharpest_chain(problem):
    """By brute force: the first scale and the later path whose kink is the sharpest."""

    def jump(choice):
        values = problem.activation([-1.0, 1.0], choice[0])
        for sign, scale in choice[1]:
            values = problem.activation(sign * values, scale)
        return abs(values.sum())

    steps = list(itertools.product((1, -1), (0.0, math.inf)))
    paths = itertools.product(steps, repeat=problem.depth - 2)
    return max(itertools.product((0.0, math.inf), paths), key=jump)


def bump_networks(problem, box, order, inputs, cells):
    """The family of the manual, as a function from output weights to a network."""
    weights, start, end = box_packings.knot_ranges(problem, box)
    power, spans = problem.sigma.power ** (problem.depth - 1), np.maximum(end - start, 0)
    merits = np.abs(weights * spans) ** power * (spans / (box.high - box.low)[:, None]) ** (
        1 / order
    )
    rows, halves = [], []
    for j in np.argsort(-merits.max(axis=1))[:inputs]:
        best = merits[j].argmax()
        w, knots = (
            weights[j, best],
            start[j, best] + spans[j, best] * (np.arange(cells) + 0.5) / cells,
        )
        rows += [np.append(w * np.eye(problem.d)[j], -w * knot) for knot in knots]
        halves += [abs(w) * spans[j, best] / cells / 2] * cells
    if problem.activation.name in SATURATING:
        scales = box_packings.step_height(problem)[0] / np.array(halves)
        path = [(1, 0.0)] * (problem.depth - 2)
    else:
        scales, path = sharpest_chain(problem)
    return lambda output: network(problem, np.array(rows), scales, output, path)


def integer_ball(n, radius):
    points = np.array(list(itertools.product(range(-radius, radius + 1), repeat=n)))
    return points[np.abs(points).sum(axis=1) <= radius]


def greedy_packing(values, eps, order):
    count = 0
    while len(values):
        values, count = values[norms(values - values[0], order) > eps], count + 1
    return count


def test_lattice_counts_enclose_the_exact_ones():
    assert len(integer_ball(3, 4)) == 129
    for n, radius in itertools.product([1, 2, 3, 7, 40, 1000, 10**7, 2**40], [1, 4, 9, 300]):
        exact = sum(2**i * math.comb(n, i) * math.comb(radius, i) for i in range(radius + 1))
        assert (n, radius) != (3, 4) or exact == 129
        arguments = np.array(float(n)), np.array(float(radius))
        below, above = lattice.log_count_below(*arguments), lattice.log_count_above(*arguments)
        assert 0.99 * math.log(exact) <= below <= math.log(exact) <= above <= math.log(exact) + 4.5


CLASSES = [
    *({"activation": name, "depth": depth} for name in ACTIVATIONS for depth in (2, 3)),
    {"activation": Activation("leaky_relu", alpha=2), "depth": 4},
    {"activation": Activation("elu", alpha=3), "depth": 4},
    {"activation": Activation("relu_power", m=3), "box": (0, 1)},
    {"box": (2, 5)},
    {"activation": "tanh", "bias": (0, 0.5), "weights": Ball("l2", 3)},
    *({"box": ([-1, 0], [2, 0.5]), "d": 2, "weights": kind} for kind in KINDS),
    {"activation": "softsign", "d": 2},
]


@pytest.mark.parametrize("options", CLASSES, ids=str)
def test_bumps_are_networks_of_the_stated_height(options):
    (problem, box), cells, random = posed(**options), 4, np.random.default_rng(0)
    points, n = midpoints(box, 1600 if problem.d == 1 else 96), cells * problem.d
    alternating = (-1.0) ** np.arange(n)
    for order in ORDERS:
        build = bump_networks(problem, box, order, problem.d, cells)
        atoms = np.array([build(row)(points) for row in np.eye(n)])
        families = box_packings.bumps(problem, box, order)
        height = math.exp(families.log_heights[np.flatnonzero(families.n == n)[-1]])
        # The directions that L² sees least are the hardest case for every p.
        y = np.vstack(
            [np.linalg.eigh(atoms @ atoms.T)[1].T, alternating, random.normal(size=(9, n))]
        )
        ratios = norms(y @ atoms, order) / np.linalg.norm(y, order, axis=1)
        assert height <= ratios.min()
        if problem.d == 1 and problem.sigma.power == 1:
            assert ratios.min() < 5 * height  # so that a height a few times too large would fail


@pytest.mark.parametrize("order", [1, 2, math.inf])
@pytest.mark.parametrize(
    ("options", "eps"),
    [({}, 0.02), ({"activation": "gelu", "depth": 3}, 0.02), ({"activation": "tanh"}, 0.05),
     ({"activation": "relu_power"}, 0.004), ({"activation": "abs", "d": 2}, 0.08)],
    ids=str,
)  # fmt: skip
def test_the_bound_by_bumps_is_reached_by_a_packing_of_networks(options, eps, order):
    (problem, box), largest = posed(**options), 0
    points = midpoints(box, 200 if problem.d == 1 else 20)
    claimed = domain_entropy(eps, ord=order, **options).lower_bounds["bumps"]
    for cells, steps in ((1, 12), (2, 4 // problem.d)):
        build = bump_networks(problem, box, order, problem.d, cells)
        values = [build(y / steps)(points) for y in integer_ball(cells * problem.d, steps)]
        largest = max(largest, greedy_packing(np.array(values), eps, order))
    assert 1 < claimed <= math.log(largest)


@pytest.mark.parametrize("order", ORDERS)
def test_the_code_bound_is_reached_in_its_own_norm(order):
    """With a_i the unit vectors, nothing is lost before Gilbert and Varshamov's argument."""
    n, eps = 3, 0.21
    claimed = box_packings._by_codes(
        box_packings.Families(np.array([3.0]), np.zeros(1), order), eps
    )
    counts = [
        greedy_packing(integer_ball(n, steps) / steps, eps / n ** (1 / order), order)
        for steps in range(1, 10)
    ]
    assert 0.7 * math.log(max(counts)) < claimed <= math.log(max(counts))


@pytest.mark.parametrize(
    "options",
    [{}, {"activation": "selu", "depth": 3}, {"weights": "joint"}, {"bias": (0, 1)},
     {"activation": "bent_identity", "bias": (-0.5, 0), "box": (2, [3, 5])},
     {"weights": "l1", "bias": (-3, 0.4)}, {"box": ([0, -1], [1, 3]), "weights": "linf"}],
    ids=str,
)  # fmt: skip
def test_waves_are_networks_of_the_stated_height(options):
    (problem, box), knots = posed(d=2, **options), (np.arange(120) + 0.5) / 60 - 1
    reach, points = box_packings.wave_reach(problem, box), midpoints(box, 24)
    (scale, path), atoms = sharpest_chain(problem), []
    for k in ([1, 0], [0, 1], [1, 1], [1, -1], [2, 0], [0, 2]):
        frequency = np.abs(k).sum()
        w = reach * np.array(k) / frequency / box.half_sides
        theta = np.array([[*w, -w @ (box.low + box.high) / 2 - reach * z] for z in knots])
        theta[problem.parameters.gauge(-theta) < problem.parameters.gauge(theta)] *= -1
        output = np.cos(np.pi * frequency * knots) * frequency**2
        # The midpoint rule gives the weights a little more than the integral's mass of 1. The
        # room for that is taken back, since the bound can be an equality.
        built = network(problem, theta, scale, output * np.pi / 2 / 120 / 4 / 1.0005, path)
        atoms.append(1.0005 * built(points))
    y = np.random.default_rng(0).normal(size=(20, 6))
    for order in ORDERS:
        families = box_packings.waves(problem, box, order)
        assert families.n[1] == 6
        claimed = math.exp(families.log_heights[1]) * np.linalg.norm(y, families.order, axis=1)
        assert (claimed <= norms(y @ np.array(atoms), order)).all()
    # The cosine's own coefficient is exactly what the derivation says.
    wave = np.cos(np.pi * ((points - (box.low + box.high) / 2) / box.half_sides) @ [0, 2])
    coefficient = math.exp(box_packings.waves(problem, box, 2).log_heights[1]) * math.sqrt(2)
    assert abs(2 * np.mean(atoms[-1] * wave)) == pytest.approx(coefficient, rel=0.02)


@pytest.mark.parametrize("options", CLASSES, ids=str)
def test_the_largest_atom_is_attained(options):
    problem, box = posed(**options)
    corners = np.array(list(itertools.product(*zip(box.low, box.high, strict=True), [1.0])))
    shares, centre = np.linspace(0, 1, 5)[:, None, None], corners.mean(axis=0)
    diagonals = np.vstack(centre + shares * (corners - centre))
    theta = np.unique(problem.parameters.maximiser(np.vstack([diagonals, -diagonals])), axis=0)
    points = np.vstack([midpoints(box, 400 if problem.d == 1 else 40), corners[:, :-1]])
    steps = list(itertools.product((1, -1), (0.0, math.inf)))
    values = np.array([
        network(problem, row[None], scale, [1.0], path)(points)
        for row in theta
        for scale in (0.0, math.inf)
        for path in itertools.product(steps, repeat=problem.depth - 2)
    ])  # fmt: skip
    assert box_packings.largest_atom(problem, box, math.inf) == pytest.approx(np.abs(values).max())
    for order in (1, 2, 5):
        found = norms(values[:, : -len(corners)], order).max()
        assert box_packings.largest_atom(problem, box, order) <= found * (1 + 1e-12)


def test_closed_forms():
    # ReLU reaches ±2, so 4 is the diameter in the largest difference.
    assert domain_entropy(4, ord=math.inf).upper == 0
    assert domain_entropy(3.999, ord=math.inf).lower == math.log(2)
    assert domain_entropy(0.5, ord=math.inf).lower == math.log(8)
    # The best line misses ReLU by 1/8 in the mean.
    assert box_packings.bump_height(posed()[0]) == pytest.approx(1 / 8)
    assert box_packings.bump_height(posed("abs", 5)[0]) == pytest.approx(1 / 4)
    t = np.linspace(-1, 1, 200_001)
    signs = np.sign(8 * t**3 - 4 * t)
    expected = abs(np.mean(np.maximum(t, 0) ** 2 * signs))
    assert box_packings.bump_height(posed("relu_power")[0]) == pytest.approx(expected, rel=1e-3)

    width = 2 + 2 * math.sqrt(2 * math.log(2))
    sudakov = -math.log(ndtr(-math.sqrt(2) * width / 0.5))
    assert domain_entropy(0.5).upper_bounds["Sudakov"] == pytest.approx(sudakov)
    assert domain_entropy(math.sqrt(2), ord=4).upper_bounds["Sudakov"] == pytest.approx(sudakov)
    # 40 cells with 3 choices each, after 80 for the first, is one of the covers tried.
    by_halves = math.log(80) + 39 * math.log(3)
    assert 0.99 * by_halves < domain_entropy(0.1).upper_bounds["Lipschitz"] <= by_halves + 1e-6


@pytest.mark.parametrize("order", [1, 2, math.inf])
def test_a_linear_class_has_a_known_entropy(order):
    """With B = {0} it is the segment of w·x, whose packing number is ⌈2·‖x‖/ε⌉."""
    length = 1.0 if order == math.inf else (order + 1) ** (-1 / order)
    for eps in (1.1, 0.13, 1e-4):
        result = domain_entropy(eps, Activation("leaky_relu", alpha=1), 3, ord=order, bias=(0, 0))
        exact = math.log(math.ceil(2 * length / eps))
        assert exact - math.log(2.1) <= result.lower <= exact <= result.upper
        assert order < math.inf or result.lower == exact


@pytest.mark.parametrize(
    ("options", "lower", "upper"),
    [({}, 1 / 2, 1 / 2), ({"activation": "tanh", "depth": 4, "ord": math.inf}, 1 / 2, 1 / 2),
     ({"activation": "relu_power", "ord": 1}, 1 / 3, 1 / 2), ({"d": 4}, 1, 2),
     ({"d": 2, "ord": math.inf}, 2 / 3, 2), ({"d": 4, "bias": (0, 1)}, 1, 2)],
    ids=str,
)  # fmt: skip
def test_the_rates_in_eps(options, lower, upper):
    coarse, fine = (domain_entropy(eps, **options) for eps in (1e-8, 1e-12))
    assert math.log10(fine.lower / coarse.lower) / 4 == pytest.approx(lower, rel=0.04)
    assert math.log10(fine.upper / coarse.upper) / 4 == pytest.approx(upper, rel=0.02)


def test_the_bound_by_shattering_wins_with_many_inputs():
    result = domain_entropy(0.1, d=10, ord=math.inf)
    assert (
        result.upper == result.upper_bounds["shattering"] < 1e-9 * result.upper_bounds["Lipschitz"]
    )

    def by_hand(step):
        width = (1 + math.sqrt(10)) * (1 + math.sqrt(2 * math.log(2)))
        pairs = math.ceil(2 * math.sqrt(10) / step) ** 10 * (2 * (1 + math.sqrt(10)) / step + 1)
        size = (width / (0.05 - step)) ** 2
        mistakes = size * math.log2(math.e * pairs / size)
        return mistakes * math.log(math.e * pairs / mistakes)

    assert result.upper == pytest.approx(min(by_hand(0.1 / 2**k) for k in range(2, 10)))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_hats_of_random_networks_obey_the_bound_on_slopes(activation):
    (problem, box), random = posed(activation, 3, (-0.5, 1)), np.random.default_rng(1)
    total, largest = hat_sum(problem, box), 0.0
    for _ in range(30):
        row = random.normal(size=(1, 2))
        values = Network(
            activation, [random.choice([-1.0, 1.0], (2, 1)), row / np.abs(row).sum()],
            random.uniform(-1, 1, 2), [10 ** random.uniform(-1, 3, k) for k in (2, 1)], [1.0],
        )(np.linspace(-0.5, 1, 257))  # fmt: skip
        for level in range(8):
            at = values[:: 128 >> level]
            largest = max(largest, 2**level * np.abs(at[1::2] - (at[:-1:2] + at[2::2]) / 2).sum())
    assert total / 20 < largest <= total


@pytest.mark.parametrize("eps", [0.3, 1e-3, 1e-7])
def test_the_bound_by_slopes_by_hand(eps):
    def by_hand(peak, q=2**-0.5):
        unit = eps / math.fsum(q ** abs(level - peak) for level in range(-1, 200))
        total = 2 * math.log(math.ceil(4 / (unit * q ** (peak + 1))))
        for level in range(90):
            n, ratio = 2**level, 2**-level / (unit * q ** abs(level - peak))
            if radius := math.floor(min(2 * ratio, ratio + n / 2)):
                total += radius * math.asinh(n / radius) + n * math.asinh(radius / n)
        return total

    best = min(map(by_hand, range(-1, 20)))
    assert domain_entropy(eps).upper_bounds["slopes"] == pytest.approx(best)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_searched_packing_stays_below_every_upper_bound(activation):
    points = (np.arange(64) + 0.5) / 32 - 1
    found = metric_entropy(points, 0.3, activation, candidates=400)
    assert 2 < found.lower < domain_entropy(0.29, activation).upper


def random_class(random):
    d, kind = int(random.choice([1, 1, 2, 5, 60])), str(random.choice(KINDS))
    low = random.normal(size=d) * random.choice([0.1, 1])
    bias = [None, (0, 0), (0, 2), (-0.3, 0.1), (0.2, 1.5), (-2, -1)][random.integers(6)]
    return {
        "activation": str(random.choice(ACTIVATIONS)), "depth": int(random.integers(2, 6)),
        "box": (low, low + random.uniform(0.1, 2, d)), "bias": None if kind == "joint" else bias,
        "weights": Ball(kind, float(random.choice([0.2, 1, 3]))),
    }  # fmt: skip


def is_posed(options):
    try:
        varspace.theory.worst_case_rademacher(1, **options)
    except InputError:
        return False
    return True


def test_bounds_are_ordered_and_monotone():
    random = np.random.default_rng(0)
    classes = [options for _ in range(36) if is_posed(options := random_class(random))]
    assert len(classes) > 20
    for options in classes:
        distances, orders = (
            np.sort(10 ** random.uniform(-6, 1, 3)),
            np.sort(random.permutation(ORDERS)[:2]),
        )
        results = [[domain_entropy(eps, ord=p, **options) for eps in distances] for p in orders]
        lower, upper = (
            np.array([[getattr(r, end) for r in row] for row in results])
            for end in ("lower", "upper")
        )
        assert (lower >= 0).all()
        assert (lower <= upper).all(), options
        for bound in (lower, upper):
            assert (bound[:, :-1] >= bound[:, 1:]).all(), options
            assert (bound[0] <= bound[1] * (1 + 1e-9)).all(), options


def test_a_packing_in_l2_serves_higher_orders():
    in_l2, *higher = (domain_entropy(1e-3, "tanh", d=60, ord=p).lower for p in (2, 5, math.inf))
    assert min(higher) >= in_l2 > 100


def test_scaling_the_class_scales_the_distance():
    small = domain_entropy(0.001, "gelu", 3, d=2)
    for large in (
        domain_entropy(0.004, "gelu", 3, d=2, weights=Ball("l2", 4), bias=(-4, 4)),
        domain_entropy(0.001, "gelu", 3, (-8, 8), 2, weights=Ball("l2", 1 / 8)),
    ):
        assert (large.lower, large.upper) == pytest.approx((small.lower, small.upper))


@pytest.mark.parametrize("eps", [1e-100, 1e300])
@pytest.mark.parametrize(
    "options",
    [{"box": (-1e99, 1e99)}, {"box": (0, 1e-99), "bias": (0, 0), "weights": Ball("l1", 1e-99)},
     {"activation": Activation("relu_power", m=10), "depth": 3, "ord": 1e300},
     {"activation": "sigmoid", "depth": 12, "d": 2, "ord": 1}],
    ids=str,
)  # fmt: skip
def test_extreme_scales(eps, options):
    result = domain_entropy(eps, **options)
    assert 0 <= result.lower <= result.upper
    assert "proven bound" in repr(result)


@pytest.mark.parametrize("half_side", [1e-10, 3e-10, 7e-10, 9e-10])
def test_a_high_power_does_not_magnify_rounding_into_a_false_bound(half_side):
    """The largest function is (1 + x)^D, so the diameter is known."""
    diameter = 2 * math.exp(1e11 * math.log1p(half_side))
    options = Activation("relu_power", m=10), 12, (-half_side, half_side), 1, math.inf
    assert domain_entropy(diameter * (1 - 1e-9), *options).upper >= math.log(2)
    assert domain_entropy(diameter * (1 + 1e-9), *options).lower == 0
    assert domain_entropy(diameter * 0.99, *options).lower == math.log(2)
    assert domain_entropy(diameter * 1.01, *options).upper == 0


def test_the_size_of_a_power_is_judged_at_the_corner_and_not_at_zero():
    result = domain_entropy(0.3, "relu_power", 12, (-0.5, 0.5), ord=math.inf, bias=(-0.5, 0.5))
    assert result.lower == math.log(7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 0}, "eps must be a finite number of at least 1e-100"),
        ({"ord": 0.5}, "ord, unless it is inf, must be"),
        ({"ord": math.nan}, "ord"),
        ({"depth": 1}, "depth"),
        ({"box": ([0, 1], [1, 1])}, "no width along input 2 of 2"),
        ({"box": ([0, 0], 1), "d": 3}, "do not fit 3 inputs"),
        ({"box": (0, 1e200)}, "box reaches past the limit"),
        ({"box": None}, "box must be a pair"),
        ({"bias": "cover"}, "pass an interval"),
        ({"activation": Activation("leaky_relu", alpha=1e60), "depth": 12}, "may reach past"),
        ({"activation": Activation("sine", np.sin, lipschitz=1)}, "choose a built-in"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        domain_entropy(**{"eps": 0.1} | options)


def test_the_plot_draws_both_bounds():
    results = [domain_entropy(eps, depth=depth) for depth in (2, 3) for eps in (9, 0.1, 0.01)]
    ax = plots.entropy(results)
    upper, lower = ([x for x in ax.lines if x.get_gid() == gid] for gid in ("upper", "lower"))
    np.testing.assert_array_equal(
        upper[1].get_ydata(), [results[5].upper, results[4].upper, np.nan]
    )
    np.testing.assert_array_equal(
        lower[0].get_ydata(), [results[2].lower, results[1].lower, np.nan]
    )
    words = [text.get_text() for text in ax.get_legend().get_texts()]
    assert words == ["L = 2", "L = 3", "upper bound", "lower bound"]
    boxes = [domain_entropy(0.1, depth=depth, box=(0, end)) for depth in (2, 3) for end in (1, 2)]
    ax = plots.entropy(boxes, against="depth")
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["[0, 1]", "[0, 2]"]
    for wrong, message in (([1.0], "domain_entropy"), (results[:1], "nothing to draw")):
        with pytest.raises(InputError, match=message):
            plots.entropy(wrong)
