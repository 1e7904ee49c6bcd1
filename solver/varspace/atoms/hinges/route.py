"""One solve on a line from start to finish."""

from collections.abc import Callable

import numpy as np

from varspace.atoms.hinges.layer import Layer, fitted, layer_of, merged
from varspace.atoms.hinges.polyline import polyline
from varspace.atoms.hinges.programme import Programme
from varspace.common.checks import Array
from varspace.common.clock import Clock, OutOfTime
from varspace.common.errors import Interrupted
from varspace.common.settings import Settings
from varspace.engine import feasibility
from varspace.engine.run import run
from varspace.master.form import SolverFailure
from varspace.master.programme import OutOfReach, with_best_free_part
from varspace.model import arrangement
from varspace.model.formulas import kink
from varspace.model.network import Network, neurons_of
from varspace.model.neurons import Neurons
from varspace.model.problem import Problem
from varspace.provers import certificate as proofs
from varspace.provers.certificate import Certificate
from varspace.pruning.pruner import Pruner
from varspace.results.outcome import Round
from varspace.results.solution import Solution

_BOLD_POINTS = 5_000  # up to here, merging every pair is tried first
_PRUNED_ROWS = 40


def solve_on_a_line(
    problem: Problem, settings: Settings, observer: Callable[[Round], None] | None = None
) -> Solution:
    """`problem` must pass `is_on_a_line`."""
    if feasibility.needs_no_neurons(problem, with_best_free_part(problem, 0 * problem.y)):
        return run(problem, settings)
    clock, stopped = Clock(settings.time_limit), None
    try:
        network, dual, unmerged = _minimise(problem, clock)

        def solution(certificate: Certificate, status: str) -> Solution:
            bound = proofs.lower_bound(problem, certificate)
            bound = feasibility.capped(problem, bound, network.norm, settings.tol)
            is_closed = network.norm - bound <= settings.tol * network.norm
            return Solution(
                problem, network, certificate, bound, dual, "optimal" if is_closed else status,
                settings.tol, (unmerged,), (Round(network.norm, bound, bound),),
            )  # fmt: skip

        stopped = solution(Certificate.trivial(problem), "stopped")
        clock.check()
        proven = solution(proofs.prove(problem, "line", dual, 1.0, clock, "full")[0], "converged")
        stopped = proven
        if observer is not None:
            observer(proven.history[-1])
        return proven
    except KeyboardInterrupt:
        raise Interrupted(stopped) from None
    except (OutOfTime, SolverFailure):
        if stopped is not None:
            return stopped
        if clock.remaining > 0:
            raise feasibility.beyond_precision(problem) from None
        raise TimeoutError(
            f"no network fitted within time_limit={settings.time_limit:g} seconds; raise it"
        ) from None


def _minimise(problem: Problem, clock: Clock) -> tuple[Network, Array, int]:
    """The network, the dual, and the width before merging."""
    line = polyline(problem)
    _check_reach(problem)
    programme = Programme(problem, line, clock)
    unmerged, dual = layer_of(problem, line.x, programme.solve()), np.zeros(len(problem.y))
    dual[line.rows] = programme.dual()
    for wary in (False, True) if len(line.x) <= _BOLD_POINTS else (True,):
        clock.check()
        layer = merged(problem, line.x, unmerged, wary=wary)
        network = _network(problem, *fitted(problem, line, programme, layer))
        if _fits(problem, network):
            if len(problem.y) <= _PRUNED_ROWS and not _has_fewest_knots(problem):
                network = _pruned(problem, network, dual, clock)
            return network, dual, max(len(unmerged.output), *network.widths)
    raise SolverFailure("rounding keeps the network from fitting")


def _network(problem: Problem, layer: Layer, free: Array) -> Network:
    layer = layer.take(np.argsort(layer.knots, kind="stable"))
    blank = problem.network(Neurons.none(1, 2), np.zeros(0), np.zeros(problem.free_basis.shape[1]))
    return Network(
        problem.activation, [layer.theta[:, :1] + 0.0], layer.theta[:, 1] + 0.0,
        [np.ones(len(layer.output))], layer.output,
        intercept=free[1] + 0.0, linear=free[:1] + 0.0,
        input_shift=blank.input_shift, input_scale=blank.input_scale,
    )  # fmt: skip


def _fits(problem: Problem, network: Network) -> bool:
    missed = np.abs(network(problem.X) - problem.y).max()
    return bool(missed <= problem.slack) and network.widths[0] <= len(problem.y)


def _has_fewest_knots(problem: Problem) -> bool:
    return problem.bias == "cover" and problem.free == "affine"


def _pruned(problem: Problem, network: Network, dual: Array, clock: Clock) -> Network:
    """Among tied minimisers, the general pruner sometimes slides to a narrower one."""
    if network.widths[0] < 2:
        return network
    pruner = Pruner(problem, neurons_of(network), network.output.copy(), dual, clock)
    pruner.simplify()
    other = problem.network(pruner.fit.neurons, pruner.fit.weights, pruner.fit.free)
    is_better = other.widths < network.widths and other.norm <= network.norm * (1 + 2e-9)
    return other if is_better and _fits(problem, other) else network


def _check_reach(problem: Problem) -> None:
    """Refuse data outside the span of the atoms. Only three kinds of class have any."""
    box, (left, right), y = problem.parameters, problem.sigma.at_zero, problem.y
    if left == right or box.low == box.high:  # linear neurons, or all knots at 0
        corners = arrangement.line_vertices(box, np.zeros(0))
        atoms = kink((left, right), problem.design @ corners.T)
        span = np.hstack([atoms / (np.abs(atoms).max() or 1.0), problem.free_basis])
        missed = y - span @ np.linalg.lstsq(span, y)[0]
    elif left == 0 and box.high == 0 and problem.free is None:  # every neuron vanishes at 0
        missed = y * (problem.inputs[:, 0] == 0)
    else:
        return
    if (distance := float(np.abs(missed).max())) > problem.slack / 10:
        raise feasibility.unreachable(problem, OutOfReach(missed, distance), True)
