"""Seeded random problems through the solver, the quick check and the rigorous one.

`PYTHONPATH=tests python tests/check/test_check_random.py FIRST STOP` runs those seeds, and
prints each disagreement.
"""

import math
import sys
import warnings
from collections import Counter

import numpy as np
import pytest

import varspace
from graphed import with_graphs
from varspace import Activation, Ball
from varspace.bounds.boxes.prover import Boxes
from varspace.results.outcome import certificate_of

ACTIVATIONS = [
    *varspace.ACTIVATIONS, "relu", "relu", "relu", "relu", "abs",
    Activation("leaky_relu", alpha=0.4), Activation("leaky_relu", alpha=2.5),
    Activation("relu_power", m=3), Activation("elu", alpha=0.3),
]  # fmt: skip
BIASES = [None, None, None, "cover", "cover", (0, 1), (-1, 0), (0, 0), (-0.3, 2)]
PENALISED = ["Squared", "Absolute", "Hinge", "Logistic"]
WITHOUT_ZERO = [(0.2, 1.5), (-0.6, -0.1), (0.4, 0.4), (1e-6, 2), (-2, -0.3), (0.1, 300)]
FIRST_SPHERE = 10_000  # from this seed on, W is the sphere or B lacks 0
WITHOUT_BOXES = 8  # one seed in so many, or problems this small would never go through ReLU
SECONDS = 3  # for a solve, which mostly takes a tenth of one; a stopped fit must pass too


def random_problem(seed, shape=None):
    """`shape` is (N, d, depth), if that is not to be drawn too."""
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    n, d, depth = int(random.integers(2, 8)), pick(1, 1, 1, 1, 2, 2, 3), pick(*[2] * 7, 3, 3, 4)
    n, d, depth = shape or (n, d, depth)
    X, y = random.uniform(-1, 1, (n, d)), random.normal(size=n)
    layout = pick("uniform", "uniform", "uniform", "grid", "close", "tied", "far")
    if layout == "grid":
        X, y = np.round(2 * X) / 2, np.round(2 * y) / 2
    elif layout == "close":
        X[0] = X[1] + 10.0 ** -random.integers(2, 7) * random.normal(size=d)
    elif layout == "tied":
        X[0], y[0] = X[1], pick(y[0], y[1])
    elif layout == "far":
        X += pick(1.5, -3, 200)
    x_unit, y_unit = pick(*[1.0] * 6, 1e-3, 30.0), pick(*[1.0] * 4, 1e-30, 1e-5, 1e4, 1e40)
    X, y, weights = X * x_unit, y * y_unit, pick("l2", "l2", "l1", "linf", "joint")
    options = {
        "activation": pick(*ACTIVATIONS),
        "depth": depth,
        "weights": Ball(weights, pick(1.0, 1.0, 1.0, 0.3, 1 / x_unit)),
        "bias": None if weights == "joint" else pick(*BIASES),
        "free": pick(None, None, None, "constant", "affine"),
        "rescale": pick(False, False, False, False, True),
        "proof": pick(*["auto"] * 9, "none"),
    }
    kind = pick(None, None, None, "Within", "Within", "Margin", *PENALISED)
    if kind in ("Margin", "Hinge", "Logistic"):
        y, y_unit = np.where(y > 0, 1.0, -1.0), 1.0
    if kind == "Within":
        options["loss"] = varspace.Within(pick(0.01, 0.25, 0.6) * y_unit, pick(2, math.inf, 1))
    elif kind == "Margin":
        options["loss"] = varspace.Margin()
    elif kind:
        unit = y_unit if kind == "Squared" else 1.0
        options["loss"] = getattr(varspace, kind)(pick(1e-3, 0.03, 0.5) * unit)
    if random.uniform() < 0.1:
        options["free"] = varspace.Polynomial(2)
    if random.uniform() < 0.25:
        options["sample_weight"] = np.append(1.0, random.choice([0, 0.1, 1, 1, 7], n - 1))
    if seed >= FIRST_SPHERE:
        weights = pick("sphere", "sphere", "sphere", "sphere", "l2", "l1", "linf")
        options["weights"] = Ball(weights, options["weights"].radius)
        options["bias"] = pick(*WITHOUT_ZERO, *BIASES * (weights == "sphere"))
    return X, y, options


