"""The record of a fit, and the rule that ends it."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from skrank._core.progress import progress


class History:
    """Iterate over it to run until the loss settles; call `record` once in each iteration."""

    def __init__(self, max_iter: int, tol: float, verbose: bool = False) -> None:
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.losses: list[float] = []
        self.seconds: list[float] = []
        self.converged = False
        self._start = perf_counter()

    def iterations(self, window: int) -> Iterator[int]:
        """Count until `window` iterations in a row gain no more than `tol` of the loss."""
        for iteration in progress(range(self.max_iter), "Fitting", self.verbose):
            yield iteration
            if self.tol and len(self.losses) > window:
                # An exact fit gains a steady share for ever, so the loss counts from a floor.
                scale = max(self.losses[-1], 0.01 * self.losses[0])
                if self.losses[-1 - window] - self.losses[-1] <= self.tol * scale:
                    self.converged = True
                    return

    def record(self, half_deviance: float) -> None:
        """Note the loss. Rounding can take that of an exact fit below zero."""
        self.losses.append(max(2 * float(half_deviance), 0.0))
        self.seconds.append(perf_counter() - self._start)

    def after(self, earlier: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the `earlier` record, continued by this one."""
        elapsed = earlier["seconds"].max(initial=0)
        seconds = np.append(earlier["seconds"], elapsed + np.array(self.seconds))
        return {"loss": np.append(earlier["loss"], self.losses), "seconds": seconds}

    def as_dict(self) -> dict[str, np.ndarray]:
        return {"loss": np.array(self.losses), "seconds": np.array(self.seconds)}
