"""Where the names in earlier releases' pickles are now.

A pickle names a class or a function by the module that defined it. So when a name leaves a module,
add it here and give what remains of that module a new name, unless it still imports what left.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each module that is gone, and where to look for its names. Both lack "skrank.".
MOVED: dict[str, tuple[str, ...]] = {
    "decomposition._evidence": ("decomposition._objective.evidence",),
    "decomposition._likelihood": ("decomposition._objective.likelihood",),
    "decomposition._model": ("decomposition._objective.model",),
    "fairness._audit_report": ("fairness._audit.report",),
    "fairness._boosting.training": ("fairness._boosting.moves",),
    "fairness._budro": ("fairness._boosting.classifier",),
    "fairness._consistency": ("fairness._measures.consistency",),
    "fairness._gaps": ("fairness._measures.gaps",),
    "fairness._projector": ("fairness._metric.projector",),
    "fairness._ruv.levels": ("_saved.from_format_1.ruv_levels",),
    "fairness._sampler": ("fairness._reweighing.sampler",),
    "fairness._scorers": ("fairness._measures.scorers", "fairness._measures.refit"),
    "fairness._table": ("_core.table.typed",),
    "fairness._tradeoff_display": ("fairness._measures.tradeoff_display",),
    "selection._curve": ("selection._evaluation.curve",),
    "selection._displays": ("selection._evaluation.displays",),
    "selection._rank_tests": ("selection._statistics.rank_tests",),
}


class _OldModules:
    """An importer that answers for the modules in `MOVED`."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        importer: Any = self
        return ModuleSpec(name, importer) if package == "skrank" and rest in MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for home in MOVED[module.__name__.removeprefix("skrank.")]:
            vars(module).update(vars(import_module(f"skrank.{home}")) | vars(module))


def serve_old_modules() -> None:
    """Let plain ``pickle.load`` find them: it imports skrank before any module inside it."""
    sys.meta_path.append(_OldModules())