def outcome(seed):
    """A word for what happened, which starts with "fault" for a disagreement, and the details."""
    with pytest.MonkeyPatch.context() as patch:
        if seed % WITHOUT_BOXES == WITHOUT_BOXES - 1:
            patch.setattr(Boxes, "applies", staticmethod(lambda problem: False))
        return compared(*random_problem(seed))


def compared(X, y, options):
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            fit = varspace.solve(X, y, **options, time_limit=SECONDS)
    except varspace.InputError as error:
        return "not solved", str(error)
    quick, exact = varspace.verify(fit), varspace.verify(fit, exact=True)
    low, high = exact.enclosure
    details = f"{fit.status} by {fit.stats['proof']}: {fit.lower_bound!r} to {fit.objective!r}"
    details += f", enclosure {low!r} to {high!r}"
    if not low <= high:
        return "fault: the enclosure is empty", details
    if not quick or not exact:
        return f"fault: {'exact' if quick else 'quick'} check", details
    if fit.status != "optimal" or fit.lower_bound == 0:
        return fit.stats["proof"], details
    if high == math.inf:
        return "fault: no upper end", details
    if high - low >= 2 * fit.tol * high:
        return "fault: wide", details
    return fit.stats["proof"], details


def outcome_by_graphs(seed):
    """For a deep problem, with the certificate of graph Laplacians even if it is not the best."""
    random = np.random.default_rng(seed)
    n = int(random.integers(2, 8))
    d = int(random.choice([1, 2, 2, 2, 3, 4, 9, 24]))
    depth = int(random.choice([3, 3, 3, 4]))
    X, y, options = random_problem(seed + FIRST_SPHERE * (seed % 5 == 0), (n, d, depth))
    if options["activation"] in ("relu_power", Activation("relu_power", m=3)):
        options["activation"] = "relu"
    # The lower end does not depend on the network, so most seeds take a rough one.
    options |= {"proof": "none", "refine": seed % 8 == 0, "tol": 0.1, "time_limit": SECONDS}
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            fit = varspace.solve(X, y, **options)
    except (varspace.InputError, TimeoutError) as error:
        return "not solved", str(error)
    if (graphed := with_graphs(fit, seconds=0.25)) is None:
        return "no graphs", f"{fit.lower_bound!r} to {fit.objective!r}"
    details = f"{graphed.lower_bound!r} to {fit.objective!r}, by formulas {fit.lower_bound!r}"
    for exact in (False, True):
        if not varspace.verify(graphed, exact=exact):
            return f"fault: {'exact' if exact else 'quick'} check", details
    return "net" if "divisions" in certificate_of(graphed).evidence else "ellipsoid", details


def faults(seeds, outcome=outcome):
    return {seed: found for seed in seeds if (found := outcome(seed))[0].startswith("fault")}


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, FIRST_SPHERE + 1000, 1000))
def test_random_problems(first):
    assert not faults(range(first, first + 20))


def test_a_few_deep_problems_by_graph_laplacians():
    found = [outcome_by_graphs(seed)[0] for seed in range(16)]
    assert {"net", "ellipsoid"} <= set(found)
    assert not any(word.startswith("fault") for word in found)


@pytest.mark.slow
def test_deep_problems_by_graph_laplacians():
    assert not faults(range(16, 100), outcome_by_graphs)


if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            word, details = outcome(seed)
        except Exception as error:
            word, details = "fault: raised", repr(error)
        counts[word] += 1
        if word.startswith("fault"):
            print(seed, word, details, flush=True)
    print(dict(counts))
