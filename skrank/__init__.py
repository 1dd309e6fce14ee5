"""scikit-learn estimators that find the signal in data and remove what should not count."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skrank import datasets, decomposition, fairness, preprocessing, ranking, selection, tl
    from skrank.decomposition import SampledNMF
    from skrank.fairness import BuDROClassifier, FairProjector, ReweighingSampler, RUVDebiaser
    from skrank.preprocessing import LogNormalizer
    from skrank.ranking import ConsensusSelector, RankAggregator
    from skrank.selection import PanelSelector, RankCorrSelector, SPASelector

__version__ = "0.1.0"

__all__ = [
    "BuDROClassifier",
    "ConsensusSelector",
    "FairProjector",
    "LogNormalizer",
    "PanelSelector",
    "RUVDebiaser",
    "RankAggregator",
    "RankCorrSelector",
    "ReweighingSampler",
    "SPASelector",
    "SampledNMF",
    "datasets",
    "decomposition",
    "fairness",
    "preprocessing",
    "ranking",
    "selection",
    "tl",
]

_HOME = {
    "BuDROClassifier": "fairness",
    "ConsensusSelector": "ranking",
    "FairProjector": "fairness",
    "LogNormalizer": "preprocessing",
    "PanelSelector": "selection",
    "RUVDebiaser": "fairness",
    "RankAggregator": "ranking",
    "RankCorrSelector": "selection",
    "ReweighingSampler": "fairness",
    "SPASelector": "selection",
    "SampledNMF": "decomposition",
}


def __getattr__(name: str) -> Any:
    # Families load on first use, so that nobody waits for a library they do not need.
    if name in _HOME:
        return getattr(import_module(f"skrank.{_HOME[name]}"), name)
    if name in __all__:
        return import_module(f"skrank.{name}")
    raise AttributeError(f"module 'skrank' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
