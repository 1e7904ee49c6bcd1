"""The rigorous checker: its enclosures hold known minima, whatever it is handed."""

import decimal
import json
import math
from dataclasses import replace
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from cases import ROOT, name_of, named, wave
from checked import by_hand, repair_for, with_penalty
from varspace import Activation, Ball, InputError, Margin, Squared, Within, solve, verify
from varspace.bounds.base import Certificate
from varspace.bounds.witness import NO_ARGUMENT, height_witness
from varspace.check import enclose
from varspace.check.core.errors import BadWitness, CheckerFault
from varspace.check.core.sentence import sentence
from varspace.common.clock import Clock
from varspace.results import storage
from varspace.results.outcome import certificate_of, problem_of
from witnessed import FIVE, METHODS, ON_SPHERE, TREES, witnessed

ROOM = 1e-11  # that both checks leave for rounding


def assert_tight(fit, minimum=None, known_to=0):
    report = verify(fit, exact=True)
    low, high = report.enclosure
    assert (report.failed, fit.status) == ((), "optimal")
    assert 0 <= high - low < 2 * fit.tol * high
    if minimum is not None:
        assert Fraction(low) - Fraction(known_to) <= minimum <= Fraction(high) + Fraction(known_to)


@pytest.mark.parametrize("seed", range(3))
def test_a_spline_costs_its_slope_changes(seed):
    x, y = wave(20 + 60 * seed, seed)
    slopes = np.diff(list(map(Fraction, y))) / np.diff(list(map(Fraction, x)))
    assert_tight(solve(x, y, bias="cover", free="affine"), sum(map(abs, np.diff(slopes))))


@pytest.mark.parametrize(
    ("x", "y", "options", "minimum", "known_to"),
    [
        (FIVE, [0, 0, 0.5, 0, 0], {"depth": 2}, 4, 0),
        (FIVE, [0, 0, 0.5, 0, 0], {"depth": 3}, Fraction(5, 2), 0),
        (FIVE, [0, 1, 0, 1, 0], {"depth": 3}, Fraction(28, 3), 0),
        (FIVE, [0, 1, 0, 1, 0], {"depth": 7, "free": "affine"}, 8, 0),
        # In units of 1/5 the inputs are doubles, and the radius restores them.
        ([-5, -1, 2, 5], [0, 5, -5, 0], {"depth": 3, "bias": (-5, 5)}, Fraction(655, 84), 0),
        ([-1, -0.2, 0.4, 1], [0, 1, -1, 0], {"depth": 4, "free": "constant"}, 215 / 28, 1e-14),
        (np.linspace(-1, 1, 101), None, {"depth": 3}, 19.914845213, 1e-9),
        (np.linspace(-1, 1, 1001), None, {"depth": 5}, 20.363534745, 1e-9),
    ],
)
def test_the_values_of_deep_networks_on_a_line(x, y, options, minimum, known_to):
    assert_tight(solve(x, np.sin(5 * x) if y is None else y, **options), minimum, known_to)


@pytest.mark.parametrize("case", named("limiting"), ids=name_of)
def test_limiting_neurons(case):
    fit = solve(case["X"], case["y"], **case["options"])
    assert_tight(fit, case["minimum"], 0 if "scales" in case else 5e-6)


@pytest.mark.slow
@pytest.mark.parametrize("case", named("reference"), ids=name_of)
def test_the_reference_cases(case):
    fit, middle = (
        solve(case["X"], case["y"], **case["options"]),
        (case["lower"] + case["upper"]) / 2,
    )
    assert_tight(fit, middle, case["upper"] * (1 + 1e-9) - middle)


