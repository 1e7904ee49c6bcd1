"""The two semidefinite programmes: for the height of a given dual, and for the best dual."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from varspace.bounds.semidefinite.certify import Multipliers
from varspace.bounds.semidefinite.layers import Matrix, Relaxation
from varspace.bounds.semidefinite.moments import Moments, Rule
from varspace.bounds.semidefinite.with_scs import Iterate, Schedule, iterates
from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.model.problem import Problem

_MASS = 0.3  # for a given dual: as in the other programme, so that one schedule suits both


@dataclass(frozen=True)
class Guess:
    """A dual with an entry for each point, and multipliers that nearly prove h_L(dual) ≤ 1."""

    dual: Array
    sides: list[list[Multipliers]]  # for p and for −p
    ends_pass: bool


def for_height(
    moments: Moments, dual: Array, schedule: Schedule, clock: Clock
) -> Iterator[tuple[list[Multipliers], bool]]:
    """Maximise dual·E[z], which should come to about 1. Says also whether a pass has ended."""
    rules: dict[Hashable, Rule] = {"mass": Rule("z", moments.mass, offset=-_MASS)}
    rules |= {(0, name): rule for name, rule in moments.rules.items()}
    cost = -dual @ moments.outputs
    for iterate in iterates(cost, 0 * cost, rules, schedule, clock):
        yield _multipliers(moments, iterate, 0), iterate.ends_pass


def for_dual(
    problem: Problem,
    relaxation: Relaxation,
    place: Indices,
    norm: float,
    schedule: Schedule,
    clock: Clock,
) -> Iterator[Guess]:
    """Minimise the mass of two mixtures, one added and one subtracted, plus the cost of the loss.

    Point i lies on row `place[i]` of the relaxation, or on none if that is −1. `norm` is about the
    minimum. The variables are the two sets of moments, the free part, and the cone's u, e and z.
    """
    moments = Moments(relaxation)
    n = len(place)
    is_placed = place >= 0
    units = norm * np.where(is_placed, relaxation.units[place], relaxation.units.max())
    cone = problem.misfit.conic_form()
    cone = replace(cone, slacks=sparse.csr_array(cone.slacks).toarray()).in_units(units, norm)
    points = sparse.eye_array(len(cone.target), format="csr")
    fitted = points[:, :n] @ sparse.diags_array(1.0 * is_placed) @ moments.outputs[place]
    columns = [
        fitted,
        -fitted,
        points[:, :n] @ np.linalg.qr(problem.free_basis / units[:, None])[0],
        cone.slacks,
        np.diag(np.sqrt(cone.softness))[:, cone.softness > 0],
        np.diag(cone.radii)[:, cone.radii > 0],
    ]
    ends = np.cumsum([block.shape[1] for block in columns])
    identity = sparse.eye_array(ends[-1], format="csr")
    up, down, _, slack, error, ball = (
        identity[start:end] for start, end in zip([0, *ends[:-1]], ends, strict=True)
    )
    equations = sparse.hstack([sparse.csr_array(block) for block in columns])
    rules: dict[Hashable, Rule] = {"fit": Rule("z", equations, offset=-cone.target)}
    rules |= _limits(slack, cone.ceiling, ball)
    for side, own in enumerate((up, down)):
        rules |= {(side, k): replace(r, matrix=r.matrix @ own) for k, r in moments.rules.items()}
    cost = (moments.mass @ (up + down)).toarray()[0] + cone.price @ slack
    for iterate in iterates(cost, error.sum(axis=0), rules, schedule, clock):
        sides = [_multipliers(moments, iterate, side) for side in range(2)]
        yield Guess(iterate.duals["fit"][:n] * (norm / units), sides, iterate.ends_pass)


def _limits(slack: Matrix, ceiling: Array, ball: Matrix) -> dict[Hashable, Rule]:
    """0 ≤ u ≤ ceiling and ‖z‖ ≤ 1."""
    capped = np.flatnonzero(ceiling < np.inf)
    size = 1 + ball.shape[0]
    cone = sparse.vstack([sparse.csr_array((1, ball.shape[1])), ball])
    return {
        "floor": Rule("l", slack),
        "ceiling": Rule("l", -slack[capped], offset=ceiling[capped]),
        "ball": Rule("q", cone, (size,), np.eye(size)[0]),
    }


def _multipliers(moments: Moments, iterate: Iterate, side: int) -> list[Multipliers]:
    return moments.multipliers({name: iterate.duals[side, name] for name in moments.rules})
