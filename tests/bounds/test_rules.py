"""Decision rules, against brute force and the rigorous checker.

`PYTHONPATH=tests python tests/bounds/test_rules.py FIRST STOP [DEPTH]` runs those seeds of the
random problems, and prints each disagreement.
"""

import json
import math
import sys
import warnings
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import varspace
from cases import surface
from oracles.brute_force import deep_minimum_on_a_cube, depth_three_minimum
from varspace import Activation, Ball, solve, verify
from varspace.bounds import catalogue, schedule
from varspace.bounds.rules import one_cluster, search
from varspace.bounds.rules.arrow import GainsFirst, TopsFirst
from varspace.bounds.rules.branch import Branch, Unknowns
from varspace.bounds.rules.clusters import Clusters, cluster_for_each, clusters_of
from varspace.bounds.rules.equations import equations_of
from varspace.bounds.rules.evidence import RuleSet
from varspace.bounds.rules.majorant import Majorant, paths_from
from varspace.bounds.rules.prover import Rules
from varspace.bounds.witness import height_witness
from varspace.check import enclose
from varspace.check.arguments.rules import majorant as checked
from varspace.check.core.errors import BadWitness
from varspace.common.clock import Clock
from varspace.results import storage
from varspace.results.outcome import certificate_of, problem_of

KINKED = ["relu", "leaky_relu", "abs"]


