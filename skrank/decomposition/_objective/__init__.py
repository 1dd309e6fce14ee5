"""What is minimised, on which counts, and the model that results."""
