"""The tail of Wilcoxon's statistic, where ties make it far from normal.

Most rows of a gene share one value, the *mode*, which is usually zero. A class's rank sum is then
mostly decided by how many of the other rows it holds. That number is hypergeometric, and only the
rest of the sum is approximated. So a tail is the sum, over each number, of its probability times a
near-normal tail. Over several batches the number is taken as binomial, with the same mean, variance
and limit. What is not known of the ties is assumed to make the tail heavier.

Ranks are doubled and centred. A *null* is an array of the sums below, to which each batch adds.
"""

import math

import numpy as np
from scipy.special import gammaln, ndtri_exp

from skrank._core.jit import frozen, kernel

# The number of the class's rows that are off the mode: its mean, variance and limits.
_MEAN, _VARIANCE, _LEAST, _MOST = range(4)
_N_BATCHES, _N_ROWS, _N_INSIDE, _N_OFF = range(4, 8)
# A batch's step is how far such a row lies from the mode, on average. These hold its first three
# powers times that variance, and the mean rank sum at each limit.
_STEP, _STEP_2, _STEP_3, _AT_LEAST, _AT_MOST = range(8, 13)
# The spread about the step: its weight, variance, known and possible third moments, and lattice.
# _PARTED is the share of that variance which comes of rows lying on both sides of the mode.
_WEIGHT, _WITHIN, _THIRD, _THIRD_OF_TIES, _GAP, _PARTED = range(13, 19)
NULL_SIZE = 19

LOG_FACTORIALS = frozen(gammaln(np.arange(1, 2**17 + 1)))
_BINOMIAL_ROWS = 1e9  # A draw from so many is one with replacement.
_NEGLIGIBLE = 2e-4

Floats = tuple[float, ...]
_inlined = kernel(_nrt=False, forceinline=True)


def deviates(log_tails: np.ndarray) -> np.ndarray:
    """Turn what `signed_log_tail` returns into normal deviates with the same two-sided p-value."""
    scores = np.zeros(log_tails.shape)
    some = log_tails != 0
    scores[some] = np.copysign(ndtri_exp(-np.abs(log_tails[some])), log_tails[some])
    return scores


@_inlined
def add_batch(
    null: np.ndarray,
    n_rows: float,
    n_inside: float,
    squares: float,
    n_below: float,
    n_tied: float,
    weight: float,
) -> None:
    """Add a batch whose mode has `n_tied` rows and `n_below` under it. It must vary."""
    n_off = n_rows - n_tied
    n_above = n_off - n_below
    per_off, share = 1 / n_off, n_inside / n_rows
    mean = share * n_off
    variance = mean * (1 - share) * n_tied / (n_rows - 1)
    least, most = max(0.0, n_inside - n_tied), min(n_inside, n_off)
    step = weight * n_rows * (n_above - n_below) * per_off
    null[_MEAN] += mean
    null[_VARIANCE] += variance
    null[_LEAST] += least
    null[_MOST] += most
    null[_N_BATCHES] += 1
    null[_N_ROWS] += n_rows
    null[_N_INSIDE] += n_inside
    null[_N_OFF] += n_off
    null[_STEP] += variance * step
    null[_STEP_2] += variance * step**2
    null[_STEP_3] += variance * step**3
    null[_AT_LEAST] += (least - mean) * step
    null[_AT_MOST] += (most - mean) * step

    # The ties off the mode, as the sum of t³ − t, and the one tie that would account for them all.
    ties = n_off * (n_rows * (n_rows + n_tied) + n_tied**2 - 1) - 3 * squares
    largest = min(math.exp(math.log(ties) / 3) + 0.2, n_off) if ties > 1 else 1.0
    gap = largest + min(largest, n_off - largest)
    within = max((n_off**3 - n_off - max(ties, 0.0)) * per_off / 3, 0.0)
    third = parted = 0.0
    if n_below > 0 and n_above > 0:  # The mode parts the others in two.
        both, apart = n_below * n_above * per_off**2, n_off + 2 * n_tied
        parted = both * (apart**2 - n_off**2)
        third = both * apart * ((n_below - n_above) * per_off * apart**2 + n_above**2 - n_below**2)
        gap += 2 * n_tied
    draws = mean * (1 - share) * n_rows / (n_rows - 1)
    null[_WEIGHT] += draws
    null[_WITHIN] += draws * weight**2 * (within + parted)
    null[_PARTED] += draws * weight**2 * parted
    null[_THIRD] += draws * weight**3 * third
    null[_THIRD_OF_TIES] += draws * weight**3 * max(ties, 0.0) * (1 - largest * per_off)
    null[_GAP] += draws * weight * gap


