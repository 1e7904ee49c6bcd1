"""The sparse route for d = 1, against closed forms, brute force and two other solvers."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import linprog

import varspace
from cases import wave
from varspace import Activation, Ball, InfeasibleError, InputError, solve, verify

X, Y = np.arange(-2.0, 4), np.array([0.0, 0, 1, 1, 0, 0])
SPLINE = {"bias": "cover", "free": "affine"}


def assert_proven(fit):
    assert fit.status == "optimal"
    assert fit.residual <= 1e-8 * np.abs(fit.y).max()
    assert fit.widths[0] <= min(len(fit.y), fit.unmerged_widths[0])
    assert verify(fit).ok


def random_case(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    n = pick(1, 2, 3, 5, 8, 15, 45, 90)
    x = pick(random.uniform(-1, 1, n), random.permutation(np.arange(n) - n // 2) / 4)
    x = x * pick(1, 1, 0.1, 3) + pick(0, 0, 0.5, -4)
    y = pick(random.normal(size=n), np.sin(3 * x), random.integers(-1, 2, n), abs(x - 0.25) + 2 * x)
    left = pick(0, 0, 0, -1, 0.01, 0.5, 2, 1)
    names = {0: "relu", -1: "abs"}
    return x, y, left, {
        "activation": names.get(left) or Activation("leaky_relu", alpha=left),
        "bias": pick((-1, 1), (-1, 1), (-0.3, 0.7), (0, 1), (-2, 0), (0, 0), (-5, 5)),
        "free": pick(None, "constant", "affine"),
        "weights": Ball("l2", pick(1, 0.7, 3)),
    }  # fmt: skip


def dense_programme(x, left, options):
    """Every corner of W×B, and every point of its edges where a neuron's knot is at some x."""
    radius, (low, high) = options["weights"].radius, options["bias"]
    theta = [(w, b) for w in (radius, -radius) for b in (low, high, *(-w * x)) if low <= b <= high]
    theta += [(-b / t, b) for b in (low, high) for t in x if t and abs(b / t) <= radius]
    design = np.column_stack([x, np.ones(len(x))])
    inner = design @ np.array(theta).T
    free = design[:, {None: 2, "constant": 1, "affine": 0}[options["free"]] :]
    return np.where(inner > 0, inner, left * inner), free


