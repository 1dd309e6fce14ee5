"""Simulators with known answers, and fetchers for public data."""

from skrank.datasets._counts import make_counts, make_program_counts
from skrank.datasets._fetch import fetch_adult, fetch_compas, fetch_german_credit
from skrank.datasets._tree import make_tree_counts

__all__ = [
    "fetch_adult",
    "fetch_compas",
    "fetch_german_credit",
    "make_counts",
    "make_program_counts",
    "make_tree_counts",
]
