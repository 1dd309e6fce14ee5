"""What each source does at a given price, found in blocks by any array-API library."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skrank.fairness._transport.problem import Problem

_HOST_BLOCK = 1 << 17  # Scores held at once: about a core's cache,
_GPU_BLOCK = 1 << 26  # or enough to keep a GPU busy.
_MIN_BLOCK_SOURCES = 64
_LOWEST_EXPONENT = -60.0  # Beyond this, exp only wastes time on denormal numbers.


class Response(NamedTuple):
    """Per source asked about: its likeliest destination, and its whole mass's cost and gain."""

    destination: np.ndarray
    cost: np.ndarray
    gain: np.ndarray


class Scanner:
    """Holds a problem on the device of the namespace `xp`.

    A source is a row and a label with mass. Its score for a destination is the loss there less
    the price of the move. Up to a constant that is the inner product of
    ``[2·price·point, -price, mix of labels]`` with ``[point, |point|², losses]``, so one matrix
    product scores a block of sources.
    """

    def __init__(self, problem: Problem, xp: Any = np) -> None:
        self.problem, self.xp = problem, xp
        self.row, self.label = np.nonzero(problem.sources)
        self.mass = problem.sources[self.row, self.label]
        self.everyone = np.arange(len(self.row))
        self._n_dimensions = problem.points.shape[1]
        self._on_gpu = hasattr(xp, "asnumpy")
        points = xp.asarray(xp.asarray(problem.points), dtype=xp.float64)
        norms = xp.sum(points * points, axis=1, keepdims=True)
        self._rows = xp.concat([points, norms, xp.asarray(problem.loss)], axis=1)

    def stay(self) -> Response:
        """Return the response in which nobody moves."""
        return Response(self.row.copy(), np.zeros(len(self.row)), np.zeros(len(self.row)))

    def totals(self, response: Response, sources: np.ndarray) -> tuple[float, float]:
        """Return the total cost, and the total gain as it counts towards its cap."""
        return response.cost.sum(), self.problem.counted(response.gain, self.label[sources]).sum()

    def respond(
        self,
        price: float,
        sources: np.ndarray,
        temperature: float = 0.0,
        arrivals: np.ndarray | None = None,
    ) -> Response:
        """Send the sorted `sources` to their best destinations.

        With a `temperature`, each spreads over all destinations by the softmax of its scores, and
        the mass that ends at each row is added to `arrivals`, if given.
        """
        xp, d = self.xp, self._n_dimensions
        destinations, costs, gains = [], [], []
        for shard, block in self._blocks(sources):
            targets = self._rows[shard, :]
            own = xp.take(self._rows, xp.asarray(self.row[block]), axis=0)
            label = xp.asarray(self.problem.mixes(self.row[block], self.label[block]))
            left = xp.concat(
                [2 * price * own[:, :d], xp.full_like(own[:, :1], -price), label], axis=1
            )
            scores = (left / (temperature or 1.0)) @ targets.T
            best = xp.argmax(scores, axis=1)
            if temperature:
                scores -= xp.max(scores, axis=1, keepdims=True)
                shares = self._exp(scores)
                total = xp.sum(shares, axis=1, keepdims=True)
                step = shares @ targets / total - own
                cost = step[:, d] - 2 * xp.sum(own[:, :d] * step[:, :d], axis=1)
                if arrivals is not None:
                    mass = xp.asarray(self.mass[block, None])
                    arrivals[shard] += self._to_host(shares.T @ (label * mass / total))
            else:
                step = xp.take(targets, best, axis=0) - own
                cost = xp.sum(step[:, :d] ** 2, axis=1)
            destinations.append(best + int(shard.start))
            costs.append(cost)
            gains.append(xp.sum(step[:, d + 1 :] * label, axis=1))

        destination, cost, gain = (
            self._to_host(xp.concat(p)) for p in (destinations, costs, gains)
        )
        moves = (gain > price * cost) | (temperature > 0)
        mass = self.mass[sources] * moves
        return Response(
            np.where(moves, destination, self.row[sources]), mass * cost.clip(0), mass * gain
        )

    def _exp(self, scores: Any) -> Any:
        if self.xp is not np:
            return self.xp.exp(self.xp.maximum(scores, self.xp.asarray(_LOWEST_EXPONENT)))
        # Most destinations are at the floor, and on a CPU exp costs more than all the rest.
        shares = np.full(scores.shape, np.exp(_LOWEST_EXPONENT))
        return np.exp(scores, out=shares, where=scores > _LOWEST_EXPONENT)

    def _blocks(self, sources: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        rows = self.row[sources]
        n_scores = _GPU_BLOCK if self._on_gpu else _HOST_BLOCK
        for shard in self.problem.shards:
            first, last = np.searchsorted(rows, [shard.start, shard.stop])
            size = max(_MIN_BLOCK_SOURCES, n_scores // (shard.stop - shard.start))
            for start in range(first, last, size):
                yield shard, sources[start : min(start + size, last)]

    def _to_host(self, array: Any) -> np.ndarray:
        return self.xp.asnumpy(array) if self._on_gpu else np.from_dlpack(array)