@pytest.mark.parametrize("seed", range(120))
def test_against_a_dense_programme(seed):
    x, y, left, options = random_case(seed)
    atoms, free = dense_programme(x, left, options)
    cost = np.repeat([1, 0], [2 * atoms.shape[1], 2 * free.shape[1]])
    reference = linprog(cost, A_eq=np.hstack([atoms, -atoms, free, -free]), b_eq=y)
    if reference.status == 2:
        with pytest.raises(InfeasibleError, match="holds no network"):
            solve(x, y, **options)
        return
    fit = solve(x, y, **options)
    assert_proven(fit)
    assert fit.norm == pytest.approx(reference.fun, rel=1e-7, abs=1e-9)
    assert np.abs(fit.dual @ atoms).max() <= 1 + 1e-7
    assert fit.dual @ y == pytest.approx(fit.norm, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_against_the_general_engine(seed):
    x, y = wave(14, seed)
    options = random_case(seed)[3] | {"bias": (-0.6, 1.5), "rescale": seed % 2 == 1}
    options["activation"] = ("relu", "abs", "leaky_relu")[seed % 3]
    fit, general = solve(3 * x, y, **options), solve(3 * x, y, **options, backend="piqp")
    assert len(fit.history) == 1 < len(general.history)
    assert fit.norm == pytest.approx(general.norm, rel=1e-6)
    assert fit.lower_bound <= general.norm * (1 + 1e-9)


def fewest_knots_by_rule(changes):
    return sum((len(list(run)) + 1) // 2 for s, run in itertools.groupby(np.sign(changes)) if s)


@pytest.mark.parametrize("seed", range(20))
def test_slope_changes_and_the_rule_for_knots(seed):
    random = np.random.default_rng(seed)
    x = np.cumsum(random.uniform(0.01, 0.1, 60)) - 1
    changes = random.choice([-1, 0, 1, 1, 1], 58) * random.uniform(0.1, 2, 58)
    y = 0.3 * x + 0.7 + np.maximum(x[:, None] - x[1:-1], 0) @ changes  # collinear up to rounding
    order = random.permutation(60)
    fit = solve(x[order], y[order], **SPLINE)
    assert_proven(fit)
    assert fit.norm == pytest.approx(np.abs(changes).sum(), rel=1e-10)
    assert fit.widths == (fewest_knots_by_rule(changes),)
    assert fit.unmerged_widths == (np.count_nonzero(changes),)


@pytest.mark.parametrize("seed", range(6))
def test_no_minimiser_has_fewer_knots(seed):
    """Brute force: give each knot a gap and a sign, and leave its place to a linear programme."""
    x, y = np.arange(6.0), np.random.default_rng(seed).integers(-2, 3, 6) + np.arange(6.0) ** 2
    fit = solve(x, y, **SPLINE)
    ramps = np.maximum(x[:, None] - x, 0)
    line = np.column_stack([x, np.ones(6), -x, -np.ones(6)])

    def least_with(count):
        least = np.inf
        for knots in itertools.combinations(itertools.product(range(5), (1, -1)), count):
            matrix = np.hstack([line, *(sign * ramps[:, gap : gap + 2] for gap, sign in knots)])
            result = linprog([0] * 4 + [1] * 2 * count, A_eq=matrix, b_eq=y)
            least = min(least, result.fun if result.success else np.inf)
        return least

    assert least_with(fit.widths[0] - 1) > fit.norm * (1 + 1e-6)


def test_small_changes_that_add_up_are_kept():
    x = np.linspace(0, 1, 2001)
    fit = solve(x, 1 + 1e-9 * x**2, **SPLINE)  # each second difference is an ulp or two
    assert fit.residual < 1e-14
    assert fit.norm == pytest.approx(2e-9, rel=0.05)


@pytest.mark.parametrize(
    ("x", "y", "norm", "width"),
    [
        (X, Y, 4, 3),
        (X, Y * 1e-8, 4e-8, 3),
        (X, Y * 1e21, 4e21, 3),
        (X * 1e-10, Y, 4e10, 3),
        (X * 1e-90, Y * 1e90, 4e180, 3),
        (X + 2000, Y, 4, 3),
        (X + 1e9, Y, 4, 3),
        (X, Y.astype(np.uint8), 4, 3),
        (np.append(X, X[2]), np.append(Y, Y[2]), 4, 3),
        ([0, 1, 1 + 1e-10, 2], [0, 0, 1, 0], 2 / (1 + 1e-10 - 1), 2),
        (X, 0 * Y, 0, 0),
        ([0.3], [2.0], 0, 0),
        ([0.3, 0.3], [2.0, 2.0], 0, 0),
        (X / 7, 0.1 * X + 0.7, 0, 0),
        (np.linspace(-1, 1, 5), 10 * np.linspace(-1, 1, 5) + np.abs(np.linspace(-1, 1, 5)), 2, 1),
    ],
)
def test_numerics(x, y, norm, width):
    fit = solve(x, y, **SPLINE)
    assert_proven(fit)
    assert fit.norm == pytest.approx(norm, rel=1e-9, abs=0)
    assert fit.lower_bound <= norm
    assert fit.widths == (width,)


def test_errors_name_their_rows():
    with pytest.raises(InfeasibleError, match="same x") as error:
        solve([0, 1, 2, 1], [0, 1, 0, 2])
    assert error.value.rows == (1, 3)
    with pytest.raises(InfeasibleError, match="row 1;"):
        solve([-1, 0, 1], [1, 1, 1], bias=(-1, 0))
    with pytest.raises(InfeasibleError, match="interval with 0 inside"):
        solve(*wave(20_000), bias=(0, 0))


def test_which_route_is_taken():
    assert len(solve(X, Y, backend="highs").history) == 1
    assert len(solve(X, Y, backend="piqp").history) > 1
    assert solve(X, Y, refine=False).status == "restricted"
    for options in ({"backend": "piqp"}, {"refine": False}):
        with pytest.raises(InputError, match="only the default solver"):
            solve(*wave(6000), **options)


def test_progress_and_stopping():
    rounds = []
    fit = solve(X, Y, progress=rounds.append)
    assert tuple(rounds) == fit.history == ((fit.norm, fit.lower_bound, fit.lower_bound),)

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(varspace.Interrupted) as stop:
        solve(X, Y, progress=interrupt)
    assert stop.value.fit.norm == fit.norm
    with pytest.raises(TimeoutError):
        solve(X, Y, time_limit=1e-9)


def large(kind, n):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, n)
    noise = 0.1 * random.normal(size=n) * (kind == "noisy")
    return wave(n) if kind == "wave" else (x, np.sin(3 * x) + noise)


@pytest.mark.parametrize("kind", ["wave", "smooth", "noisy"])
@pytest.mark.parametrize("n", [100_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "options",
    [{}, SPLINE, {"activation": "leaky_relu", "bias": (-0.3, 0.5), "free": "constant"}],
    ids=["default", "spline", "outside"],
)
def test_many_points(kind, n, options):
    x, y = large(kind, n)
    fit, order = solve(x, y, **options), np.argsort(x)
    assert_proven(fit)
    variation = np.abs(np.diff(np.diff(y[order]) / np.diff(x[order]))).sum()
    if kind == "smooth":  # the samples' rounding adds slope changes that the fit leaves out
        variation = 6 * (1 - np.cos(3))
        assert fit.norm >= variation * (1 - 1e-5)
    else:
        assert fit.norm >= variation * (1 - 1e-6)
    assert options != SPLINE or fit.norm <= variation * (1 + 1e-6)


def test_memory_is_linear_from_solve_to_verify(tmp_path):
    x, y = large("noisy", 10_000)
    tracemalloc.start()
    try:
        fit = solve(x, y)
        fit.save(tmp_path / "fit.json")
        assert "exact pricing over every knot" in varspace.load(tmp_path / "fit.json").summary()
        assert verify(tmp_path / "fit.json").ok
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2000 * len(x)
