"""Load what earlier releases saved."""
