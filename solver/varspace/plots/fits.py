"""The figure that suits a fit, whatever its number of inputs."""

from functools import partial
from typing import Any

from matplotlib.axes import Axes

from varspace.common import checks
from varspace.common.errors import InputError
from varspace.common.messages import option, spelled
from varspace.io.output import PathLike
from varspace.plots import classes, curves, legends, outputs, planes, subjects
from varspace.plots.band import over_a_plane
from varspace.plots.files import save
from varspace.plots.sections import Box
from varspace.plots.subjects import Data
from varspace.results.solution import Solution


def fit(
    solution: Any,
    ax: Axes | None = None,
    *,
    neurons: bool = True,
    terms: bool = False,
    band: bool | None = None,
    box: Box | None = None,
    data: Data | None = None,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
    **style: Any,
) -> Axes:
    """A curve for d = 1; `contours` for d = 2, or the `boundary` of a classifier; else `slices`.

    Several outputs get a curve each for d = 1. Otherwise classes get their `regions`, and other
    outputs a panel each, of which the first is returned. For those, `ax` may hold several axes.

    solution  a solution, a network, a result of `import_network`, a PyTorch module or a function
    neurons   mark where each first-layer neuron's input is 0 (d ≤ 2)
    terms     draw each last-layer neuron times its output weight (d = 1)
    band      shade the range of the minimisers (d = 1), or draw its width in place of the contours
              and the neurons (d = 2); None does so for d = 1 where it is exact and quick
    box       where to draw: one range (low, high), or one for each input
    data      (X, y) to draw; by default those of the solution
    style     goes on to the figure that is chosen, and from there to Matplotlib
    """
    subject, sample = subjects.with_sample(solution, data, box)
    d = sample.X.shape[1]
    neurons = checks.as_flag(neurons, option("neurons"))
    terms = checks.as_flag(terms, option("terms"))
    band = None if band is None else checks.as_flag(band, option("band"))
    if subject.outputs > 1 and (terms or band):
        raise InputError(
            option("band" if band else "terms")
            + f" is drawn for one output, but there are {subject.outputs}; choose one with "
            + spelled("plots.output(fit, 0)", "--y NAME")
        )
    if d == 1:
        look = legends.look(label, color, legend, **style)
        if subject.outputs > 1:
            return outputs.curves(subject, sample, ax, look, box=box, neurons=neurons)
        return curves.curve(
            subject, sample, ax, look, box=box, neurons=neurons, terms=terms, band=band
        )
    if terms:
        raise InputError(option("terms") + f" needs one input, but d = {d}; leave it out")
    if band and d > 2:
        raise InputError(option("band") + f" needs one input or two, but d = {d}; leave it out")
    if band:
        look = legends.look(label, color, legend)
        return over_a_plane(subject, sample, ax, look, box=box, **style)
    style.update(box=box, data=data, label=label, color=color, legend=legend)
    if subject.outputs > 1 and subject.has_classes:
        return classes.regions(solution, ax, neurons=neurons and d == 2, **style)
    if subject.outputs > 1:
        return outputs.panels(subject, ax, partial(fit, neurons=neurons, **style), label)
    if d > 2:
        return curves.slices(solution, ax, **style)
    draw = planes.boundary if subject.classifies else planes.contours
    return draw(solution, ax, neurons=neurons, **style)


def save_fit(solution: Solution, path: PathLike) -> None:
    """Draw `fit` one column wide and `save` it."""
    save(fit(solution), path)
