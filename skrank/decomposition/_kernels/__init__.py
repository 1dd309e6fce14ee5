"""The compiled loops over counts and factors."""
