"""Static plots and the interactive page."""
