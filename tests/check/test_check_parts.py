"""What the checker's arguments rest on, against exact arithmetic and mpmath."""

import itertools
import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from flint import arb, ctx, fmpq, fmpq_mat

import varspace
from varspace.check.arguments.boxes import terms
from varspace.check.arguments.boxes.table import table_of
from varspace.check.arguments.rules.vertices import vertices
from varspace.check.arguments.trees import leaves_of
from varspace.check.core.activations import activation
from varspace.check.core.errors import BadWitness
from varspace.check.core.exact import above, balls, below, rationals
from varspace.check.core.intervals import Interval, Range
from varspace.check.core.precision import BITS, checking
from varspace.check.core.repair import Spare, _cost_by_spare_columns
from varspace.check.core.witness import Witness

exact = np.frompyfunc(Fraction, 1, 1)
mp = mpmath.mp.clone()
mp.dps = 60
SELU = mp.mpf(1.0507009873554805), mp.mpf(1.0507009873554805 * 1.6732632423543772)
SMOOTH = {
    "gelu": lambda z: z * mp.ncdf(z),
    "silu": lambda z: z / (1 + mp.exp(-z)),
    "mish": lambda z: z * mp.tanh(mp.log(1 + mp.exp(z))),
    "elu": lambda z: z if z > 0 else 2.5 * mp.expm1(z),
    "selu": lambda z: SELU[0] * z if z > 0 else SELU[1] * mp.expm1(z),
    "softplus": lambda z: mp.log(1 + mp.exp(z)) - mp.log(2),
    "bent_identity": lambda z: (mp.sqrt(z * z + 1) - 1) / 2 + z,
    "tanh": mp.tanh,
    "sigmoid": lambda z: 1 / (1 + mp.exp(-z)) - mp.mpf(0.5),
    "arctan": mp.atan,
    "softsign": lambda z: z / (1 + abs(z)),
}
# Each table takes a few tenths of a second.
NAMES = [n if n in ("gelu", "elu") else pytest.param(n, marks=pytest.mark.slow) for n in SMOOTH]


def sigma_of(name):
    return activation(name, {"alpha": 2.5})


def holds(interval, values):
    ends = zip(interval.low.flat, np.ravel(values), interval.high.flat, strict=True)
    return all(float(low) <= value <= float(high) for low, value, high in ends)


@pytest.mark.parametrize("size", [1.0, 1e-160, 1e-310, 1e153])
def test_intervals_hold_the_exact_results(size):
    random = np.random.default_rng(0)

    def drawn():
        middle = size * random.normal(size=(6, 6)) * 10.0 ** random.integers(-8, 2, (6, 6))
        radius = np.abs(middle) * random.choice([0, 0, 1e-17, 0.3, 2], (6, 6))
        return Interval(middle, radius), exact(middle) + exact(
            radius * random.choice([-1, 1], (6, 6))
        )

    with np.errstate(all="ignore"):
        for _ in range(10):
            (a, x), (b, y) = drawn(), drawn()
            for operation in (operator.add, operator.sub, operator.mul, operator.matmul):
                assert holds(operation(a, b), operation(x, y))
                assert holds(operation(b.middle, a), operation(exact(b.middle), x))
            assert holds(a / 3.0, x / 3)
            assert holds(a**3, x**3)
            assert holds(a.relu() + abs(b), np.maximum(x, 0) + abs(y))
            assert holds(a.sum(), x.sum(axis=1))
            assert (exact(a.norm(1)) >= abs(x).sum(axis=1)).all()
            assert (exact(a.norm(2)) ** 2 >= (x * x).sum(axis=1)).all()
            assert (exact(a.norm(np.inf)) >= abs(x).max(axis=1)).all()


def test_what_is_undefined_proves_nothing():
    with np.errstate(all="ignore"):
        for value in (Interval(1e300) * 1e300 * 0, Interval(0) / 0.0, Interval(np.inf) - np.inf):
            assert (value.low, value.high, value[None].norm(2)) == (-np.inf, np.inf, np.inf)
    assert (below(arb("nan")), above(arb("nan"))) == (-np.inf, np.inf)


