"""For each method of proof, a fit that it proves and the witness of that fit."""

import json
from functools import cache

import numpy as np
import pytest

from cases import surface, wave
from checked import repair_for
from varspace import Within, solve
from varspace.bounds.boxes import prover as boxes
from varspace.bounds.laplacians.prover import Laplacians
from varspace.bounds.witness import height_witness
from varspace.common.clock import Clock
from varspace.results import storage
from varspace.results.outcome import certificate_of, problem_of

FIVE = [-1, -0.5, 0, 0.5, 1]
ON_SPHERE = {"weights": "sphere"}


@cache
def witnessed(method):
    """A fit by that method, its JSON and its witness."""
    X, y = surface(7, 2)
    with pytest.MonkeyPatch.context() as patch:
        if method == "through_relu":
            patch.setattr(boxes.Boxes, "applies", staticmethod(lambda problem: False))
        if method == "semidefinite":
            patch.setattr(Laplacians, "applies", staticmethod(lambda problem: False))
        fit = {
            "line": lambda: solve(*wave(6), "abs", loss=Within(0.1), free="constant"),
            "ramps": lambda: solve(*wave(6), depth=3),
            "cones": lambda: solve(*surface(44, 2), "leaky_relu", free="affine"),
            "boxes": lambda: solve(*wave(4), "gelu"),
            "boxes on a sphere": lambda: solve(X, y + 1, bias=(0.2, 0.4), **ON_SPHERE),
            "boxes without 0": lambda: solve(X[:5], y[:5], "relu_power", bias=(0.2, 0.4)),
            "patterns on a sphere": lambda: solve(
                FIVE, [1, 1, 1, 1, 1], bias=(-0.5, 0.5), **ON_SPHERE
            ),
            "rules": lambda: solve(X, y, depth=3, weights="l1"),
            "rules by a tree": lambda: solve(*surface(7, 3), "abs", 3),
            "semidefinite": lambda: solve(*surface(6, 8), depth=4),
            "through_relu": lambda: solve(X, y, "softplus", free="constant"),
            "variation": lambda: solve(*wave(5), "tanh", 3),
            "lipschitz": lambda: solve(X[:4], y[:4], "gelu", 3, proof="none"),
            "laplacians": lambda: solve(X[:5], y[:5], "tanh", 3),
        }[method]()
    assert fit.stats["proof"] == method.split()[0]
    problem, document = problem_of(fit), json.loads(storage.encode(fit))
    witness = height_witness(problem, certificate_of(fit), np.ones(len(fit.y)), Clock())
    return fit, document, witness | repair_for(fit, document)


TREES = ["cones", "boxes", "rules", "boxes on a sphere", "boxes without 0"]
METHODS = ["line", "ramps", *TREES, "semidefinite", "through_relu", "variation", "lipschitz"]
METHODS += ["laplacians", "rules by a tree"]
