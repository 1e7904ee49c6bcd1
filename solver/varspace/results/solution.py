"""The object that `solve` returns and `load` reads back."""

import numpy as np

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.printing import printable
from varspace.io.output import write_atomically
from varspace.model.activations.activation import Activation
from varspace.model.network.network import with_names
from varspace.results import report, storage
from varspace.results.outcome import Outcome
from varspace.results.storage import FilePath

_LISTED_NEURONS = 100


class Solution(Outcome):
    """A network, and what is proven about it. Made by `solve` or `load`, never directly.

    network          the pruned network, in normal form
    norm, objective  upper bounds on the minimum, recomputed from the network
    lower_bound      proven, on the objective, over all networks of this depth
    gap              (objective − lower_bound) / objective
    status           "optimal" (gap ≤ tol), "converged" (search finds nothing better, but the proof
                     is open), "restricted" (refine=False) or "stopped" (time limit or Ctrl-C)
    residual         max |f(x_i) − y_i|; for labels, the most by which y_i·f(x_i) falls short of 1
    dual             the master programme's p, one entry per row, with |p·a| = 1 at the neurons
    widths, width_bounds, unmerged_widths    per hidden layer; the last before merging
    least_width      at depth 2, None or (at_least, basis): no minimiser has fewer neurons, on that
                     basis, which `is_proven` or not
    history          (objective, estimate, lower_bound) by round; the estimate is not proven
    stats            "rounds", "atoms", "proof" (the method's name) and "seconds" (by stage)
    X, y, options, tol, x_names, y_name      the problem, without the rows of weight 0

    With T outputs, y and `dual` have shape (N, T), and `y_names` names the outputs or the classes.
    The length of a row then takes the place of each absolute value.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "network", with_names(self.network, self.x_names))

    @printable
    def summary(self, neurons: int | None = _LISTED_NEURONS) -> str:
        """The figures, what is proven, and up to `neurons` neurons per layer (None for all)."""
        return report.as_text(
            self, None if neurons is None else checks.as_count(neurons, "neurons", 0)
        )

    def save(self, path: FilePath) -> None:
        """Write problem, network and certificate as JSON, atomically."""
        write_atomically(path, storage.encode(self))

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return (
            f"<Solution: {self.status}, norm {self.norm:.9g}, gap {self.gap:.2g}, "
            f"widths {self.widths}>"
        )

    def _repr_html_(self) -> str:
        return report.as_html(self, _LISTED_NEURONS)


def load(path: FilePath, activation: Activation | None = None) -> Solution:
    """Read a saved solution. Its status and lower bound are as stored; `verify` rechecks them.

    A fit made with your own activation needs it again, since files hold no code.
    """
    fit = Solution(**storage.decode(storage.read_document(path), path, activation))
    with np.errstate(all="ignore"):
        if not np.isfinite([fit.residual, fit.objective]).all():
            raise InputError(
                f"{path} is damaged (its network overflows on its own data); save the fit again"
            )
    return fit