@pytest.mark.parametrize("power", [0, 308, 400, -320, -400])
def test_rationals_are_rounded_outwards(power):
    with ctx.workprec(BITS):
        for top in (-7, 1, 3, 1000):
            value = fmpq(top, 3) * fmpq(10) ** power
            assert below(value) <= Fraction(int(value.p), int(value.q)) <= above(value)
        assert below(fmpq(3, 4)) == above(fmpq(3, 4)) == 0.75


def test_every_activation_is_known():
    assert {*SMOOTH, "relu", "leaky_relu", "abs", "relu_power"} == set(varspace.ACTIVATIONS)


@pytest.mark.parametrize("name", varspace.ACTIVATIONS)
def test_the_activations_are_those_of_the_solver(name):
    ours = varspace.Activation(name)
    theirs = activation(name, ours.parameters)
    with ctx.workprec(BITS):
        for t, scale in itertools.product((-1.3, 0.0, 0.4), (0.0, 1e-9, 2.0, 1e9, np.inf)):
            assert float(theirs(arb(t), scale)) == pytest.approx(ours(t, scale), 1e-13, 1e-300)


@pytest.mark.parametrize("name", SMOOTH)
def test_the_stated_constants_are_true(name):
    sigma, function = sigma_of(name), SMOOTH[name]
    right = np.concatenate([[1e-12], np.linspace(0.01, 6, 300), np.geomspace(6.02, 1e9, 120)])
    z = list(map(mp.mpf, np.append(-right[::-1], right)))
    values = np.array([function(at) for at in z])
    slopes = np.concatenate([[sigma.left], np.diff(values) / np.diff(z), [sigma.right]])
    variation = abs(slopes[0]) + abs(np.diff(slopes)).sum()
    assert 0.99 * sigma.lipschitz < abs(slopes).max() <= mp.mpf(sigma.lipschitz) + 1e-30
    assert 0.99 * sigma.variation < variation <= mp.mpf(sigma.variation) + 1e-30
    gaps = values - np.where(np.array(z) > 0, sigma.right, sigma.left) * np.array(z)
    for tail, limit in zip((gaps[120::-1], gaps[-121:]), sigma.gap_limits, strict=True):
        steps = np.diff(tail)
        assert (steps >= -1e-45).all() or (steps <= 1e-45).all()
        assert float(tail[-1]) == pytest.approx(float(limit), abs=1e-8)


