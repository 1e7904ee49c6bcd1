"""A residual ReLU network, and the norms that its bound needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from varspace.common.checks import Array, as_inputs, as_number, frozen
from varspace.common.errors import InputError
from varspace.common.messages import name_rows, option
from varspace.common.printing import printable
from varspace.common.tolerances import ROUNDING
from varspace.theory.residual.bound import ResidualBound, residual_bound
from varspace.theory.trained.layers import as_weights, length

_ROUNDING = 1 + ROUNDING  # a vector divided by its norm can come out this long


@dataclass(frozen=True, eq=False, init=False, repr=False)
class ResidualNetwork:
    """h_0 = J·x, h_l = h_{l−1} + B_l·ReLU(A_l·h_{l−1}) and f = output·h_L, on ‖x‖₂ ≤ input_radius.

    `A` and `B` hold one m×m matrix per block. J is `embedding`, by default the identity.
    """

    A: Array
    B: Array
    output: Array
    input_radius: float
    embedding: Array

    def __init__(
        self,
        A: Sequence[ArrayLike],
        B: Sequence[ArrayLike],
        output: ArrayLike,
        *,
        input_radius: float,
        embedding: ArrayLike | None = None,
    ) -> None:
        w = as_weights(output, "output")
        if w.ndim != 1 or not w.size:
            raise InputError(f"output has shape {w.shape}; pass a vector with one entry per unit")
        fields = {
            "A": _blocks(A, "A", len(w)),
            "B": _blocks(B, "B", len(w)),
            "output": frozen(w),
            "input_radius": as_number(input_radius, option("input_radius"), low=0.0, strict=True),
            "embedding": _embedding(embedding, len(w)),
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)
        if len(self.A) != len(self.B):
            raise InputError(
                f"A has {len(self.A)} matrices but B has {len(self.B)}; pass one of each per block"
            )

    def __call__(self, X: ArrayLike) -> Array:
        """The values at the rows of X."""
        return self.hidden_states(X)[-1] @ self.output

    def hidden_states(self, X: ArrayLike) -> Array:
        """h_0, …, h_L at the rows of X, with shape (L + 1, n, m)."""
        states = [self._points(X) @ self.embedding.T]
        for first, second in zip(self.A, self.B, strict=True):
            states.append(states[-1] + np.maximum(states[-1] @ first.T, 0.0) @ second.T)
        return np.array(states)

    def norms(self) -> dict[str, Any]:
        """The smallest class that holds this network, as arguments of `residual_bound`."""
        return {
            "a": np.linalg.norm(self.A, 2, axis=(1, 2)),
            "b": np.linalg.norm(self.B, 2, axis=(1, 2)),
            "frobenius_a": np.array([length(matrix) for matrix in self.A]),
            "frobenius_b": np.array([length(matrix) for matrix in self.B]),
            "width": len(self.output),
            "output_norm": float(length(self.output)),
            "input_radius": self.input_radius,
        }

    def bound(
        self, X: ArrayLike, *, delta: float, loss_lipschitz: float = 1, tau: float | None = None
    ) -> ResidualBound:
        """`residual_bound` at these `norms` on the sample X. The theorem needs them fixed first."""
        result = residual_bound(
            **self.norms(),
            n=len(self._points(X)),
            delta=delta,
            loss_lipschitz=loss_lipschitz,
            tau=tau,
        )
        return replace(result, from_weights=True)

    def _points(self, X: ArrayLike) -> Array:
        points = as_inputs(X)
        d = self.embedding.shape[1]
        if points.shape[1] != d:
            raise InputError(
                f"X has {points.shape[1]} columns but the network has {d} inputs; "
                f"pass shape (n, {d})"
            )
        radii = length(points, axis=1)
        if (outside := np.flatnonzero(radii > self.input_radius * _ROUNDING)).size:
            raise InputError(
                f"X leaves the ball of radius {self.input_radius:g} in "
                + name_rows(outside)
                + ", with "
                f"norms up to {radii.max():.7g}; scale the inputs, or raise "
                + option("input_radius"),
                outside,
            )
        return points

    @printable
    def __repr__(self) -> str:
        return (
            f"<ResidualNetwork: blocks {len(self.A)}, width {len(self.output)}, "
            f"input radius {self.input_radius:g}>"
        )


def _blocks(matrices: Any, name: str, width: int) -> Array:
    if isinstance(matrices, list | tuple):
        matrices = [as_weights(matrix, f"{name}[{k}]") for k, matrix in enumerate(matrices)]
    blocks = as_weights(matrices, name)
    if blocks.shape[1:] != (width, width) or not blocks.size:
        raise InputError(
            f"{name} has shape {blocks.shape}; pass a list with one {width}×{width} matrix per "
            "block, to match the length of output"
        )
    return frozen(blocks)


def _embedding(embedding: ArrayLike | None, width: int) -> Array:
    matrix = np.eye(width) if embedding is None else as_weights(embedding, "embedding")
    if matrix.ndim != 2 or len(matrix) != width or not matrix.size:
        raise InputError(f"embedding has shape {matrix.shape}; give it shape ({width}, inputs)")
    if (norm := np.linalg.norm(matrix, 2)) > _ROUNDING:
        raise InputError(
            f"embedding has spectral norm {norm:.16g}, above 1; divide it by that, and multiply "
            "output by the same"
        )
    return frozen(matrix)
