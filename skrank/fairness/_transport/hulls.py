"""The loops that find each source's frontier.

`costs` is (sources × destinations), flat, and lacks each source's squared norm. Source j is
destination ``sources[j]``. A kernel writes the corners' destinations to `corners`, their losses to
`losses` and their costs over `costs`, and returns their number. Writing never overtakes reading.
"""

import numpy as np

from skrank._core.jit import kernel
from skrank.fairness._transport.problem import ROUNDING

_CHUNK = 32


@kernel
def trace_hulls(
    costs: np.ndarray,
    sources: np.ndarray,
    n_higher: np.ndarray,
    norms: np.ndarray,
    loss: np.ndarray,
    corners: np.ndarray,
    losses: np.ndarray,
) -> int:
    """`loss` falls along the destinations, so only one cheaper than all before can be a corner.

    The first ``n_higher[j]`` lose more than source j, and `costs` reaches at least one further.
    """
    reach = len(costs) // len(sources)
    end = 0
    for j in range(len(sources)):
        own, first = sources[j], end
        cheapest = np.inf
        for start in range(0, n_higher[j], _CHUNK):
            stop = min(start + _CHUNK, n_higher[j])
            if stop - start == _CHUNK and not _any_below(costs, j * reach + start, cheapest):
                continue
            for i in range(start, stop):
                cost = costs[np.uint64(j * reach + i)]
                if cost < cheapest:
                    cheapest, cost = _settle(cost, norms[j])
                    end = _push(i, cost, loss[i], first, end, corners, costs, losses)
        end = _push(own, 0.0, loss[own], first, end, corners, costs, losses)
    return end


@kernel
def trace_mixed_hulls(
    costs: np.ndarray,
    sources: np.ndarray,
    norms: np.ndarray,
    loss: np.ndarray,
    mixes: np.ndarray,
    found: np.ndarray,
    found_costs: np.ndarray,
    corners: np.ndarray,
    losses: np.ndarray,
) -> int:
    """A source's mix of the two rows of `loss` falls from both ends of the destinations.

    So each end is scanned inwards, and what survives is merged by falling loss.
    """
    reach = len(costs) // len(sources)
    end = 0
    for j in range(len(sources)):
        own, first, a, b = sources[j], end, mixes[j, 0], mixes[j, 1]
        own_loss = a * loss[0, own] + b * loss[1, own]
        n_low = n_high = 0
        for side in range(2):
            cheapest, size, done = np.inf, 0, 0
            length = reach - 1 - own if side else own
            while done < length:
                i = reach - 1 - done if side else done
                if a * loss[0, i] + b * loss[1, i] <= own_loss:
                    break
                lowest = j * reach + (i + 1 - _CHUNK if side else i)
                n_here = min(_CHUNK, length - done)
                done += n_here
                if n_here == _CHUNK and not _any_below(costs, lowest, cheapest):
                    continue
                for _ in range(n_here):
                    cost = costs[np.uint64(j * reach + i)]
                    if cost < cheapest and a * loss[0, i] + b * loss[1, i] > own_loss:
                        cheapest, found[side, size], found_costs[side, size] = cost, i, cost
                        size += 1
                    i += -1 if side else 1
            n_low, n_high = (n_low, size) if side else (size, 0)

        cheapest, low, high = np.inf, 0, 0
        while low < n_low or high < n_high:
            of_low = of_high = -np.inf
            if low < n_low:
                of_low = a * loss[0, found[0, low]] + b * loss[1, found[0, low]]
            if high < n_high:
                of_high = a * loss[0, found[1, high]] + b * loss[1, found[1, high]]
            side, place = (0, low) if of_low >= of_high else (1, high)
            low, high = low + 1 - side, high + side
            if found_costs[side, place] < cheapest:
                cheapest, cost = _settle(found_costs[side, place], norms[j])
                value = max(of_low, of_high)
                end = _push(found[side, place], cost, value, first, end, corners, costs, losses)
        end = _push(own, 0.0, own_loss, first, end, corners, costs, losses)
    return end


@kernel(inline="always")
def _any_below(costs: np.ndarray, start: int, bound: float) -> bool:
    offset, count = np.uint64(start), 0  # Unsigned, so that the loop vectorises.
    for i in range(_CHUNK):
        count += costs[offset + np.uint64(i)] < bound
    return count > 0


@kernel(inline="always")
def _settle(cost: float, norm: float) -> tuple[float, float]:
    """Return the cost to beat from now on, and the whole cost. Nothing beats a free move."""
    return (-np.inf, 0.0) if cost + norm <= ROUNDING * norm else (cost, cost + norm)


@kernel(inline="always")
def _push(
    destination: int,
    cost: float,
    loss: float,
    first: int,
    end: int,
    corners: np.ndarray,
    costs: np.ndarray,
    losses: np.ndarray,
) -> int:
    """Add a cheaper corner of no higher loss to ``first:end``, dropping those that it hides."""
    while end > first:
        onward = 0.0
        if end - 1 > first:
            onward = (losses[end - 2] - losses[end - 1]) / (costs[end - 2] - costs[end - 1])
        if (losses[end - 1] - loss) / (costs[end - 1] - cost) > onward:
            break
        end -= 1
    corners[end], costs[end], losses[end] = destination, cost, loss
    return end + 1


@kernel
def list_steps(
    costs: np.ndarray,
    corners: np.ndarray,
    losses: np.ndarray,
    sources: np.ndarray,
    rows: np.ndarray,
    mass: np.ndarray,
    places: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Fill `places` with source and destination, and `steps` with cost, gain and rate."""
    j = 0
    for k in range(places.shape[1]):
        own, corner = sources[j], corners[k]
        places[0, k], places[1, k] = rows[own], rows[corner]
        cost = gain = 0.0
        if corner == own:
            j += 1
        else:
            cost, gain = costs[k] - costs[k + 1], losses[k] - losses[k + 1]
        steps[0, k], steps[1, k], steps[2, k] = mass[own] * cost, mass[own] * gain, gain / cost