@contextmanager
def only_the_search(largest_size, by_tree=False, budget=15.0):
    """No other bound runs, and neither does the proof with one cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalogue, "BOUNDS", (Rules, search.RuleSearch))
        patch.setattr(one_cluster, "cost", lambda problem, dual: math.inf)
        patch.setattr(search, "_LARGEST_SIZE", largest_size)
        patch.setattr(search, "_is_outdone", lambda problem, share: False)
        patch.setitem(schedule.BUDGETS, "auto", (budget,))
        if by_tree:
            patch.setattr(search, "_polytope", lambda problem, design: None)
        yield


@cache
def searched(by_tree, depth=3):
    """A fit whose gap stays open, its JSON and its witness."""
    with only_the_search(1, by_tree):
        fit = solve(*surface(14 if depth == 3 else 10, 2), "leaky_relu", depth)
    witness = height_witness(problem_of(fit), certificate_of(fit), np.ones(len(fit.y)), Clock())
    return fit, json.loads(storage.encode(fit)), witness


@pytest.mark.parametrize("seed", range(12))
def test_any_gains_give_a_function_above_the_outer_one(seed):
    """At each of three levels, and alike in the solver and in the checker."""
    random = np.random.default_rng(seed)
    places = np.array([random.permutation(6)[:4] for _ in range(3)])
    members = seed % 3
    left = (0.0, 0.3, -1.0, 2.5)[seed % 4]
    dual = random.normal(size=6)
    inputs = random.choice([-1, -0.3, 0, 0.3, 1], (6, 2000))
    ranges = np.ones(6)
    outer = Majorant.of_dual(dual, Clusters(places, members))
    rigorous = checked.of_dual(dual, checked.Clusters(places, members))
    allowance = 0.0
    for level, sign in enumerate(random.choice([-1, 1], 3), 1):
        gains = random.normal(size=(3, 2 ** (members * level), 4))
        inner = outer.through(sign * left, sign, gains)
        true = outer.at(sign * np.where(inputs > 0, inputs, left * inputs))[0]
        assert (true <= inner.at(inputs)[0] + inner.shortfall @ np.maximum(inputs, 0) + 1e-9).all()
        assert inner.at(inputs)[1] == pytest.approx(inner.at(-inputs)[0])

        allowance += inner.shortfall @ ranges
        rigorous = checked.through_layer(rigorous, sign, left, gains, ranges)
        flat = checked.flattened(rigorous, ranges)
        assert flat.matrix == pytest.approx(inner.matrix.transpose(1, 0, 2))
        assert flat.plus_allowance(0.0) == pytest.approx(allowance)
        outer = inner


@pytest.mark.parametrize("size", [1, 3, 4, 20])
def test_clusters_hold_every_convex_term_and_no_term_twice(size):
    random = np.random.default_rng(size)
    is_convex = np.arange(17) % 3 > 0
    clusters = clusters_of(random.normal(size=(17, 2)), is_convex, size, 4)
    assert len(clusters.places) == math.ceil(11 / size)
    assert set(clusters.places[:, : clusters.size].ravel()) == set(np.flatnonzero(is_convex))
    assert not is_convex[clusters.places[:, clusters.size :]].any()
    assert np.diff(np.sort(clusters.places)).all()


def test_each_term_has_a_cluster_with_the_nearest_terms_of_the_other_kind():
    is_convex = np.array([True, True, False, True, False, True])
    clusters = cluster_for_each(np.arange(6.0)[:, None] ** 2, is_convex, 3)
    assert list(clusters.places[:, 0]) == list(range(6))
    assert list(clusters.places[0]) == [0, 2, 4, 1]
    assert list(clusters.places[4]) == [4, 3, 5, 1]


@pytest.mark.parametrize("levels", [1, 2, 3])
def test_the_equations_of_a_side_invert_its_constraints(levels):
    """The dense matrix is made from the slacks alone."""
    random = np.random.default_rng(levels)
    clusters = Clusters(np.array([[0, 1, 2], [3, 2, 0]]), 1)
    branches = {}
    for path in paths_from((-1,), levels):
        atoms = random.normal(size=(4, random.integers(2, 5) * (len(path) == levels)))
        branches[path] = Branch(clusters, path, (0.4, 1.0), atoms)
    ratios = {path: b.split(random.uniform(0.1, 2, b.size)) for path, b in branches.items()}
    zeros = [array for branch in branches.values() for array in branch.zeros()]
    ends = np.cumsum([array.size for array in zeros])

    def unknowns(vector):
        parts = zip(np.split(vector, ends[:-1]), zeros, strict=True)
        arrays = [part.reshape(like.shape) for part, like in parts]
        return dict(zip(branches, map(Unknowns, arrays[::2], arrays[1::2]), strict=True))

    def slacks(vector):
        own = unknowns(vector)
        for path, branch in branches.items():
            outer = own[path[:-1]].rules if path[:-1] else np.zeros((2, 1, 3))
            families = branch.split(np.empty(branch.size))
            branch.write_slacks(own[path], outer, np.zeros(4), families)
            yield families

    def local(all_families):
        return np.concatenate([np.append(each.links, each.ceilings) for each in all_families])

    units = np.eye(ends[-1])
    of_local = np.array([local(slacks(unit)) for unit in units])
    of_sums = np.array([np.concatenate([each.sums for each in slacks(unit)]) for unit in units])
    inverse = np.linalg.inv(of_local * local(ratios.values()) @ of_local.T)
    equations = equations_of(branches, ratios)
    assert equations.between_sums() == pytest.approx(of_sums.T @ inverse @ of_sums)
    forces = random.normal(size=len(units))
    solved = [array for own in equations.solve(unknowns(forces)).values() for array in own]
    assert np.concatenate(solved, axis=None) == pytest.approx(inverse @ forces)


@pytest.mark.parametrize("kind", [TopsFirst, GainsFirst])
def test_an_elimination_inverts_the_block_of_each_cluster(kind):
    random = np.random.default_rng(0)
    clusters, patterns, terms, atoms = 2, 4, 3, 5
    tops = atoms + terms
    columns = random.normal(size=(clusters, terms, tops))
    weights = random.uniform(0.1, 2, (clusters, patterns, tops))
    stiffness = random.uniform(0.1, 2, (clusters, patterns, terms))
    on_gains = random.normal(size=stiffness.shape)
    on_tops = random.normal(size=(clusters, tops))
    elimination = kind(columns, weights, stiffness)
    gains, solved_tops = elimination.solve(on_gains, on_tops)

    core = 0
    for cluster in range(clusters):
        of_gains = np.kron(np.eye(patterns), -columns[cluster].T)
        links = np.hstack([of_gains, np.tile(np.eye(tops), (patterns, 1))])
        block = links.T @ (weights[cluster].reshape(-1, 1) * links)
        inverse = np.linalg.inv(block + np.diag(np.append(stiffness[cluster], np.zeros(tops))))
        expected = inverse @ np.append(on_gains[cluster], on_tops[cluster])
        assert np.append(gains[cluster], solved_tops[cluster]) == pytest.approx(expected)
        assert elimination.edges[cluster] == pytest.approx(inverse[-terms:, -tops:])
        core += inverse[-tops:-terms, -tops:-terms]
    assert elimination.core == pytest.approx(core)


@pytest.mark.parametrize("seed", range(9))
def test_the_bound_never_exceeds_the_minimum_over_all_sign_patterns(seed):
    """And with all convex terms in one cluster, it reaches that minimum."""
    random = np.random.default_rng(seed)
    name = KINKED[seed % 3]
    X = random.uniform(-1, 1, (6, 1) if seed < 3 else (5, 2))
    y = random.normal(size=len(X))
    minimum = depth_three_minimum(name, X, y)
    by_tree = seed >= 6
    for size, least in ((1, 0.7), (6, 0.98 if by_tree else 0.9999)):
        with only_the_search(size, by_tree):
            fit = solve(X, y, name, 3, weights="linf", tol=1e-5)
        certificate = certificate_of(fit)
        assert certificate.evidence
        # The fit's own lower bound is capped at its norm.
        assert least * minimum <= certificate.dual @ y / certificate.height <= minimum * (1 + 1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_two_levels_never_exceed_the_minimum_over_all_sign_patterns(seed):
    random = np.random.default_rng(seed)
    name = KINKED[seed % 3]
    X = random.uniform(-1, 1, (4, 1) if seed < 3 else (3, 2))
    y = random.normal(size=len(X))
    minimum = deep_minimum_on_a_cube(X, y, 4, name)
    with only_the_search(1, by_tree=seed == 3):
        fit = solve(X, y, name, 4, weights="linf", tol=1e-3)
    certificate = certificate_of(fit)
    assert "minus_minus_gains" in certificate.evidence
    least = 0.4 if name == "abs" else 0.8
    assert least * minimum <= certificate.dual @ y / certificate.height <= minimum * (1 + 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("depth", [4, 5])
def test_several_levels_prove_more_than_graph_laplacians(depth):
    X, y = surface(12, 2)
    fit = solve(X, y, depth=depth)
    assert certificate_of(fit).method == "rules"
    assert fit.lower_bound > 1.05 * varspace.theory.depth_floor(X, y)
    assert verify(fit, exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3, 5])
def test_wrong_signs_of_a_dual_on_a_grid_are_turned(seed):
    line = np.linspace(-1, 1, 5)
    X = np.array([(a, b) for a in line for b in line])
    fit = solve(X, X.max(axis=1).clip(0), depth=3, seed=seed)
    assert fit.lower_bound > 0.9 * fit.norm  # the master's signs can hold it to 0.88
    assert verify(fit, exact=True)


def test_small_clusters_prove_the_minimum_for_a_pyramid():
    line = np.linspace(-1, 1, 5)
    X = np.array([(a, b) for a in line for b in line])
    with only_the_search(2):
        fit = solve(X, np.maximum(1 - 2 * np.abs(X).sum(axis=1), 0), depth=3, tol=1e-3)
    assert fit.status == "optimal"
    assert verify(fit, exact=True)


@pytest.mark.parametrize("bias", [(-0.3, 2), (0, 0)])
def test_a_tree_reaches_the_height_at_the_vertices_and_none_below_it(bias):
    """Without biases, a row on an axis has the same input all over a face."""
    X, y = surface(7, 2)
    X[:2] = [[0, 0.8], [-0.6, 0]]
    with only_the_search(2):
        fit = solve(X, y, "abs", 3, weights="l1", bias=bias)
    certificate = certificate_of(fit)
    rules = RuleSet.read(problem_of(fit), certificate.dual, certificate.evidence)
    exact = rules.height_at_vertices
    by_tree = replace(rules, polytope=None)
    assert exact <= by_tree.height(1.005 * exact, Clock()) <= 1.005 * exact
    assert by_tree.height(0.995 * exact, Clock()) >= exact * (1 - 1e-12)


@pytest.mark.parametrize("depth", [3, 4])
@pytest.mark.parametrize("by_tree", [False, True])
def test_a_saved_fit_is_checked_from_its_evidence(by_tree, depth, tmp_path, monkeypatch):
    fit, document, witness = searched(by_tree, depth)
    assert 0.01 < fit.gap < 0.3
    assert ("normals" in witness) != by_tree
    assert enclose(document, witness)[0] == pytest.approx(fit.lower_bound, rel=1e-7)
    fit.save(tmp_path / "fit.json")
    monkeypatch.setattr(one_cluster, "prove", None)
    assert verify(tmp_path / "fit.json")
    assert verify(tmp_path / "fit.json", exact=True)


EDITS = {
    "shrunken gains": lambda arrays: {"plus_gains": 0.9 * arrays["plus_gains"]},
    "no gains": lambda arrays: {"minus_gains": 0 * arrays["minus_gains"]},
    "huge gains": lambda arrays: {"plus_gains": 1e308 * np.sign(arrays["plus_gains"])},
    "swapped patterns": lambda arrays: {"plus_gains": arrays["plus_gains"][:, ::-1]},
    "a lost pattern": lambda arrays: {"plus_gains": arrays["plus_gains"][:, :1]},
    "three patterns": lambda arrays: {"plus_gains": arrays["plus_gains"][:, [0, 1, 1]]},
    "a lost cluster": lambda arrays: {k: arrays[k][1:] for k in ("plus_gains", "plus_places")},
    "no cluster": lambda arrays: {k: arrays[k][:0] for k in ("plus_gains", "plus_places")},
    "other terms": lambda arrays: {"minus_places": arrays["minus_places"][::-1]},
    "one term": lambda arrays: {"minus_places": 0 * arrays["minus_places"]},
    "a term too far": lambda arrays: {"plus_places": arrays["plus_places"] + 14},
    "terms as doubles": lambda arrays: {"plus_places": 1.0 * arrays["plus_places"]},
    "other rows": lambda arrays: {"rows": arrays["rows"][::-1]},
    "one row": lambda arrays: {"rows": 0 * arrays["rows"]},
}


def inner_like(name, other):
    return lambda arrays: {name: arrays[other]}


INNER_EDITS = {
    "shrunken gains": lambda arrays: {"plus_minus_gains": 0.9 * arrays["plus_minus_gains"]},
    "no gains": lambda arrays: {"minus_plus_gains": 0 * arrays["minus_plus_gains"]},
    "huge gains": lambda arrays: {"plus_plus_gains": 1e308 * np.sign(arrays["plus_plus_gains"])},
    "no outer gains": lambda arrays: {"plus_gains": 0 * arrays["plus_gains"]},
    "larger outer gains": lambda arrays: {"plus_gains": 1.2 * arrays["plus_gains"]},
    "a lost outer rule": lambda arrays: {"plus_minus_gains": arrays["plus_minus_gains"][:, :2]},
    "one outer rule twice": lambda arrays: {
        "plus_plus_gains": arrays["plus_plus_gains"][:, [0, 1, 0, 1]]
    },
    "the other sign's gains": inner_like("plus_minus_gains", "plus_plus_gains"),
    "the other side's gains": inner_like("minus_minus_gains", "plus_minus_gains"),
}


@pytest.mark.parametrize("by_tree", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_edited_rules_lose_the_bound(edit, by_tree):
    assert_loses_the_bound(EDITS[edit], *searched(by_tree))


@pytest.mark.parametrize("by_tree", [False, True])
@pytest.mark.parametrize("edit", INNER_EDITS)
def test_edited_rules_of_two_levels_lose_the_bound(edit, by_tree):
    assert_loses_the_bound(INNER_EDITS[edit], *searched(by_tree, 4))


def test_rules_need_a_level_for_each_layer():
    fit, document, witness = searched(False, 4)
    certificate = certificate_of(fit)
    lost = "minus_minus_gains"
    evidence = {name: array for name, array in certificate.evidence.items() if name != lost}
    forged = replace(fit, _certificate=replace(certificate, evidence=evidence))
    assert "lower bound" in verify(forged).failed
    with pytest.raises(BadWitness, match=lost):
        enclose(document, {name: array for name, array in witness.items() if name != lost})
    with pytest.raises(BadWitness, match="depth 3"):
        enclose(document, witness | {"argument": np.array("patterns")})


def test_an_empty_array_cannot_ask_for_endless_patterns():
    """Every term is convex, so the multipliers of 2^40 patterns take no room."""
    fit = solve(*surface(40, 2), depth=3, proof="none", refine=False)
    document = json.loads(storage.encode(fit))
    document["certificate"]["dual"] = [1.0] * 40
    witness = {"argument": np.array("patterns"), "rows": np.arange(40)}
    with pytest.raises(BadWitness, match="too many patterns"):
        enclose(document, witness | {"plus": np.zeros((2**40, 0))})


def assert_loses_the_bound(edit, fit, document, witness):
    certificate = certificate_of(fit)
    evidence = certificate.evidence | edit(certificate.evidence)
    forged = replace(fit, _certificate=replace(certificate, evidence=evidence))
    assert "lower bound" in verify(forged).failed
    try:
        low = enclose(document, witness | edit(witness))[0]
    except BadWitness:
        low = 0.0
    assert low < 0.999 * fit.lower_bound


@pytest.mark.parametrize("depth", [3, 4])
@pytest.mark.parametrize("by_tree", [False, True])
def test_a_lowered_height_is_refused(by_tree, depth):
    fit = searched(by_tree, depth)[0]
    certificate = certificate_of(fit)
    tangents = {k: 1.5 * v for k, v in certificate.evidence.items() if k == "tangents"}
    lowered = replace(
        certificate, height=0.95 * certificate.height, evidence=certificate.evidence | tangents
    )
    for exact in (False, True):
        assert "lower bound" in verify(replace(fit, _certificate=lowered), exact=exact).failed


def test_no_tangent_cuts_off_a_neuron():
    """With biases in [0, 1], the last plane nearly passes through 0. Scaled to touch W×B at the
    level 1, it would overflow and leave no vertex."""
    with only_the_search(1):
        fit = solve(*surface(7, 2), depth=3, bias=(0, 1))
    stored = certificate_of(fit)
    tangents = stored.evidence["tangents"]
    extreme = [[0, 0, 0]], [[1e308, 1.7e308, 0]], [[1e-300, 0, -1]], [[1e-320, 0, -1]]
    for edited in (1e-323 * tangents, -tangents, *map(np.array, extreme)):
        evidence = stored.evidence | {"tangents": edited.astype(float)}
        lowered = replace(stored, height=0.99 * stored.height, evidence=evidence)
        assert "lower bound" in verify(replace(fit, _certificate=lowered)).failed


def test_an_edited_tree_loses_the_bound():
    fit, document, witness = searched(True)
    with pytest.raises(BadWitness, match="lacks a leaf"):
        enclose(document, witness | {"plus_axes": witness["plus_axes"][:-1]})
    assert enclose(document, witness | {"plus_planes": -witness["plus_planes"]})[0] == 0
    scaled = witness | {"plus_planes": 2 * witness["plus_planes"]}
    assert enclose(document, scaled)[0] == pytest.approx(fit.lower_bound, rel=1e-7)
    faces = {"plus_axes": np.full(12, -1), "plus_cuts": np.zeros(0)}
    faces["plus_planes"] = np.tile(np.kron(np.eye(3), [[-1.0], [1.0]]), (2, 1))
    assert 0 < enclose(document, witness | faces)[0] < 0.9 * fit.lower_bound


@pytest.mark.slow
def test_a_larger_budget_merges_clusters_and_the_work_is_repeatable():
    shares = []
    for budget in (1.0, 1.0, 4.0):
        with only_the_search(12, budget=budget):
            fit = solve(*surface(20, 2), depth=3)
        shares.append((certificate_of(fit).evidence["plus_gains"].shape[1], 1 - fit.gap))
    assert shares[0] == shares[1]
    assert shares[2][0] > shares[0][0]
    assert shares[2][1] > shares[0][1]


@pytest.mark.parametrize("seed", [1210, 1397])
def test_the_search_settles_beside_idle_atoms_and_cancelling_ties(seed):
    """In the first, no atom is missing while the iterate is infeasible. In the second, tied rows
    with opposite labels hold most of the dual."""
    word, share = outcome(seed)
    assert word == "rules"
    assert share > 0.9


def test_a_near_tie_does_not_push_the_other_rows_out():
    """Its two rows hold nearly all of the dual, and the free part would fit them alone."""
    assert outcome(2271)[0] == "rules"


def random_problem(seed):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    n = int(random.integers(2, 9))
    d = pick(1, 1, 2, 2, 2, 3)
    X = random.uniform(-1, 1, (n, d))
    y = random.normal(size=n)
    layout = pick("uniform", "uniform", "uniform", "grid", "close", "tied", "far")
    if layout == "grid":
        X = np.round(2 * X) / 2
    elif layout == "close":
        X[0] = X[1] + 10.0 ** -random.integers(2, 5) * random.normal(size=d)
    elif layout == "tied":
        X[0] = X[1]
        y[0] = pick(y[0], y[1])
    elif layout == "far":
        X += pick(1.5, -3)
    x_unit = pick(*[1.0] * 6, 0.01, 30.0)
    y_unit = pick(*[1.0] * 4, 1e-30, 1e4)
    kind = pick("l2", "l2", "l1", "linf", "joint", "sphere")
    biases = [None, None, None, "cover", (0, 1), (-1, 0), (0, 0), (-0.3, 2), (0.2, 1.5)]
    options = {
        "activation": pick("relu", *KINKED, Activation("leaky_relu", alpha=pick(0.4, 2.5))),
        "weights": Ball(kind, pick(1.0, 1.0, 0.3, 1 / x_unit)),
        "bias": None if kind == "joint" else pick(*biases),
        "free": pick(None, None, None, "constant", "constant", "affine", varspace.Polynomial(2)),
    }
    loss = pick(
        None, None, "Within", "Within", "Margin", "Squared", "Absolute", "Hinge", "Logistic"
    )
    y = np.where(y > 0, 1.0, -1.0) if loss in ("Margin", "Hinge", "Logistic") else y * y_unit
    if loss == "Within":
        options["loss"] = varspace.Within(pick(0.01, 0.25) * y_unit, pick(2, math.inf, 1))
    elif loss == "Margin":
        options["loss"] = varspace.Margin()
    elif loss:
        unit = y_unit if loss == "Squared" else 1.0
        options["loss"] = getattr(varspace, loss)(pick(1e-3, 0.03, 0.5) * unit)
    if random.uniform() < 0.3:
        options["sample_weight"] = np.append(1.0, random.choice([0, 0.1, 1, 1, 7], n - 1))
    return X * x_unit, y, options


def outcome(seed, depth=3):
    """A word for what happened, which starts with "fault" for a disagreement; and the share of the
    objective that is proven."""
    X, y, options = random_problem(seed)
    search_only = only_the_search(
        1 + seed % 3, by_tree=seed % 4 == 3, budget=2.0 * 3 ** (depth - 3)
    )
    try:
        with search_only, warnings.catch_warnings(action="ignore", category=UserWarning):
            fit = solve(X, y, depth=depth, tol=0.1 if seed % 10 else 0.01, **options)
    except varspace.InputError:
        return "not solved", 1.0
    exact = verify(fit, exact=True)
    if not (verify(fit) and exact and exact.enclosure[0] <= exact.enclosure[1]):
        return "fault", 1 - fit.gap
    return "rules" if certificate_of(fit).evidence else "no rules", 1 - fit.gap


@pytest.mark.parametrize(("depth", "count"), [(3, 8), (4, 4)])
def test_random_problems_pass_the_rigorous_check(depth, count):
    words = Counter(outcome(seed, depth)[0] for seed in range(count))
    assert not words["fault"]
    assert words["rules"] > count / 2


@pytest.mark.slow
@pytest.mark.parametrize(("depth", "stop"), [(3, 48), (4, 20), (5, 11)])
def test_more_random_problems_pass_the_rigorous_check(depth, stop):
    assert not [seed for seed in range(8, stop) if outcome(seed, depth)[0] == "fault"]


if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        word, share = outcome(seed, *map(int, sys.argv[3:]))
        counts[word] += 1
        if word == "fault" or share < 0.5:
            print(seed, word, share, flush=True)
    print(dict(counts))
