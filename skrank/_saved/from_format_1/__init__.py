"""From format 1, which 0.1.0 wrote, to format 2."""

from skrank._saved.from_format_1 import ruv, selection

STEPS = ruv.STEPS | selection.STEPS
