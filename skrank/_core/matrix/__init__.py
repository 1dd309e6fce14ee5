"""Numeric matrices, in memory, in files or on a cluster, as blocks of rows."""
