"""What is computed from a pair's table, and the main effects that come first."""
