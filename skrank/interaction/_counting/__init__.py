"""The tables of one column against many, from bit planes."""
