"""The lower bound on the width, against closed forms and every subset of the tight atoms."""

import itertools
import json
import pickle

import numpy as np
import pytest
from scipy.optimize import nnls

import varspace
from planted import scattered
from varspace import studies

X = np.linspace(-1, 1, 9)


def wave(X):
    return np.sin(3 * X[:, 0]) + X[:, -1] ** 2


@pytest.mark.parametrize(
    ("y", "knots"), [(X**2, 4), (X**3, 4), ((-1.0) ** np.arange(9), 7), (np.abs(X - 0.1), 1)]
)
@pytest.mark.parametrize("activation", ["relu", "abs"])
def test_the_knots_are_counted_and_proven(y, knots, activation):
    fit = varspace.solve(X, y, activation=activation, free="affine")

    assert fit.least_width == (knots, "knots")
    assert fit.least_width.is_proven
    assert f"Proven: the width {knots} is the least of any interpolant" in fit.summary()


def test_rounding_is_not_taken_for_a_knot():
    x = np.sort(np.random.default_rng(0).uniform(-1, 1, 2000))
    fit = varspace.solve(x, 0.3 * x + np.abs(x - 0.1) / 7 + 0.7)

    assert fit.least_width == (1, "knots")
    assert "no interpolant has a width below 1," in fit.summary()


@pytest.mark.parametrize("options", [{}, {"activation": "tanh"}, {"loss": varspace.Squared(0.01)}])
def test_independent_tight_atoms_are_evidence_and_no_proof(options):
    points = scattered(8, 2, 1)
    fit = varspace.solve(points, wave(points), **options)

    assert fit.least_width == (fit.widths[0], "searched atoms")
    assert not fit.least_width.is_proven
    assert f"but no proof: the width {fit.widths[0]} is the least" in fit.summary()


def fewest_cells(fit, points):
    """For weights="linf": the fewest cells of the arrangement whose tight corners can fit."""
    design = np.column_stack([points, np.ones(len(points))])
    planes = np.vstack([design, np.eye(3), np.eye(3)])
    offsets = np.repeat([0.0, 1.0, -1.0], [len(design), 3, 3])
    triples = map(list, itertools.combinations(range(len(planes)), 3))
    corners = np.array(
        [np.linalg.solve(planes[t], offsets[t]) for t in triples if np.linalg.cond(planes[t]) < 1e9]
    )
    corners = np.unique(corners[np.isclose(np.abs(corners).max(axis=1), 1)].round(12), axis=0)
    inputs = design @ corners.T
    heights = fit.dual @ inputs.clip(0)
    is_tight = np.abs(heights) > 1 - 1e-6
    inputs = inputs[:, is_tight]
    atoms = inputs.clip(0) * np.sign(heights[is_tight])
    cells = {
        frozenset(
            np.flatnonzero((inputs.T * sides > -1e-9).all(axis=1) & (sign * heights[is_tight] > 0))
        )
        for sides in itertools.product([-1, 1], repeat=len(design))
        for sign in (-1, 1)
    }
    cells = [cell for cell in cells if not any(cell < other for other in cells)]
    for count in itertools.count(1):
        for chosen in itertools.combinations(cells, count):
            if nnls(atoms[:, list(frozenset.union(*chosen))], fit.y)[1] < 1e-8:
                return count


@pytest.mark.parametrize("seed", range(8))
def test_the_bound_and_the_width_enclose_the_least_width(seed):
    points = scattered(7, 2, seed)
    fit = varspace.solve(points, wave(points), weights="linf")

    assert fit.least_width.basis == "listed atoms"
    assert fit.least_width.at_least <= fewest_cells(fit, points) <= fit.widths[0]


@pytest.mark.parametrize(
    "options", [{"depth": 3}, {"loss": varspace.Absolute(0.1)}, {"proof": "none"}], ids=str
)
def test_nothing_is_said_without_a_basis(options):
    points = scattered(8, 2, 1)
    fit = varspace.solve(points, wave(points), **{"proof": "auto", "tol": 1e-2} | options)

    assert fit.least_width is None
    assert "the width" not in fit.summary()


def test_it_is_saved_and_pickled(tmp_path):
    points = scattered(8, 2, 1)
    fit = varspace.solve(points, wave(points))
    copy = pickle.loads(pickle.dumps(fit))
    fit.save(tmp_path / "fit.json")

    assert fit.least_width is not None
    assert varspace.load(tmp_path / "fit.json").least_width == copy.least_width == fit.least_width


def test_a_file_cannot_claim_a_proof(tmp_path):
    path = tmp_path / "fit.json"
    points = scattered(8, 2, 1)
    varspace.solve(points, wave(points)).save(path)
    document = json.loads(path.read_text())
    document["result"]["least_width"]["basis"] = "knots"
    path.write_text(json.dumps(document))

    assert varspace.load(path).least_width is None


def test_a_narrower_network_does_not_inherit_the_evidence():
    points = scattered(12, 2)
    narrow = varspace.narrowest(fit := varspace.solve(points, wave(points)), 0.2)

    assert narrow.widths < fit.widths
    assert narrow.least_width is None


def test_a_study_records_it(tmp_path):
    path = tmp_path / "widths.csv"
    studies.widths([6], family="zigzag", free="affine", trials=1, out=path, workers=1)
    (row,) = studies.load(path).rows

    assert (row["least_width"], row["least_width_basis"]) == (row["width_1"], "knots")
