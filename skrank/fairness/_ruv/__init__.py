"""Removing unwanted variation: the estimator, and the passes over the data that it makes."""
