"""The parts of the suite `interfaces`. To time a new call, add a line to `cases.py`."""
