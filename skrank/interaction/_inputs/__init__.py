"""Columns as levels, the target, and which pairs are allowed."""
