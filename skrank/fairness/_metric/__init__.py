"""The parts of FairProjector: encoding a table, and the directions to remove from it."""
