"""The audit: its findings, their intervals, and the report."""

from skrank.fairness._audit.findings import audit

__all__ = ["audit"]
