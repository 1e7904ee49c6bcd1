"""A loss that varspace does not have, written as a user would write it."""

from dataclasses import dataclass

from varspace.model.losses import Penalised
from varspace.model.losses.linear import Slopes


@dataclass(frozen=True)
class UpperQuartile(Penalised):
    """Quantile regression: a value that is too low costs three times as much as one too high."""

    kind = "quartile"

    def misfit(self, y, weights):
        return Slopes(y, weights, self.penalty, low=-weights, high=3 * weights)
