"""Gaps and consistency, and their use in a parameter search."""
