"""From format 1, which 0.1.0 wrote, to format 2."""

from skrank._saved.from_format_1 import measures, others, ruv, selection

STEPS = measures.STEPS | others.STEPS | ruv.STEPS | selection.STEPS
