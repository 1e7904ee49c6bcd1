"""The arguments. Each proves a bound H on the height h(q), the largest |q·a| over all atoms a.

To add one, write a file with `applies` and `height`, and list it in ARGUMENTS. It must be valid
whatever the witness holds. It sees neither the loss nor the network. With several outputs q is a
matrix, and its height is the largest ‖qᵀa‖₂.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from varspace.check.arguments import (
    boxes,
    cones,
    laplacians,
    line,
    lipschitz,
    ramps,
    ranges,
    rules,
    semidefinite,
    separate,
    simplices,
    through_relu,
    variation,
)
from varspace.check.core.duality import Dual
from varspace.check.core.errors import require
from varspace.check.core.problem import Problem
from varspace.check.core.witness import Witness


@dataclass(frozen=True)
class Argument:
    scope: str  # in words, the problems to which it applies
    applies: Callable[[Problem], bool]
    height: Callable[[Problem, Dual, Witness], float]  # ∞ if the witness proves nothing
    needs_arrays: bool = True
    takes_one_output: bool = True
    takes_several_outputs: bool = False

    def takes(self, dual: Dual) -> bool:
        return self.takes_one_output if dual.exact.ndim == 1 else self.takes_several_outputs


class Height(NamedTuple):
    bound: float  # H
    argument: str  # the name of the one that proved it


def height(name: str, problem: Problem, dual: Dual, witness: Witness) -> Height:
    """By the argument of this name. With one output, a linear σ needs none."""
    if problem.sigma.is_linear and dual.exact.ndim == 1:
        return Height(ranges.height_if_linear(problem, dual), "linear")
    require(name in ARGUMENTS, "it names no known argument")
    argument = ARGUMENTS[name]
    require(argument.applies(problem), f"its argument {name!r} needs {argument.scope}")
    require(argument.takes(dual), f"its argument {name!r} is for another number of outputs")
    return Height(argument.height(problem, dual, witness), name)


def least_height_without_arrays(problem: Problem, dual: Dual, witness: Witness) -> Height:
    """The best of the arguments that apply and that need no witness."""
    heights = [
        height(name, problem, dual, witness)
        for name, argument in ARGUMENTS.items()
        if not argument.needs_arrays and argument.applies(problem) and argument.takes(dual)
    ]
    return min(heights, key=lambda found: found.bound)


def _height_by_name(name: str, problem: Problem, dual: Dual, witness: Witness) -> float:
    return height(name, problem, dual, witness).bound


def _always(problem: Problem) -> bool:
    return True


ARGUMENTS: dict[str, Argument] = {
    "line": Argument(
        line.SCOPE, line.applies, line.height, needs_arrays=False, takes_several_outputs=True
    ),
    "ramps": Argument(
        ramps.SCOPE, ramps.applies, ramps.height, needs_arrays=False, takes_several_outputs=True
    ),
    "variation": Argument(variation.SCOPE, variation.applies, variation.height, needs_arrays=False),
    "none": Argument(
        "nothing", _always, ranges.height, needs_arrays=False, takes_several_outputs=True
    ),
    "lipschitz": Argument("nothing", _always, lipschitz.height),
    "cones": Argument(cones.SCOPE, cones.applies, ranges.with_rest(cones.height)),
    "rules": Argument(rules.SCOPE, rules.applies, ranges.with_rest(rules.height)),
    "patterns": Argument(
        rules.SCOPE_OF_PATTERNS, rules.patterns_apply, ranges.with_rest(rules.height_by_patterns)
    ),
    "boxes": Argument(boxes.SCOPE, boxes.applies, ranges.with_rest(boxes.height)),
    "semidefinite": Argument(
        semidefinite.SCOPE, semidefinite.applies, ranges.with_rest(semidefinite.height)
    ),
    "laplacians": Argument(
        laplacians.SCOPE, laplacians.applies, ranges.with_rest(laplacians.height)
    ),
    "through_relu": Argument(
        through_relu.SCOPE, through_relu.applies, partial(through_relu.height, _height_by_name)
    ),
    "separate": Argument(
        "nothing",
        _always,
        partial(separate.height, _height_by_name),
        takes_one_output=False,
        takes_several_outputs=True,
    ),
    "simplices": Argument(
        simplices.SCOPE,
        simplices.applies,
        ranges.with_rest(simplices.height),
        takes_one_output=False,
        takes_several_outputs=True,
    ),
}
"""By the name that a witness gives."""
