"""The rigorous checker on a bare dual, for the tests of provers."""

import math
from dataclasses import asdict

import numpy as np

from varspace import check
from varspace.check.arithmetic import BITS, rational
from varspace.check.precision import precision
from varspace.check.witness import BadWitness, Witness
from varspace.common.clock import Clock
from varspace.provers.rounding import of_order_one


def witness_for(prover, dual, goal):
    return prover.witness(*of_order_one(dual, goal), Clock(60))


def checked_height(prover, dual, witness):
    """The height that the checker derives; inf if it refuses the witness."""
    problem, (dual, scale) = prover.problem, of_order_one(dual, 1.0)
    sigma = problem.activation
    stored = {
        "X": problem.inputs, "y": problem.y, "depth": problem.depth, "bias": problem.bias,
        "activation": {"name": sigma.name, "built_in": True, "parameters": sigma.parameters},
        "weights": asdict(problem.weights), "free": None, "loss": None, "rescale": False,
    }  # fmt: skip
    with np.errstate(all="ignore"), precision(BITS):
        posed, arrays = check.read({"problem": stored}), Witness(witness, lambda: None)
        totals = posed.totals(rational(dual)), posed.totals(dual)
        try:
            return check.height(posed, *totals, prover.method, arrays) / scale
        except BadWitness:
            return math.inf
