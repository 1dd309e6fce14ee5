"""Logarithms of tail probabilities, which stay accurate far below the smallest float."""

import math

import numpy as np

from skrank._core.jit import kernel


@kernel
def surprise(statistic: float, df: int) -> float:
    """Return -ln P(χ² ≥ `statistic`), from the finite series that whole `df` allow."""
    x = statistic / 2
    if x <= 0:
        return 0.0
    log_x, log_tail = math.log(x), -np.inf
    if df % 2 and x < 600:
        log_tail = math.log(math.erfc(math.sqrt(x)))
    elif df % 2:
        series = 1 - (0.5 - (0.75 - 1.875 / x) / x) / x
        log_tail = math.log(series) - x - (log_x + math.log(math.pi)) / 2
    power = df % 2 / 2
    log_term = power * log_x - x - math.lgamma(power + 1)
    for _ in range(df // 2):
        log_tail = max(log_tail, log_term) + math.log1p(math.exp(-abs(log_tail - log_term)))
        power += 1
        log_term += log_x - math.log(power)
    return max(-log_tail, 0.0)


@kernel
def least_statistic(wanted: float, df: int) -> float:
    """Return a little less than the statistic whose `surprise` is `wanted`."""
    if wanted <= 0:
        return -np.inf
    low, high = 0.0, 4 * wanted + 2 * df + 2
    for _ in range(16):
        middle = (low + high) / 2
        if surprise(middle, df) < wanted:
            low = middle
        else:
            high = middle
    return low - 1e-6


@kernel
def log_binomial_tail(k: float, n: float, p: float) -> float:
    """Return ln P(Binomial(n, p) ≥ k), adding up whichever tail is the smaller."""
    if k <= 0 or p >= 1:
        return 0.0
    if p <= 0:
        return -np.inf
    is_upper = k > n * p
    if not is_upper:
        k, p = n - k + 1, 1 - p
    log_first = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    log_first += k * math.log(p) + (n - k) * math.log1p(-p) if p < 1 else 0.0
    odds, term, total = p / (1 - p), 1.0, 1.0
    while k < n and term > 1e-11 * total:
        term *= (n - k) / (k + 1) * odds
        total += term
        k += 1
    log_tail = log_first + math.log(total)
    return log_tail if is_upper else math.log1p(-math.exp(log_tail))