@kernel(_nrt=False)
def signed_log_tail(null: np.ndarray, rank_sum: float, log_factorials: np.ndarray) -> float:
    """Return −log P(a rank sum this far out, on its side), with its sign; 0 if P is over half."""
    if rank_sum == 0 or null[_N_BATCHES] == 0:
        return 0.0
    sign = 1.0 if rank_sum > 0 else -1.0
    mean, variance, least, most = null[_MEAN], null[_VARIANCE], null[_LEAST], null[_MOST]
    n_off, weight = null[_N_OFF], null[_WEIGHT]
    step = null[_STEP] / variance if variance > 0 else 0.0
    between = between_third = low_bend = high_bend = 0.0
    if null[_N_BATCHES] > 1 and variance > 0:
        between = max(null[_STEP_2] - step * null[_STEP], 0.0)
        between_third = null[_STEP_3] - 3 * step * between - step**2 * null[_STEP]
        # The mean rank sum at a number is nearly a line; these bend it to be exact at the limits.
        low_bend = sign * (null[_AT_LEAST] - step * (least - mean)) / (least - mean) ** 2
        high_bend = sign * (null[_AT_MOST] - step * (most - mean)) / (most - mean) ** 2
    step *= sign

    # At a number k, the rest of the sum has variance spread · k · (n_off − k).
    residual = null[_WITHIN] + between
    spread = skew = tie_skew = jump_skew = 0.0
    if residual > 1e-14 * null[_STEP_2] and n_off > 1:
        mean_pairs = max(mean * (n_off - mean) - variance, 1e-300)
        spread, per_cube = residual / mean_pairs, math.sqrt(weight / residual) / residual
        if null[_N_BATCHES] > 1:
            # Where the class's share differs between batches, fewer rows are really in doubt, and
            # one of them on the wrong side of its mode is a rare jump. Weighted ranks span 2.
            evenness = min(weight * (n_off - 1) / mean_pairs, 1.0)
            per_cube /= math.sqrt(evenness)
            jump_skew = 2 * (1 - evenness) * (between + null[_PARTED]) * per_cube
        skew = sign * (null[_THIRD] + between_third) * per_cube
        tie_skew = null[_THIRD_OF_TIES] * per_cube
    wanted = abs(rank_sum) - max(null[_GAP] / weight / 2, math.sqrt(between / weight))

    # The number, less `shift`, counts the `marked` among `drawn` rows taken from `rows`.
    rows, drawn, marked, shift = null[_N_ROWS], null[_N_INSIDE], n_off, 0.0
    if null[_N_BATCHES] > 1 and variance > 0:
        rising = step >= 0 or step**2 * variance < residual
        room = most - mean if rising else mean - least
        drawn = min(np.ceil(room**2 / max(room - variance, 1e-300) - 1e-9), most - least)
        least, most = (most - drawn, most) if rising else (least, least + drawn)
        rows, shift = _BINOMIAL_ROWS, least
        marked = rows * min(max((mean - least) / drawn, 1e-7 + drawn / rows), 1 - drawn / rows)
    others = rows - drawn - marked

    start = mean + step * variance * abs(rank_sum) / (step**2 * variance + residual + 1e-300)
    start = min(max(np.floor(start + 0.5), least), most)
    log_start, stride, held = 0.0, 1, start - shift
    if most > least:
        log_start = _log_choose(marked, held, log_factorials)
        log_start -= _log_choose(rows, drawn, log_factorials)
        log_start += _log_choose(rows - marked, drawn - held, log_factorials)
    if variance > 4 and spread > 0:  # The terms are smooth in k, so a few stand for all.
        curvature = 1 / (held + 1) + 1 / (drawn - held + 1) + 1 / (marked - held + 1)
        curvature += 1 / (others + held + 1) + step**2 / (spread * start * (n_off - start) + 1e-300)
        stride = max(1, int(1.6 / math.sqrt(curvature)))

    line, shape = (
        (wanted, mean, step, low_bend, high_bend),
        (n_off, spread, skew, tie_skew, jump_skew),
    )
    table = shift, least, most, drawn, marked, others
    log_tail = log_start + _log_sum(start, stride, line, shape, table, between == 0)
    return -sign * log_tail if log_tail < -math.log(2) else 0.0


