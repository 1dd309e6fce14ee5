"""What scikit-learn asks of a scorer that reads columns of X."""

from typing import Any, NoReturn, Self

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest


class NeedsColumnsError(ValueError, AttributeError):
    """Also an AttributeError, so that ``hasattr`` and ``inspect`` can look at a scorer."""


class Scorer:
    """Takes `sample_weight` whenever a search has it, with or without metadata routing."""

    _weight_request: bool | str | None = True

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say which metadata is this scorer's `sample_weight`: its own, none, or an alias.

        With None, passing weights is an error. This needs metadata routing to be enabled.
        """
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs sklearn.set_config(enable_metadata_routing=True)."
            )
        _request(self, sample_weight)  # Refuses a bad value.
        vars(self)["_weight_request"] = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return what this scorer asks a search to pass to it."""
        return _request(self, self._weight_request)

    def _accept_sample_weight(self) -> bool:
        return True  # Without routing, a search asks this.

    @property
    def _score_func(self) -> NoReturn:
        """scikit-learn takes this from a scorer in order to call it without X."""
        raise NeedsColumnsError(
            "This scorer reads columns of X, which TunedThresholdClassifierCV does not give it. "
            'Use GridSearchCV on FixedThresholdClassifier, over {"threshold": [...]}. For a '
            "scorer of fairness, choose with refit=most_accurate_within(...)."
        )


def _request(scorer: Any, alias: bool | str | None) -> MetadataRequest:
    request = MetadataRequest(owner=type(scorer).__name__)
    request.score.add_request(param="sample_weight", alias=alias)
    return request
