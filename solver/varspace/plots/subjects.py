"""What a figure of a function shows: a solution, a network, a PyTorch module or any function."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common import checks
from varspace.common.checks import Array
from varspace.common.errors import InputError
from varspace.common.frames import Names, column_names
from varspace.model.activations.torch_modules import ModuleFunction, is_compiled, is_module
from varspace.model.network.network import Network, names_of, reordered
from varspace.plots import marks, sections
from varspace.plots.sections import Box, Sample
from varspace.results.outcome import problem_of
from varspace.results.solution import Solution
from varspace.studies.grids import values_of
from varspace.theory.trained.network import TrainedNetwork, import_network

Data = tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True)
class Subject:
    """A function, with whatever else is known of it."""

    function: Callable[[Array], Array]
    network: Network | None = None
    solution: Solution | None = None
    detail: str = ""  # what is known of its norm
    kind: str = "function"

    @property
    def is_proven(self) -> bool:
        return self.solution is not None and marks.is_proven(self.solution)

    @property
    def classifies(self) -> bool:
        return self.solution is not None and problem_of(self.solution).loss.takes_labels

    @property
    def line(self) -> Any:
        return marks.DOTTED if self.solution is None else marks.line_of(self.solution)

    @property
    def claim(self) -> str:
        return self.kind if self.solution is None else marks.claim(self.solution)


def subject_of(value: Any, name: str = "its first argument") -> Subject:
    network = value.network if isinstance(value, Solution) else value
    if isinstance(network, Network) and network.output.ndim > 1:
        raise InputError(
            f"this figure draws one output, but {name} has {network.output.shape[1]}; draw one "
            "as a function, such as lambda X: fit.network(X)[:, 0], with data or box"
        )
    if isinstance(value, Solution):
        return Subject(value.network, value.network, value, marks.norm_of(value))
    if isinstance(value, TrainedNetwork):
        return replace(subject_of(value.network), kind="trained network")
    if isinstance(value, Network):
        return Subject(value, value, detail=marks.norm_of(value), kind="network")
    if is_module(value) or is_compiled(value):
        return _of_a_module(value)
    if not callable(value):
        raise InputError(
            "this figure needs a Solution, a network, a PyTorch module or a function, but "
            f"{name} is of type {type(value).__name__}"
        )
    return Subject(partial(values_of, value))


def _of_a_module(module: Any) -> Subject:
    """No norm is stated, since a module does not say for which W and B it was trained."""
    if not is_module(module):
        module = module.module()  # of an exported program
    # PyTorch warns of its own deprecations when an exported program is copied.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        module = copy.deepcopy(module)
        for part in module.modules():
            part.training = False  # as `eval` does, which an exported program refuses
        evaluate = partial(_module_values, ModuleFunction(module))
    try:
        network = import_network(module).network
    except InputError:  # its layers cannot be read, but it can be evaluated
        network = None
    return Subject(partial(values_of, evaluate), network, kind="trained network")


def _module_values(module: ModuleFunction, X: Array) -> Array:
    try:
        return module(X)
    except ValueError as error:
        raise InputError(
            f"the module does not take points with {X.shape[1]} inputs ({error}); "
            "pass data=(X, y) with one column for each of its inputs"
        ) from error


def network_of(subject: Subject) -> Network:
    """For a figure of the neurons themselves."""
    if subject.network is None:
        raise InputError(
            f"the neurons of this {subject.kind} cannot be read; pass a Solution, a Network or a "
            "result of varspace.theory.import_network"
        )
    return subject.network


def alone(
    value: Any, data: Data | None, box: Box | None, usual_inputs: int = 1
) -> tuple[Subject, Sample]:
    """The subject of a figure of one function, and the points to draw it with."""
    subject = subject_of(value)
    sample = sample_of([subject], data, box, usual_inputs)
    return on(sample, subject), sample


def sample_of(
    subjects: Sequence[Subject], data: Data | None, box: Box | None, usual_inputs: int = 1
) -> Sample:
    """The data, each row once; failing those, two corners that set the picture's extent.

    `usual_inputs` is the number of inputs of a function, if nothing else tells it.
    """
    solutions = [subject.solution for subject in subjects if subject.solution]
    networks = [subject.network for subject in subjects if subject.network]
    sizes = {len(network.linear) for network in networks}
    if len(sizes) > 1:
        raise InputError(f"the fits have {sorted(sizes)} inputs; compare fits of the same inputs")
    names = next((fit.x_names for fit in solutions if fit.x_names), None)
    names = names or next(filter(None, map(names_of, networks)), None)
    y_name = next((fit.y_name for fit in solutions if fit.y_name), None)

    if data is not None:
        return _given(data, sizes, names, y_name)
    if len(solutions) == 1:
        return Sample(_columns(solutions[0], names), solutions[0].y, names, y_name)
    if solutions:
        blocks = [np.column_stack([_columns(fit, names), fit.y]) for fit in solutions]
        rows = np.unique(np.vstack(blocks), axis=0)
        return Sample(rows[:, :-1], rows[:, -1], names, y_name)
    first = reordered(networks[0], names) if networks else None
    return Sample(_corners(first, box, usual_inputs), np.zeros(2), names, y_name, is_data=False)


def _given(data: Any, sizes: set[int], names: Names | None, y_name: str | None) -> Sample:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError("data must be a pair (X, y)")
    X = checks.as_inputs(data[0])
    if sizes - {X.shape[1]}:
        raise InputError(f"data has {X.shape[1]} inputs but the fits have {min(sizes)}")
    y = checks.as_targets(data[1], len(X))
    (y_name,) = column_names(data[1]) or (y_name,)
    return Sample(X, y, column_names(data[0]) or names, y_name)


def _columns(fit: Solution, names: Names | None) -> Array:
    """Its inputs, in the order of `names` if those are its own names."""
    if fit.x_names and names and sorted(set(fit.x_names)) == sorted(names):
        return fit.X[:, [fit.x_names.index(name) for name in names]]
    return fit.X


def _corners(network: Network | None, box: Box | None, usual_inputs: int) -> Array:
    """Those of the box, or else those that the network maps to ±1."""
    if box is not None:
        ranges = sections.as_ranges(box)
        if network is not None:
            d = len(network.linear)
        else:
            d = len(ranges) if np.ndim(box) == 2 else usual_inputs
        if len(ranges) in (1, d):
            return np.broadcast_to(ranges, (d, 2)).T
    if network is None:
        raise InputError("functions alone do not say where to draw them; pass data=(X, y) or box")
    return network.input_shift + np.outer([-1, 1], network.input_scale)


def on(sample: Sample, subject: Subject) -> Subject:
    """The same subject, taking its inputs in the order of the sample's columns."""
    if subject.network is None or names_of(subject.network) is None:
        return subject
    network = reordered(subject.network, sample.x_names)
    return replace(subject, function=network, network=network)