@pytest.mark.parametrize(
    ("x", "y", "options", "minimum"),
    [
        ([0, 1, 2, 3, -1], [0, 0.5, 1, 1.5, 3], {"bias": (0, 0)}, Fraction(7, 2)),
        ([1, 3, 6], [1, 3, 6], {"bias": (0, 0), "weights": Ball("l2", 3)}, Fraction(1, 3)),
        ([-1, 0, 1], [1, 0, 1], {"bias": (-1, 0), "weights": Ball("l2", 3)}, Fraction(2, 3)),
        ([1, 1, 3], [0, 1, 2], {"bias": (0, 0), "loss": Within(0.5, math.inf)}, Fraction(1, 2)),
        ([1, 1, 1], [0, 1, 2], {"loss": Within(1, math.inf), "bias": (0, 2)}, Fraction(1, 3)),
        ([1, 1], [1, 7], {"loss": Within(math.sqrt(20)), "bias": (0, 0)}, None),
        ([1, 2, 3], [1, 2.1, 2.9], {"loss": Within(0.3), "bias": (0, 0)}, None),
        ([1, 2], [1, 4], {"activation": "relu_power", "bias": (0, 0), "depth": 2}, 1),
        ([0, 0.5, 1], [0, 0.4, 0.6], {"activation": "tanh", "bias": (0, 0)}, None),
        ([0, 1e-6, 1], [0, 1, 0], {}, None),
        ([1e9, 1e9 + 1, 1e9 + 3], [0, 1, 0], {"bias": "cover", "free": "affine"}, Fraction(3, 2)),
        ([10, 20, 40], [0, 1, 0], {"rescale": True, "activation": "arctan"}, None),
        ([-2, 1], [-1, 1], {"loss": Margin(), "bias": "cover"}, None),
        ([1], [3], {"loss": Squared(1.0)}, Fraction(11, 8)),
        ([1, 2], [3, 5], {"activation": Activation("leaky_relu", alpha=1)}, 2),
        ([0], [1], {"bias": (0.25, 0.25)}, 4),
        ([[3, 4]], [1], {"bias": (-1, -1), "weights": "sphere"}, Fraction(1, 4)),
        ([-4, -3, -2.5, -2], [0, 1, 0, 1], {**ON_SPHERE, "activation": "abs", "depth": 3}, None),
        (
            np.arange(-32, 33) / 32,
            np.arange(-32, 33) ** 2 / 1024,
            {**ON_SPHERE, "free": "affine"},
            63 / 16,
        ),
    ],
)
def test_the_upper_end_is_tight_in_awkward_classes(x, y, options, minimum):
    assert_tight(solve(x, y, **options), minimum)


@pytest.mark.parametrize("seed", [1, 3, 5, 11])
def test_a_value_between_the_last_double_and_the_radius_needs_no_repair(seed):
    """Without biases, no network on these inputs could move one value alone."""
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(0.2, 1, 6))
    y = 2 * x + random.uniform(-0.1, 0.1, 6)
    assert_tight(solve(x, y, loss=Within(0.15, math.inf), bias=(0, 0)))


def test_data_that_fit_only_up_to_rounding_have_no_upper_end():
    report = verify(solve([1, 3], [0.1, 0.3], bias=(0, 0)), exact=True)
    assert report.ok
    assert report.enclosure[1] == math.inf
    assert "is at least" in repr(report)


def test_a_column_that_is_dependent_up_to_rounding_counts_only_as_the_reading_says():
    x = np.array([0.1, 0.7, 1.3])
    fit = solve(np.column_stack([x, 3 * x]), [0, 1, 0], free="affine")
    report = verify(fit, exact=True)
    assert report.ok
    assert report.enclosure[0] > 2
    assert "left out of the free part, the minimum lies in" in repr(report)
    document = json.loads(storage.encode(fit))
    document["problem"]["reading"]["dependent_inputs"] = []
    assert enclose(document)[0] == 0  # three points off a line: an affine function fits them


METHODS += ["patterns on a sphere"]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_confirmed(method):
    fit, document, witness = witnessed(method)
    low, high = enclose(document, witness)
    assert fit.lower_bound * (1 - ROOM) <= low <= high
    assert high == pytest.approx(fit.objective, rel=fit.tol)


@pytest.mark.parametrize("method", ["line", "ramps", *TREES])
def test_a_lowered_height_with_a_raised_bound_is_refused(method):
    fit, document, witness = witnessed(method)
    stored = certificate_of(fit)
    forged = replace(
        fit, _certificate=replace(stored, height=stored.height * (1 - 2e-5)),
        lower_bound=fit.lower_bound * (1 + 2e-5),
    )  # fmt: skip
    assert "lower bound" in verify(forged).failed
    assert "lower bound" in verify(forged, exact=True).failed
    if "goal" in witness:
        low, _ = enclose(document, witness | {"goal": witness["goal"] * (1 - 2e-5)})
        assert low <= fit.objective


