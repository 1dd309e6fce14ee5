"""Make the label independent of the group, by weights or by resampling."""

from skrank.fairness._reweighing.weights import reweighing_weights

__all__ = ["reweighing_weights"]
