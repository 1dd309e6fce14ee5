"""The scan of all pairs for the best ones."""