@pytest.mark.parametrize(
    ("method", "x", "activation", "depth"),
    [
        ("line", [1.25], "relu", 2), ("patterns", [1.25], "abs", 2), ("ramps", [1.25], "relu", 3),
        ("cones", [0.75, 1], "relu", 2), ("patterns", [1.25], "abs", 3),
        ("boxes", [1.25], "gelu", 2), ("variation", [1.25], "tanh", 3),
        ("lipschitz", [1.25], "tanh", 3), ("rules", [1.25], "abs", 3),
    ],
)  # fmt: skip
@pytest.mark.parametrize("exact", [False, True])
def test_both_checks_take_the_true_height_and_none_below_it(method, x, activation, depth, exact):
    """At one point, the highest atom is ‖x‖ + 1."""
    fit = solve([x], [2.25], activation, depth, proof="none")
    for height, bound, holds in ((2.25, 1.0, True), (2.25 * (1 - 1e-10), 0.5, False)):
        stated = replace(
            fit, _certificate=Certificate(method, np.ones(1), height), lower_bound=bound
        )
        assert ("lower bound" not in verify(stated, exact=exact).failed) == holds


@pytest.mark.parametrize("method", ["cones", "boxes"])
def test_a_dropped_leaf_is_refused(method):
    _, document, witness = witnessed(method)
    for place in (-1, np.argmax(witness["axes"] < 0)):
        with pytest.raises(BadWitness):
            enclose(document, witness | {"axes": np.delete(witness["axes"], place)})


@pytest.mark.parametrize(
    ("method", "name"),
    [
        ("cones", "alphas"), ("cones", "planes"), ("boxes", "tangents"), ("boxes", "normals"),
        ("rules", "plus_gains"), ("rules by a tree", "minus_gains"),
        ("semidefinite", "minus_1_products"), ("lipschitz", "flows"),
        ("boxes", "features"), ("boxes on a sphere", "features"), ("boxes on a sphere", "normals"),
        ("boxes without 0", "normals"),
    ],
)  # fmt: skip
def test_changed_multipliers_lose_the_bound(method, name):
    fit, document, witness = witnessed(method)
    assert enclose(document, witness | {name: 0.9 * witness[name]})[0] < fit.lower_bound * (
        1 - 1e-6
    )


@pytest.mark.parametrize("method", TREES)
def test_a_witness_does_not_serve_a_changed_data_point(method):
    fit, document, witness = witnessed(method)
    X, row = fit.X.copy(), np.abs(fit.dual).argmax()
    X[row] *= 0.99
    low, high = enclose(document | {"problem": document["problem"] | {"X": X.tolist()}}, witness)
    moved = solve(X, fit.y, **fit.options)
    assert low < fit.lower_bound * (1 - 1e-6)
    assert low <= moved.objective
    assert moved.lower_bound <= high


def mutated(array, random):
    array = np.array(array)
    chosen = random.uniform(size=array.shape) < random.choice([2 / max(array.size, 1), 0.1, 1])
    if array.dtype.kind == "f":
        factor = random.choice([0, -1, 1 - 1e-4, 1 + 1e-4, 0.5, 1e-200, 1e300])
        return np.where(chosen, array * factor, array)
    if array.dtype.kind == "U":
        return np.array(random.choice(METHODS).split()[0])
    return np.where(chosen, random.permutation(array.ravel()).reshape(array.shape), array)


def assert_no_mutation_lies(method, count):
    """Goals are first lowered, so that a leaf that escaped its check would show."""
    fit, document, witness = witnessed(method)
    random = np.random.default_rng(count)
    for _ in range(count):
        name = random.choice(list(witness))
        forged = witness | {k: v * 0.999 for k, v in witness.items() if k.endswith("goal")}
        with np.errstate(over="ignore"):
            forged[name] = mutated(witness[name], random)
        try:
            low, high = enclose(document, forged)
        except BadWitness:
            continue
        assert low <= fit.objective * (1 + 1e-9), name
        assert high >= fit.lower_bound, name


@pytest.mark.parametrize("method", METHODS)
def test_no_mutation_gives_a_false_enclosure(method):
    assert_no_mutation_lies(method, 5)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_no_mutation_in_a_hundred_gives_a_false_enclosure(method):
    assert_no_mutation_lies(method, 100)


def test_a_network_outside_its_class_is_charged_for_it():
    fit, document, witness = witnessed("ramps")
    network, (first, later) = document["network"], document["network"]["weights"]
    later = [[[j, 4 * w] for j, w in row] for row in later]
    cheap = {
        "weights": [np.multiply(first, 2).tolist(), later],
        "bias": np.multiply(network["bias"], 2).tolist(),
        "output": np.divide(network["output"], 8).tolist(),
    }
    high = enclose(document | {"network": network | cheap}, witness)[1]
    assert high == pytest.approx(fit.norm, rel=1e-12)
    idle = {"output": [0.0] * len(later), "intercept": 1.0}
    assert fit.norm <= enclose(document | {"network": network | idle}, witness)[1] < math.inf


