"""From format 1, which 0.1.0 wrote, to format 2."""

from skrank._saved.from_format_1 import others, ruv, selection

STEPS = others.STEPS | ruv.STEPS | selection.STEPS
