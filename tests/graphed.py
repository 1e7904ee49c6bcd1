"""The bound by graph Laplacians, whether or not the schedule would have chosen it."""

from dataclasses import replace

import numpy as np

from varspace.bounds.laplacians.prover import Laplacians
from varspace.common.clock import Clock
from varspace.results.outcome import problem_of


def best_graphs(problem, seconds=5.0):
    """The highest lower bound that the search proves, and its certificate if it is above 0."""
    prover = Laplacians(problem)
    best = (0.0, None)
    with np.errstate(all="ignore"):
        for progress in prover.search(seconds, Clock()):
            if (certificate := progress.certificate) is not None:
                bound = prover.lower_bound(certificate.dual, certificate.height)
                best = (bound, certificate) if bound > best[0] else best
    return best


def with_graphs(fit, seconds=5.0):
    """The fit with that bound in place of its own, or None if there is none above 0."""
    if not Laplacians.applies(problem_of(fit)):
        return None
    bound, certificate = best_graphs(problem_of(fit), seconds)
    if certificate is None:
        return None
    return replace(fit, _certificate=certificate, lower_bound=bound, status="converged")