@pytest.mark.parametrize("method", ["boxes on a sphere", "patterns on a sphere"])
def test_a_proof_for_the_sphere_does_not_serve_the_ball(method):
    fit, document, witness = witnessed(method)
    in_ball = solve(fit.X, fit.y, **fit.options | {"weights": "l2"})
    problem = document["problem"] | {"weights": {"kind": "l2", "radius": 1.0}}
    assert enclose(document | {"problem": problem}, witness)[0] <= in_ball.norm < 0.99 * fit.norm


@pytest.mark.parametrize(
    ("method", "wider"), [("boxes on a sphere", [0, 0.4]), ("boxes without 0", [0.1, 0.4])]
)
def test_a_proof_does_not_serve_a_wider_interval(method, wider):
    fit, document, witness = witnessed(method)
    minimum = solve(fit.X, fit.y, **fit.options | {"bias": wider}).norm
    low = enclose(document | {"problem": document["problem"] | {"bias": wider}}, witness)[0]
    assert low <= minimum < 0.999 * fit.norm


@pytest.mark.parametrize(
    "change", [{"weights": {"kind": "sphere", "radius": 1.0}}, {"bias": [0.25, 1.0]}]
)
def test_a_neuron_outside_the_cone_gives_no_upper_end_below_the_minimum(change):
    """No neuron on the sphere is constant, and without 0 in B none bends at 0."""
    is_sphere = "weights" in change
    y, neuron = ([1, 1, 1], (0, 1, 1)) if is_sphere else ([0, 0, 1], (1, 0, 1))
    document = by_hand([-2, 0, 2] if is_sphere else [-1, 0, 1], y, None, [0, 0, 0], [neuron])
    assert enclose(document, NO_ARGUMENT)[1] == 1
    document["problem"] |= change
    fit = solve(document["problem"]["X"], y, **({"weights": "sphere"} if is_sphere else change))
    spare = repair_for(fit, document)
    assert 1.1 < fit.lower_bound <= enclose(document, NO_ARGUMENT | spare)[1] < math.inf


@pytest.mark.parametrize("weights", ["l2", "joint"])
def test_a_weight_that_meets_no_input_is_held_at_zero(weights):
    x, y = wave(4)
    fit = solve(np.outer(x, [0.6, 0, 0.8]), y, "tanh", weights=weights)
    document = json.loads(storage.encode(fit))
    witness = height_witness(problem_of(fit), certificate_of(fit), np.ones(4), Clock())
    assert list(witness["stretches"]).count(0) == 2
    assert enclose(document, witness)[0] >= fit.lower_bound * (1 - ROOM)
    on_sphere = document["problem"] | {"weights": {"kind": "sphere", "radius": 1}, "bias": [-1, 1]}
    with pytest.raises(BadWitness):
        enclose(document | {"problem": on_sphere}, witness)


def test_cells_cannot_wrap_around():
    fit, document, witness = witnessed("boxes")
    cells = np.full(witness["relaxations"].shape, np.array([1, 2**64 - 1, 10**6], np.uint64))
    forged = {"relaxations": cells, "goal": witness["goal"] / 2}
    whole = enclose(document, witness | forged | {"relaxations": cells * np.uint64([1, 0, 1])})
    assert enclose(document, witness | forged) == whole
    assert whole[0] <= fit.norm


def test_a_witness_has_no_more_edges_than_rows():
    _, document, witness = witnessed("lipschitz")
    with pytest.raises(BadWitness, match="edges"):
        enclose(document, witness | {"edges": np.zeros((2, 5), int), "flows": np.zeros(5)})


# At x = 1 a value v costs |v|/2, and so does one at x = −1, each without touching the other.
with mpmath.workdps(40):
    LOGISTIC = 3 * mpmath.log(mpmath.mpf(6) / 5) + mpmath.log(5) / 2
