"""FairProjector and its parts: encoding a table, and the directions to remove from it."""
