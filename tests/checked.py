"""The rigorous checker on a bare dual, for the tests of provers, and saved fits made by hand."""

import json
import math
from dataclasses import asdict

import numpy as np

from varspace.bounds.rounding import of_order_one
from varspace.check import arguments
from varspace.check.core.duality import Dual
from varspace.check.core.errors import BadWitness
from varspace.check.core.exact import rationals
from varspace.check.core.fit_file import read_fit
from varspace.check.core.precision import checking
from varspace.check.core.witness import Witness
from varspace.common.clock import Clock
from varspace.results.outcome import problem_of
from varspace.results.repair_witness import repair_witness


def witness_for(prover, dual, goal):
    return prover.witness(*of_order_one(dual, goal), Clock(60))


def checked_height(prover, dual, witness):
    """The height that the checker derives; inf if it refuses the witness."""
    problem = prover.problem
    dual, scale = of_order_one(dual, 1.0)
    document = by_hand(problem.inputs[:, 0], problem.y, None, dual)
    document["problem"] |= {
        "X": problem.inputs.tolist(),
        "depth": problem.depth,
        "bias": problem.bias,
        "weights": asdict(problem.weights),
    }
    document["problem"]["activation"] |= {
        "name": problem.activation.name,
        "parameters": dict(problem.activation.parameters),
    }
    no_layers = [[]] * (problem.depth - 1)
    zeros = [0.0] * problem.d
    document["network"] |= {"weights": no_layers, "scales": no_layers}
    document["network"] |= {"linear": zeros, "input_shift": zeros}
    with checking():
        posed = read_fit(json.dumps(document).encode()).problem
        totals = Dual(posed.totals(rationals(dual)), posed.totals(dual))
        try:
            return arguments.height(prover.method, posed, totals, Witness(witness)).bound / scale
        except BadWitness:
            return math.inf


def repair_for(fit, document):
    """The arrays that repair the document's network, with the fit's neurons as spare atoms."""
    with checking():
        saved = read_fit(document)
    return repair_witness(problem_of(fit), fit.network, saved, Clock())


def by_hand(x, y, loss, dual, neurons=(), free=None, weights=None, **network):
    """The JSON of ReLU at depth 2 on a line. Each neuron is (w, b, output)."""
    w, b, output = np.reshape(neurons, (-1, 3)).T
    document = {
        "format": "varspace-fit",
        "version": 2,
        "problem": {
            "X": [[at] for at in x], "y": y, "loss": loss, "free": free, "sample_weight": weights,
            "activation": {"name": "relu", "built_in": True, "parameters": {}}, "depth": 2,
            "weights": {"kind": "l2", "radius": 1.0}, "bias": [-1.0, 1.0], "rescale": False,
        },
        "network": {
            "weights": [w[:, None]], "bias": b, "output": output, "scales": [np.ones(len(b))],
            "linear": [0.0], "intercept": 0.0, "input_shift": [0.0],
        } | network,
        "certificate": {"dual": dual},
    }  # fmt: skip
    return json.loads(json.dumps(document, default=lambda array: array.tolist()))


def with_penalty(kind, penalty):
    return {"kind": kind, "penalty": penalty}
