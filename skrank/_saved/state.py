"""The state that an object pickles: its format number, and its way up from an older one."""

from inspect import Parameter, signature
from typing import Any

from skrank._saved import from_format_1

# The first takes format 1, which 0.1.0 wrote, to format 2. Each has a `STEPS`, which maps the name
# of a class to a function that changes the state of that class or of a subclass, in place.
MIGRATIONS = (from_format_1,)
FORMAT = len(MIGRATIONS) + 1
_KEY = "_skrank_format"


class Saved:
    """A base for every estimator, scorer and report, so that later releases can load it."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {_KEY: FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        written = state.pop(_KEY, 1)
        if written > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {written} by a later skrank, and "
                f"this one reads up to format {FORMAT}. Upgrade skrank."
            )
        ours = [each for each in type(self).__mro__[::-1] if each.__module__.startswith("skrank.")]
        for migration in MIGRATIONS[written - 1 :]:
            for each in ours:
                if each.__name__ in migration.STEPS:
                    migration.STEPS[each.__name__](state)
        for each in ours:  # A parameter that was added since takes its default.
            for name, parameter in signature(each).parameters.items():
                if parameter.default is not Parameter.empty:
                    vars(self)[name] = parameter.default
        vars(self).update(state)
