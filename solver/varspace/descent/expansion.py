"""A convex quadratic model of the cost around a network.

The unknowns are each first-layer row, the weights of later rows that are not 0, the logarithms of
1/s, and the free part. The Hessian is block diagonal plus AᵀA. A holds the Jacobian of the fitted
values, and the gradients of those later inputs at whose bends the misfit presses.
"""

import numpy as np

from varspace.common.checks import Array, Indices
from varspace.common.tolerances import EPSILON
from varspace.descent.cost import Cost
from varspace.descent.equations import Equations
from varspace.descent.soft import SoftNetwork

# Curvatures, as multiples of a row's price. They were tuned on planted networks.
_OF_GAUGE = 0.3
_OF_SCALE = 0.01
_LEAST_BEND = 0.3  # a later input that bends less than this gets no row of A
_BENDS_PER_ROW = 1
_BENDS_BESIDES = 100
_HELD = 1 / EPSILON  # at an end of B that is 0, which scaling cannot leave
_OF_FREE_PART = 1e-6  # beside the misfit's
_LONGEST_SCALE_STEP = 2.0


class Expansion:
    def __init__(self, network: SoftNetwork, cost: Cost) -> None:
        self.network = network
        self._softness = cost.softness
        problem = network.problem
        self._edges = [np.nonzero(rows) for rows in network.rows[1:]]
        self._scaled = [np.flatnonzero(problem.sigma.can_move(s)) for s in network.scales]
        self._has_scales = problem.sigma.degree is None
        self.missed = cost.target.missed(network.fitted)
        self.dual = self.missed / cost.softness
        every = np.arange(len(self.missed))
        self.is_bound = (self.missed != 0) | (cost.target.low == cost.target.high)
        of_values, of_inputs = network.sensitivities
        self.jacobian = self._gradients(every, of_values, of_inputs, problem.free_basis)
        self.jacobian *= self.is_bound[:, None]
        pressures = [
            np.maximum(-self.dual[:, None] * sensitivity * bends, 0.0)
            for sensitivity, (_, bends) in zip(of_values, network.derivatives, strict=True)
        ]
        self._rows = np.vstack(
            [self.jacobian / np.sqrt(cost.softness)[:, None], *self._bends(pressures)]
        )
        self.gradient = self._expand_norm(cost, pressures[0]) - self.dual @ self.jacobian

    def _by_scale(self, layer: int) -> Array:
        """∂σ_s(u)/∂log(1/s), which is 0 where the scale cannot move."""
        network = self.network
        change = network.values[layer + 1] - network.inputs[layer] * network.derivatives[layer][0]
        return change * network.problem.sigma.can_move(network.scales[layer])

    def _gradients(
        self, points: Indices, of_values: list[Array], of_inputs: list[Array], free: Array
    ) -> Array:
        """One row for each point, from its sensitivities to the neurons' values and inputs."""
        values = self.network.values
        first = of_inputs[0][:, :, None] * values[0][points, None, :]
        later = [
            of_inputs[layer][:, receivers] * values[layer][points][:, sources]
            for layer, (receivers, sources) in enumerate(self._edges, 1)
        ]
        if self._has_scales:
            by_scale = [each * self._by_scale(k)[points] for k, each in enumerate(of_values)]
            first = np.concatenate([first, by_scale[0][:, :, None]], axis=2)
            later += [each[:, k] for each, k in zip(by_scale[1:], self._scaled[1:], strict=True)]
        return np.hstack([first.reshape(len(points), -1), *later, free])

    def _bends(self, pressures: list[Array]) -> list[Array]:
        """The rows of A for the sharpest bends of the later layers."""
        network = self.network
        found = []
        count = (_BENDS_PER_ROW * len(self.dual) + _BENDS_BESIDES) // max(len(pressures) - 1, 1)
        for top in range(1, len(pressures)):
            sharpness = (pressures[top] / network.prices[top]).ravel()
            chosen = np.flatnonzero(sharpness > _LEAST_BEND)
            chosen = chosen[np.argsort(-sharpness[chosen])[:count]]
            if not chosen.size:
                continue
            points, neurons = np.divmod(chosen, len(network.rows[top]))
            of_inputs = [np.zeros((len(points), len(rows))) for rows in network.rows]
            of_values = [0 * part for part in of_inputs[:-1]]
            each = np.arange(len(points))
            of_inputs[top][each, neurons] = roots = np.sqrt(pressures[top][points, neurons])
            for layer in reversed(range(top)):
                of_values[layer] = of_inputs[layer + 1] @ network.rows[layer + 1]
                of_inputs[layer] = of_values[layer] * network.derivatives[layer][0][points]
            rows = self._gradients(
                points, of_values, of_inputs, np.zeros((len(points), len(network.free)))
            )
            if self._has_scales:  # σ_s(u) bends along δu − u·δlog(1/s) only
                start = rows.shape[1] - len(network.free) - sum(map(len, self._scaled[top:]))
                moves = np.isin(neurons, self._scaled[top])
                places = start + np.searchsorted(self._scaled[top], neurons[moves])
                rows[each[moves], places] = -(roots * network.inputs[top][points, neurons])[moves]
            found.append(rows)
        return found

    def _expand_norm(self, cost: Cost, pressure: Array) -> Array:
        """Sets the block diagonal and the damping, and returns the gradient of the norm."""
        network = self.network
        power = network.problem.sigma.power
        costs = cost.of_rows(network)
        prices = [np.ones(1)]  # the norm's derivatives by those costs, by the chain rule
        for rows, below in zip(network.rows[:0:-1], costs[-2::-1], strict=True):
            prices.insert(0, prices[0] @ np.abs(rows) * power * below ** (power - 1))
        of_first = self._expand_first_layer(cost, prices[0][:, None], pressure)
        of_later = self._expand_later_layers(costs, prices)
        known = np.concatenate([of_first, *of_later])
        return np.pad(known, (0, self.jacobian.shape[1] - len(known)))

    def _expand_first_layer(self, cost: Cost, prices: Array, pressure: Array) -> Array:
        """A neuron's block is Σ pressure_i·x_i·x_iᵀ, plus the curvature of its gauge."""
        network = self.network
        problem = network.problem
        parameters = problem.parameters
        theta = network.rows[0]
        _, normals, corners = cost.gauge(network)
        for_scale = ((0, 0), (0, int(self._has_scales)))
        features = np.broadcast_to(problem.design, (len(theta), *problem.design.shape))
        if self._has_scales:
            moves = problem.sigma.can_move(network.scales[0])
            features = np.dstack([features, -(network.inputs[0] * moves).T])
        corners = np.pad(corners, for_scale) * np.sqrt(prices)
        self._blocks = np.swapaxes(features * pressure.T[:, :, None], 1, 2) @ features
        self._blocks += corners[:, :, None] * corners[:, None, :]
        units = np.pad(parameters.extent**-2.0, for_scale[1], constant_values=1)
        self._block_damping = prices * units

        floor = np.pad(np.full(theta.shape, _OF_GAUGE), for_scale, constant_values=_OF_SCALE)
        push = (self.dual @ self.jacobian[:, : floor.size]).reshape(floor.shape)[:, problem.d]
        end = np.where(push > 0, parameters.high, parameters.low)
        floor[(end == 0) & (theta[:, -1] == 0), problem.d] = _HELD
        np.einsum("kii->ki", self._blocks)[...] += floor * self._block_damping
        return np.pad(prices * normals, for_scale).ravel()

    def _expand_later_layers(self, costs: list[Array], prices: list[Array]) -> list[Array]:
        """|c + δ| ≤ |c|/2 + (c + δ)²/2|c|, so a needless weight shrinks geometrically."""
        network = self.network
        power = network.problem.sigma.power
        gradient = []
        diagonal = []
        damping = []
        for layer, (receivers, sources) in enumerate(self._edges, 1):
            weights = network.rows[layer][receivers, sources]
            price = prices[layer][receivers]
            gradient.append(price * np.sign(weights) * costs[layer - 1][sources] ** power)
            diagonal.append(price / np.abs(weights))
            damping.append(price if layer < len(self._edges) else price / network.norm)
        for layer in range(1, len(self._scaled)):
            damping.append(network.prices[layer][self._scaled[layer]])
            diagonal.append(_OF_SCALE * damping[-1])
        diagonal.append(np.full(len(network.free), _OF_FREE_PART / self._softness.max()))
        self._diagonal = np.concatenate(diagonal)
        self._damping = np.concatenate([*damping, 0 * network.free])
        return gradient

    def equations(self, damping: float) -> Equations:
        """Raises `LinAlgError` if rounding leaves them singular."""
        blocks = self._blocks.copy()
        np.einsum("kii->ki", blocks)[...] += damping * self._block_damping
        diagonal = self._diagonal + damping * self._damping
        return Equations(blocks, diagonal, self._rows, self._softness)

    def moved(self, step: Array) -> SoftNetwork:
        network = self.network
        start = self._block_damping.size
        first = step[:start].reshape(self._block_damping.shape)
        rows = [network.rows[0] + first[:, : network.rows[0].shape[1]]]
        for layer, edges in zip(network.rows[1:], self._edges, strict=True):
            rows.append(layer.copy())
            rows[-1][edges] += step[start : start + len(edges[0])]
            start += len(edges[0])
        scales = list(network.scales)
        for k, moving in enumerate(self._scaled if self._has_scales else ()):
            if k:
                change = step[start : start + len(moving)]
                start += len(moving)
            else:
                change = first[moving, -1]
            scales[k] = scales[k].copy()
            scales[k][moving] /= np.exp(np.clip(change, -_LONGEST_SCALE_STEP, _LONGEST_SCALE_STEP))
        free = network.free + step[start:]
        return SoftNetwork(network.problem, rows, scales, network.smoothings, free)
