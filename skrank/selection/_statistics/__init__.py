"""How each feature differs between the classes."""
