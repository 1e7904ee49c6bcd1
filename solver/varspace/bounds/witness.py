"""The arrays from which the checker derives a certificate's lower bound."""

from dataclasses import replace

import numpy as np
from scipy.special import entr

from varspace.bounds.base import NO_METHOD, Certificate, Witness
from varspace.bounds.catalogue import prover_for
from varspace.bounds.line.knots import Knots
from varspace.bounds.line.sweep import Sweep
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.errors import NumericalError
from varspace.common.tolerances import EPSILON, NOISE
from varspace.model.problem import Problem

_ROOM = 20 * NOISE  # above the stated height, so that a tree closes even if that is attained
NO_ARGUMENT: Witness = {"argument": np.array(NO_METHOD), "multiple": np.array(0.0)}


def height_witness(
    problem: Problem, certificate: Certificate, row_weights: Array, clock: Clock
) -> Witness:
    """Raises NumericalError if the prover does not reach the stated height again."""
    if certificate.method == NO_METHOD or not certificate.dual.any():
        return NO_ARGUMENT
    scaled = certificate.of_order_one()
    roomy = replace(scaled, height=scaled.height * (1 + _ROOM))
    prover = prover_for(certificate, problem)
    if prover is None or not prover.can_recheck(scaled):
        raise NumericalError(f"the method {certificate.method!r} does not reach this problem")
    try:
        found = {} if problem.sigma.is_linear else prover.witness_of(roomy, clock)
    except ValueError as error:
        raise NumericalError(f"the height {certificate.height!r} cannot be proven") from error
    # The sweep proves all that comparing the knots does.
    if found.get("method") == Knots.method:
        found["method"] = np.array(Sweep.method)
    argument = Sweep.method if isinstance(prover, Knots) else prover.method
    multiple = 0.0
    if problem.loss.kind == "logistic":
        multiple = _most_entropy(np.abs(scaled.dual) / row_weights, row_weights)
    return found | {"argument": np.array(argument), "multiple": np.array(multiple)}


def _most_entropy(shares: Array, row_weights: Array) -> float:
    """The multiple of the dual with the best value under the logistic loss, at any height."""
    from scipy.optimize import minimize_scalar  # slow to load, for every command

    largest = shares.max()

    def lost(top: float) -> float:
        scaled = top * shares / largest
        return -float(row_weights @ (entr(scaled) + entr(1 - scaled)))

    best = minimize_scalar(lost, bounds=(0, 1), method="bounded", options={"xatol": EPSILON})
    return float(best.x / largest)