@_inlined
def _log_sum(
    start: float, stride: int, line: Floats, shape: Floats, table: Floats, is_steady: bool
) -> float:
    """Return the logarithm of the tail, over the chance of `start`, by walking away from it.

    The sum is held as total · exp(scale), so nothing underflows. If `is_steady`, a number that is
    certain to give the rank sum is followed by others that are.
    """
    wanted, mean, step, low_bend, high_bend = line
    shift, least, most, drawn, marked, others = table
    total, scale = 0.0, -np.inf
    forward = 1.0 if step >= 0 else -1.0
    for direction in (forward, -forward):
        number, chance, offset, last, factor = start, 1.0, 0.0, 0.0, 0.0
        is_certain = False
        while True:
            if number != start or direction == forward:
                if not is_certain:
                    away = number - mean
                    excess = wanted - away * (step + away * (high_bend if away > 0 else low_bend))
                    deviate = _deviate(excess, number, shape)
                    exponent = offset - max(deviate, 0.0) ** 2 / 2
                    factor = 0.0
                    if exponent > scale:
                        lowering = math.exp(scale - exponent) if total > 0 else 0.0
                        total, last, scale = total * lowering, last * lowering, exponent
                        factor = _scaled_tail(deviate)
                    elif deviate < np.inf:
                        factor = _scaled_tail(deviate) * math.exp(exponent - scale)
                    is_certain = deviate < -4 and direction == forward and is_steady
                term = chance * factor
                total += term
                if total > 0 and term <= _NEGLIGIBLE * total and (term <= last or last == 0):
                    break
                last = term
                if is_certain and stride == 1 and term > 0 and direction * (number - mean) > -1:
                    here = number - shift, drawn, marked, others
                    total += term * _chances_beyond(*here, direction, _NEGLIGIBLE * total / term)
                    break
            if not least <= number + direction * stride <= most:
                break
            for _ in range(stride):
                held = number - shift - (direction < 0)
                up, down = (drawn - held) * (marked - held), (held + 1) * (others + held + 1)
                chance *= up / down if direction > 0 else down / up
                number += direction
                if not 1e-100 < chance < 1e100:
                    offset += math.log(chance)
                    chance, is_certain = 1.0, False
    # Only rounding can put the rank sum out of every number's reach.
    return scale + math.log(total * stride) if total > 0 else 0.0


@_inlined
def lowest_log_tail(
    n_rows: float, n_inside: float, n_tied: float, log_factorials: np.ndarray
) -> float:
    """Return `signed_log_tail` for a class whose rows are all among the `n_tied` lowest."""
    log_tail = _log_choose(n_tied, n_inside, log_factorials)
    log_tail -= _log_choose(n_rows, n_inside, log_factorials)
    return log_tail if log_tail < -math.log(2) else 0.0


@_inlined
def _chances_beyond(
    held: float, drawn: float, marked: float, others: float, direction: float, floor: float
) -> float:
    """Add the chances of the numbers past `held`, over its own, until they fall under `floor`."""
    falling, rising = (drawn - held, marked - held), (held, others + held)
    if direction < 0:
        falling, rising = rising, falling
    total, chance, step = 0.0, 1.0, 0.0
    while chance > floor:
        chance *= (
            (falling[0] - step)
            * (falling[1] - step)
            / ((rising[0] + step + 1) * (rising[1] + step + 1))
        )
        total, step = total + chance, step + 1
    return total


@_inlined
def skewed_deviate(z: float, skew: float) -> float:
    """Return the normal deviate of a standardised sum that has a Poisson's shape and this skew."""
    ratio = skew * z
    if z <= 0 or skew <= 0:
        return z
    if ratio < 0.02:
        return min(z * (1 - ratio / 6) + skew / 6, z)
    slope = math.log(1 + ratio)  # The saddlepoint, and Barndorff-Nielsen's correction of its root.
    root = math.sqrt(2 * ((1 + ratio) * slope - ratio)) / skew
    return min(root + math.log(slope * math.sqrt(1 + ratio) / (skew * root)) / root, z)


@_inlined
def _deviate(excess: float, number: float, shape: Floats) -> float:
    """Return the deviate of a sum of `number` rows off the mode, `excess` over its mean."""
    n_off, spread, skew, tie_skew, jump_skew = shape
    pairs = number * (n_off - number)
    if spread * pairs <= 0:
        return np.inf if excess > 0 else -np.inf
    z = excess / math.sqrt(spread * pairs)
    if z <= 0:
        return z
    balance, per_draw = 1 - 2 * number / n_off, n_off / pairs
    skew = max(skew * balance + tie_skew * abs(balance) + jump_skew, 0.0) * math.sqrt(per_draw)
    deviate = skewed_deviate(z, skew)
    # Ranks are bounded, so their tails are lighter than that.
    lightness = 0.1 * (per_draw - 1 / n_off) / (1 + skew * z) ** 2
    return deviate * math.sqrt(max(1 + lightness * (z * z - 3), 0.25))


@_inlined
def _scaled_tail(deviate: float) -> float:
    """Return the normal's upper tail, times exp(deviate² / 2) if the deviate is positive."""
    if deviate < -4:
        return 1.0
    size = abs(deviate)  # Börjesson and Sundberg's formula, which is within 0.3% at any size.
    ratio = 1 / ((0.661 * size + 0.339 * math.sqrt(size * size + 5.51)) * math.sqrt(2 * math.pi))
    return ratio if deviate > 0 else 1 - ratio * math.exp(-size * size / 2)


@_inlined
def _log_choose(n: float, k: float, log_factorials: np.ndarray) -> float:
    if n < len(log_factorials) and n == int(n):
        return log_factorials[int(n)] - log_factorials[int(k)] - log_factorials[int(n - k)]
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
