"""The sets W×B of first-layer parameters. A new one is a class and an entry in `SETS`."""

from dataclasses import dataclass

from varspace.common.checks import as_choice, as_number
from varspace.common.messages import option
from varspace.model.weights.base import ParameterSet
from varspace.model.weights.catalogue import L1, L2, Joint, LInfinity, Sphere

SETS: dict[str, type[ParameterSet]] = {
    each.kind: each for each in (L2, L1, LInfinity, Joint, Sphere)
}
KINDS = tuple(SETS)


@dataclass(frozen=True)
class Ball:
    """The weight set W: an "l2", "l1" or "linf" ball, the "sphere" ‖w‖₂ = radius, or "joint" for
    ‖(w, b)‖₂ ≤ radius."""

    kind: str = "l2"
    radius: float = 1.0

    def __post_init__(self) -> None:
        as_choice(self.kind, option("weights"), KINDS)
        radius = as_number(self.radius, option("radius"), low=0, strict=True)
        object.__setattr__(self, "radius", radius)


def as_ball(weights: str | Ball) -> Ball:
    return weights if isinstance(weights, Ball) else Ball(weights)


def family_of(weights: str | Ball) -> type[ParameterSet]:
    """The class of the sets W×B that go with this W."""
    return SETS[as_ball(weights).kind]
