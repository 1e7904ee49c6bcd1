"""The figure that suits a fit, whatever its number of inputs."""

from typing import Any

from matplotlib.axes import Axes

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.io.output import PathLike
from varspace.plots import curves, legends, marks, planes
from varspace.plots.files import save
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution


def fit(
    solution: Solution,
    ax: Axes | None = None,
    *,
    neurons: bool = True,
    terms: bool = False,
    band: bool | None = None,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
) -> Axes:
    """A curve for d = 1; `contours` for d = 2, or the `boundary` of a classifier; else `slices`.

    neurons  mark where each first-layer neuron's input is 0 (d ≤ 2)
    terms    draw each last-layer neuron times its output weight (d = 1)
    band     shade the range of all minimisers (d = 1); None does so where it is exact and quick
    """
    problem = problem_of(marks.as_solution(solution))
    neurons = checks.as_flag(neurons, option("neurons"))
    terms = checks.as_flag(terms, option("terms"))
    band = None if band is None else checks.as_flag(band, option("band"))
    if problem.d == 1:
        return curves.curve(solution, ax, neurons, terms, band, legends.look(label, color, legend))
    if terms or band:
        raise InputError(
            option("terms")
            + " and "
            + option("band")
            + f" need one input, but d = {problem.d}; leave them out"
        )
    look: dict[str, Any] = {"label": label, "color": color, "legend": legend}
    if problem.d > 2:
        return curves.slices(solution, ax, **look)
    draw = planes.boundary if problem.loss.takes_labels else planes.contours
    return draw(solution, ax, neurons=neurons, **look)


def save_fit(solution: Solution, path: PathLike) -> None:
    """Draw `fit` one column wide and `save` it."""
    save(fit(solution), path)
