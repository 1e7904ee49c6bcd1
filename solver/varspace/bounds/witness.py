"""The arrays from which the checker derives a certificate's lower bound."""

from dataclasses import replace

import numpy as np
from scipy.special import entr

from varspace.bounds.base import NO_METHOD, Certificate, Witness
from varspace.bounds.catalogue import prover_for
from varspace.bounds.line.knots import Knots
from varspace.bounds.line.sweep import Sweep
from varspace.bounds.separate import Separate, parts_in
from varspace.common.checks import Array
from varspace.common.clock import Clock
from varspace.common.errors import NumericalError
from varspace.common.tolerances import EPSILON, NOISE
from varspace.model.losses.entropy import Entropic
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
    multiple = 0.0
    if isinstance(problem.misfit, Entropic):
        errors = np.abs(problem.misfit.errors_of(scaled.dual))
        multiple = _most_entropy(errors / row_weights[:, None], row_weights)
    return _argument(problem, scaled, clock) | {"multiple": np.array(multiple)}


def _argument(problem: Problem, certificate: Certificate, clock: Clock) -> Witness:
    """Its name and its arrays, for a certificate that is of order one."""
    prover = prover_for(certificate, problem)
    if prover is None or not prover.can_recheck(certificate):
        raise NumericalError(f"the method {certificate.method!r} does not reach this problem")
    if isinstance(prover, Separate):
        found = _of_each_output(prover.single, certificate, clock)
    elif problem.sigma.is_linear and not problem.has_several_outputs:
        found = {}
    else:
        roomy = replace(certificate, height=certificate.height * (1 + _ROOM))
        try:
            found = prover.witness_of(roomy, clock)
        except ValueError as error:
            raise NumericalError("the certificate's height cannot be proven") from error
    # The sweep proves all that comparing the knots does.
    if found.get("method") == Knots.method:
        found["method"] = np.array(Sweep.method)
    argument = Sweep.method if isinstance(prover, Knots) else prover.method
    return found | {"argument": np.array(argument)}


def _of_each_output(single: Problem, certificate: Certificate, clock: Clock) -> Witness:
    """A column that has no certificate of its own gets the trivial bound."""
    rows, outputs = certificate.dual.shape
    duals = np.zeros((outputs, rows))
    multiples = np.ones(outputs)
    witness = {f"output_{t}_argument": np.array(NO_METHOD) for t in range(outputs)}
    for t, part in parts_in(certificate).items():
        if part.column.any():
            duals[t] = part.certificate.dual
            multiples[t] = part.multiple
            own = _argument(single, part.certificate, clock)
            witness |= {f"output_{t}_{name}": array for name, array in own.items()}
    return witness | {"duals": duals, "multiples": multiples}


def _most_entropy(shares: Array, row_weights: Array) -> float:
    """The multiple of the dual with the best value under an entropy, at any height.

    A row of `shares`, times the multiple, holds the probabilities of the wrong classes.
    """
    from scipy.optimize import minimize_scalar  # slow to load, for every command

    largest = shares.sum(axis=1).max()
    if not largest > 0:
        return 0.0

    def lost(top: float) -> float:
        wrong = top * shares / largest
        return -float(row_weights @ (entr(wrong).sum(axis=1) + entr(1 - wrong.sum(axis=1))))

    best = minimize_scalar(lost, bounds=(0, 1), method="bounded", options={"xatol": EPSILON})
    return float(best.x / largest)