@pytest.mark.parametrize("name", NAMES)
def test_the_table_holds_sigma(name):
    table, function, random = table_of(sigma_of(name)), SMOOTH[name], np.random.default_rng(0)
    cells, ends = len(table.bends), np.clip(table.ends, -1e12, 1e12)
    for cell in [0, cells // 2 - 1, cells // 2, cells - 1, *random.integers(cells, size=40)]:
        z = random.uniform(ends[cell], ends[cell + 1]) if cell != cells // 2 else 1e-9
        at = mp.mpf(z)
        jet = [mp.diff(function, at, k) for k in range(4)]
        if 0 < cell < cells - 1:
            for found, true in zip(table.jet(np.array(z)), jet, strict=False):
                assert holds(found + Interval(0, 1e-50), [true])
                assert found.radius < 1e-12 * max(abs(z), 1)
        for first, last in [
            (cell, cell),
            (random.integers(cell + 1), random.integers(cell, cells)),
        ]:
            least, most, third = table.bends[first, last]
            assert least - 1e-50 <= jet[2] <= most + 1e-50
            assert abs(jet[3]) <= third + 1e-50
            for left, right, low, high in table.strips[:, first, last]:
                assert low <= jet[0] - (right if z > 0 else left) * at <= high
        slope, floor = table.floor(np.array(random.uniform()))
        assert jet[0] - (slope * z).low.item() >= floor.low.item()


@pytest.mark.parametrize("name", NAMES)
def test_tangents_are_known_to_rounding(name):
    """Or a dual with much cancellation would lose what the prover has shown."""
    z = np.outer([-1, 1], np.geomspace(1e-9, 11.9, 2000)).ravel()
    table = table_of(sigma_of(name))
    value, rate, _ = table.jet(z := z[abs(z) < table.ends[-2]])
    assert (value.radius / abs(z) + rate.radius < 1e-14).all()


@pytest.mark.parametrize("seed", range(6))
def test_the_vertices_are_all_meetings_of_planes(seed):
    """Small integers make many planes meet in one point, or in one line."""
    random, size = np.random.default_rng(seed), 3 + seed % 2
    low, high = -np.ones(size), np.ones(size)
    low[-1], high[-1] = [(-1, 1), (0, 1), (0, 0)][seed % 3]
    facets = np.column_stack([random.integers(-1, 2, (3, size)), -np.ones(3)])
    kinks = np.column_stack([random.integers(-2, 3, (4, size - 1)), np.ones(4), np.zeros(4)])
    sides = np.column_stack([np.vstack([-np.eye(size), np.eye(size)]), np.append(low, -high)])
    walls, expected = rationals(np.vstack([sides, facets])), set()
    for planes in itertools.combinations(np.vstack([walls, rationals(kinks)]), size):
        left, right = fmpq_mat([list(p[:-1]) for p in planes]), fmpq_mat([[-p[-1]] for p in planes])
        if left.det() and (walls @ [*(point := left.solve(right).entries()), 1] <= 0).all():
            expected.add(tuple(point))
    found = vertices(Range(low, high), rationals(facets), rationals(kinks), Witness({}))
    assert sorted(map(tuple, found)) == sorted(expected)


def test_a_matrix_product_that_overflows_proves_nothing():
    with np.errstate(all="ignore"):
        product = Interval(np.full((2, 2), 1e10)) @ np.array([[-1e300] * 2, [2e300] * 2])
        assert (product.high == np.inf).all()
        assert (product.low == -np.inf).all()


def test_a_cut_is_never_minus_zero():
    arrays = {"axes": np.array([0, -1, -1, -1]), "cuts": np.array([-0.0])}
    low, high, _ = leaves_of(Range(-np.ones((1, 1)), np.ones((1, 1))), Witness(arrays))
    assert (low[-1, 0], high[-2, 0]) == (0, 0)
    assert not np.signbit([low[-1, 0], high[-2, 0]]).any()


def test_a_tree_that_is_too_deep_is_refused_as_such():
    cuts = 5000
    axes = np.array([0, -1] * cuts + [-1, -1])
    witness = Witness({"axes": axes, "cuts": np.zeros(cuts)})
    with pytest.raises(BadWitness, match="more than 4,096 levels"):
        leaves_of(Range(-np.ones((1, 1)), np.ones((1, 1))), witness)


def test_free_columns_that_miss_the_values_repair_nothing():
    """They cost 0, so only the failure of the linear system shows that there is no repair."""
    spare = Spare(columns=balls(np.ones((2, 2))), costs=balls(np.zeros(2)))
    with checking():
        assert above(_cost_by_spare_columns(spare, balls(np.array([1.0, 2.0])))) == np.inf
        assert above(_cost_by_spare_columns(spare, balls(np.array([2.0, 2.0])))) == 0


def test_a_shared_table_cannot_be_changed():
    table = table_of(sigma_of("gelu"))
    series = table.pieces.series
    arrays = [table.ends, table.bends, table.strips, table.floor_slopes, table.floors]
    arrays += [table.pieces.edges, table.pieces.centres, series.middle, series.radius]
    for array in arrays:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    with pytest.raises(AttributeError):
        table.floors = np.zeros(129)


@pytest.mark.parametrize("farthest", [1e-300, 1e-9, 1.0])
def test_a_parabola_from_zero_allows_for_the_whole_jump_of_the_bend(farthest):
    """ReLU² has the bend 0 at 0 from the left, and the bend 2 however little to the right."""
    square = activation("relu_power", {"m": 2})
    z = Range(np.array([-farthest]), np.array([farthest]))
    centre = np.zeros(1)
    with checking():
        jet = terms._jet_of_power(2, centre)
        curvature = terms._curvature_of_power(2, z)
        mean = terms._mean_of_second_derivative(square, z, centre, jet, curvature)
    assert mean.low <= 0
    assert mean.high >= 2