CUBIC = {"shift": [0.5], "scale": [0.5], "exponents": [[2], [3]], "coefficients": [0.25, 9.0]}
HAND_MADE = {
    "absolute": (
        by_hand([1, -1], [4, 6], with_penalty("absolute", 1), [2, 1], [(1, 1, 2)], None, [1, 0.25]),
        {}, 3.5,
    ),
    "hinge": (
        by_hand([1, -1], [1, -1], with_penalty("hinge", 1), [2, -1], [(1, 1, 0.5)], None,
                [1, 0.25]),
        {}, 0.75,
    ),
    "logistic": (
        by_hand([1], [1], with_penalty("logistic", 1), [0.5], [(1, 1, math.log(5) / 2)], None, [3]),
        {"multiple": 3.0}, LOGISTIC,
    ),
    "logistic without neurons": (
        by_hand([1], [1], with_penalty("logistic", 9), [0.5]), {"multiple": 1.0}, mpmath.log(2),
    ),
    "squared with weights, one of them 0": (
        by_hand([1, 1], [3, 50], with_penalty("squared", 1), [1, 9], [(1, 1, 1.375)], None,
                [2, 0]),
        {}, 1.4375,
    ),
    "within in ℓ¹": (
        by_hand([1, -1], [4, 6], {"kind": "within", "radius": 1, "ord": 1}, [1, 1],
                [(1, 1, 2), (-1, 1, 1)], None, [1, 0.25]),
        {"correction": [0.0, 0.0]}, 3,
    ),
    "within in ℓ², with ties": (
        by_hand([1, 1], [0, 5], {"kind": "within", "radius": 5, "ord": 2}, [0, 0.5], [(1, 1, 1.5)],
                None, [1, 4]),
        {"correction": [0.0]}, 1.5,
    ),
    "a free quadratic": (
        by_hand([-1, -0.5, 0.5, 1], [2.25, 1, 0, 0.25], None, [0.3, -0.5, 0.7, 0.1], (),
                {"kind": "polynomial", "degree": 2}, polynomial=CUBIC),
        {}, 0,
    ),
    "what a free quadratic leaves": (
        by_hand([-1, -0.5, 0.5, 1], [0, 0, 0, 0.5], None, [-1, 2, -2, 1.001], [(1, -0.5, 1)],
                {"kind": "polynomial", "degree": 2}),
        {}, 1,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", HAND_MADE)
def test_each_loss_by_hand(name):
    document, arrays, minimum = HAND_MADE[name]
    witness = {key: np.array(value) for key, value in (arrays | {"argument": "line"}).items()}
    low, high = enclose(document, witness)
    assert low <= minimum <= high
    assert low == pytest.approx(float(minimum), abs=1e-12)
    assert high == pytest.approx(float(minimum), abs=1e-12)


def test_an_integer_bias_is_charged_in_full():
    document = by_hand([-1, 1], [-1, -1], None, [0, 0])
    document["problem"]["activation"]["name"] = "abs"
    document["network"] |= {"weights": [[[0]]], "bias": [-(2**63)], "output": [-(2.0**-63)]}
    document["network"]["scales"] = [[1]]
    assert enclose(document, NO_ARGUMENT)[1] == 1


@pytest.mark.parametrize(
    "change", [{"bias": None}, {"activation": {"name": "elu", "built_in": True, "parameters": {}}}]
)
def test_a_file_that_leaves_a_default_unsaid_is_refused(change, tmp_path):
    document = json.loads((ROOT / "tests/saved/v1-depth-3.json").read_text())
    document["problem"] |= change
    (path := tmp_path / "fit.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="load it and save it again"):
        verify(path, exact=True)


def test_printed_ends_are_never_rounded_inwards():
    with decimal.localcontext(prec=3):
        assert sentence(1.234375, 1.2353515625).endswith("[1.234375, 1.235351563].")
    assert sentence(-0.0, 0.0).endswith("[0, 0].")
    fit = solve([0], [0.3 - 1e-12])
    assert "0.2999999999, proven again" in repr(verify(replace(fit, lower_bound=0.3), exact=True))


def test_ends_that_cross_are_not_returned(monkeypatch):
    monkeypatch.setattr("varspace.check.core.losses.Within.upper_end", lambda *_: 0.0)
    with pytest.raises(CheckerFault, match="crossed"):
        enclose(*witnessed("line")[1:])


def test_your_own_activation_is_refused(tmp_path):
    hardtanh = Activation("hardtanh", lambda t: np.clip(t, -1, 1), lipschitz=1)
    fit = solve([0, 1], [0, 1], hardtanh)
    fit.save(tmp_path / "fit.json")
    for given in (fit, tmp_path / "fit.json"):
        with pytest.raises(InputError, match=r"your own activation.*do not bound it"):
            verify(given, exact=True)


def test_a_check_that_runs_out_of_time_claims_nothing():
    report = verify(witnessed("boxes")[0], exact=True, time_limit=1e-9)
    assert report.enclosure == (0, math.inf)
    assert "time ran out" in repr(report)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"depth": 3}, {"loss": Within(1.0)}, {"loss": Within(0.05, math.inf)}], ids=str
)
def test_a_long_line(options):
    assert_tight(solve(*wave(20_000), **options))
