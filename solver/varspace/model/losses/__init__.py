"""What it means to fit the data. A new loss is a file here and an entry in `LOSSES`."""

from typing import Any

from varspace.common.errors import InputError
from varspace.model.losses.absolute import Absolute
from varspace.model.losses.base import Loss
from varspace.model.losses.hinge import Hinge
from varspace.model.losses.interpolation import Interpolation
from varspace.model.losses.logistic import Logistic
from varspace.model.losses.margin import Margin
from varspace.model.losses.squared import Squared
from varspace.model.losses.within import Within

LOSSES: dict[str, type[Loss]] = {
    each.kind: each for each in (Squared, Absolute, Within, Logistic, Hinge, Margin)
}
"""Those that have a name. Users write `None` for interpolation."""


def as_loss(loss: object) -> Loss:
    if loss is None:
        return Interpolation()
    if not isinstance(loss, Loss):
        *others, last = (f"varspace.{each.usage().split()[-1]}" for each in LOSSES.values())
        raise InputError(f"loss must be None, {', '.join(others)} or {last}, not {loss!r}")
    return loss


def from_json(stored: dict[str, Any] | None) -> Loss:
    return Interpolation() if stored is None else LOSSES[stored["kind"]].from_json(stored)
