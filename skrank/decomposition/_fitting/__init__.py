"""Whole fits and transforms: in memory, online and lazy."""
