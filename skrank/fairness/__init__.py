"""Remove the effect of protected attributes, train robustly against them, and measure the rest."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skrank.fairness._audit import AuditReport, audit
    from skrank.fairness._budro import BuDROClassifier
    from skrank.fairness._consistency import consistency_score
    from skrank.fairness._gaps import GroupGaps, group_gaps
    from skrank.fairness._projector import FairProjector
    from skrank.fairness._reweighing import reweighing_weights
    from skrank.fairness._ruv.estimator import RUVDebiaser
    from skrank.fairness._sampler import ReweighingSampler
    from skrank.fairness._scorers import (
        make_consistency_scorer,
        make_gap_scorer,
        most_accurate_within,
    )
    from skrank.fairness._tradeoff_display import TradeoffDisplay

__all__ = [
    "AuditReport",
    "BuDROClassifier",
    "FairProjector",
    "GroupGaps",
    "RUVDebiaser",
    "ReweighingSampler",
    "TradeoffDisplay",
    "audit",
    "consistency_score",
    "group_gaps",
    "make_consistency_scorer",
    "make_gap_scorer",
    "most_accurate_within",
    "reweighing_weights",
]

_HOME = {
    "AuditReport": "_audit",
    "BuDROClassifier": "_budro",
    "FairProjector": "_projector",
    "GroupGaps": "_gaps",
    "RUVDebiaser": "_ruv.estimator",
    "ReweighingSampler": "_sampler",
    "TradeoffDisplay": "_tradeoff_display",
    "audit": "_audit",
    "consistency_score": "_consistency",
    "group_gaps": "_gaps",
    "make_consistency_scorer": "_scorers",
    "make_gap_scorer": "_scorers",
    "most_accurate_within": "_scorers",
    "reweighing_weights": "_reweighing",
}


def __getattr__(name: str) -> Any:
    # Each name loads on first use, so that only BuDRO's users wait for XGBoost.
    if name not in _HOME:
        raise AttributeError(f"module 'skrank.fairness' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
