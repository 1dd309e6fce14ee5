"""Solvers for the adversary's transport problem."""
