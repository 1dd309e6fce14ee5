"""Simulators with known answers, and fetchers for public data."""

from skrank.datasets._counts import make_counts

__all__ = ["make_counts"]
