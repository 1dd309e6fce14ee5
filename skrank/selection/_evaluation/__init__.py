"""How good a selection is, and its plots."""
