"""What a figure of a function shows: a solution, a network, a PyTorch module or any function."""

import copy
import math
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
from varspace.common.messages import option, spelled
from varspace.model.activations.torch_modules import ModuleFunction, is_compiled, is_module
from varspace.model.classes import as_classes
from varspace.model.network.network import Network, names_of, only_output, reordered
from varspace.plots import marks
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
    output: int | None = None  # which of a network's several outputs it is

    @property
    def outputs(self) -> int:
        return 1 if self.network is None else math.prod(self.network.output.shape[1:])

    @property
    def output_names(self) -> tuple[str, ...]:
        """Those by which `output` picks one."""
        given = self.solution.y_names if self.solution else None
        return given or tuple(f"y{k + 1}" for k in range(self.outputs))

    @property
    def has_classes(self) -> bool:
        """Whether each output stands for a class."""
        return self.solution is not None and problem_of(self.solution).loss.takes_classes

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
    if isinstance(value, Subject):
        return value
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
    if network is not None and network.output.ndim > 1:
        return Subject(network, network, kind="trained network")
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


def output(solution: Any, which: int | str) -> Subject:
    """One of several outputs, by name or by position from 0, for any figure of a function.

    The norm that a figure states is still that of all outputs together.
    """
    subject = subject_of(solution)
    if subject.network is None or subject.outputs == 1:
        raise InputError(
            f"this {subject.kind if subject.solution is None else 'fit'} has no outputs to choose "
            "from; draw it as it is"
        )
    names = subject.output_names
    if isinstance(which, str):
        place = names.index(checks.as_choice(which, "an output's name", names))
    else:
        place = checks.as_count(which, "an output's position", 0, len(names) - 1)
    network = only_output(subject.network, place)
    return replace(subject, function=network, network=network, output=place)


def check_one_output(subject: Subject) -> None:
    if subject.outputs > 1:
        raise InputError(
            f"this figure draws one output, but there are {subject.outputs}; choose one with "
            + spelled("plots.output(fit, 0)", "--y NAME")
            + ", or draw "
            + spelled("plots.fit", "--kind fit")
        )


def alone(
    value: Any, data: Data | None, box: Box | None, usual_inputs: int = 1
) -> tuple[Subject, Sample]:
    """The subject of a figure of one function, and the points to draw it with."""
    check_one_output(subject_of(value))
    return with_sample(value, data, box, usual_inputs)


def with_sample(
    value: Any, data: Data | None, box: Box | None, usual_inputs: int = 1
) -> tuple[Subject, Sample]:
    """The same for a function that may have several outputs."""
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
    y_name = next(filter(None, map(_target_name, subjects)), None)
    targets = [_targets(each.solution.y, each) for each in subjects if each.solution]

    if data is not None:
        return _given(data, subjects, sizes, names, y_name)
    if len(solutions) == 1:
        return Sample(_columns(solutions[0], names), targets[0], names, y_name)
    if solutions:
        pairs = zip(solutions, targets, strict=True)
        blocks = [np.column_stack([_columns(fit, names), y]) for fit, y in pairs]
        rows = np.unique(np.vstack(blocks), axis=0)
        return Sample(rows[:, :-1], rows[:, -1], names, y_name)
    first = reordered(networks[0], names) if networks else None
    y = np.zeros((2, *first.output.shape[1:]) if first else 2)
    return Sample(_corners(first, box, usual_inputs), y, names, y_name, is_data=False)


def _target_name(subject: Subject) -> str | None:
    if subject.output is None:
        return subject.solution.y_name if subject.solution else None
    names = subject.solution.y_names if subject.solution else None
    return names[subject.output] if names else f"y{subject.output + 1}"


def _targets(y: Array, subject: Subject) -> Array:
    """Those of its own output."""
    if subject.output is None or y.ndim == 1:
        return y
    if subject.output >= y.shape[1]:
        raise InputError(f"data has only {y.shape[1]} outputs; pass a column for each, or one")
    return y[:, subject.output]


def _given_targets(y: Any, n_rows: int, subjects: Sequence[Subject]) -> Array:
    """With as many outputs as are drawn. For several, a single column holds their classes."""
    first = next((each for each in subjects if each.output is not None), subjects[0])
    if first.outputs > 1 and checks.shape_of(y)[1:] in ((), (1,)):
        y = _marked_classes(y, n_rows, first)
    targets = _targets(checks.as_targets(y, n_rows), first)
    if targets.size != n_rows * first.outputs:
        raise InputError(
            f"y in data has {targets.size // n_rows} columns or classes; pass one for each output "
            f"that is drawn ({first.outputs})"
        )
    return targets


def _marked_classes(labels: Any, n_rows: int, subject: Subject) -> Array:
    """A column for each output. Classes go by name if the fit knows them, and else by order."""
    marked, classes = as_classes(labels, n_rows, np.arange(n_rows))
    if classes is None or not set(classes) <= set(subject.output_names):
        return marked
    return marked @ np.equal.outer(classes, subject.output_names)


def _given(
    data: Any, subjects: Sequence[Subject], sizes: set[int], names: Names | None, y_name: str | None
) -> Sample:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError("data must be a pair (X, y)")
    X = checks.as_inputs(data[0])
    if sizes - {X.shape[1]}:
        raise InputError(f"data has {X.shape[1]} inputs but the fits have {min(sizes)}")
    y = _given_targets(data[1], len(X), subjects)
    if len(given := column_names(data[1]) or ()) == 1:
        y_name = given[0]
    return Sample(X, y, column_names(data[0]) or names, y_name)


def _columns(fit: Solution, names: Names | None) -> Array:
    """Its inputs, in the order of `names` if those are its own names."""
    if fit.x_names and names and sorted(set(fit.x_names)) == sorted(names):
        return fit.X[:, [fit.x_names.index(name) for name in names]]
    return fit.X


def _corners(network: Network | None, box: Box | None, usual_inputs: int) -> Array:
    """Those of the box, or else those that the network maps to ±1."""
    if box is not None:
        ranges = checks.as_ranges(box, option("box"))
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
