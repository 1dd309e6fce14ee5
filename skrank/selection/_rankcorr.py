"""RankCorr: markers by rank correlation."""

from typing import Any

from skrank.selection._statistics.features import Features
from skrank.selection._statistics.target import Target
from skrank.selection._threshold import ThresholdSelector


class RankCorrSelector(ThresholdSelector):
    """Select the features whose ranks best separate each class from the rest.

    Each class keeps its largest Spearman correlations, more of them where no few stand out (Vargo
    2020). Counts need no normalising. After `fit`, ``set_params`` can change the size
    or the sparsity at no cost.

    Parameters
    ----------
    n_features_to_select : int, optional
        Select exactly this many, in place of `sparsity`.
    sparsity : float, default=4.0
        A larger one selects more: about this many features per class, or up to twice as many.
    direction : {"both", "up"}, default="both"
        With "up", a feature counts only for classes in which it is higher.
    include, exclude : names, positions or a mask, optional
        Features to select always, within the size, and never.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        "auto" raises an error for whole numbers that could be either.
    n_jobs : int, optional
        Threads; by default all available cores. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, or ``["target"]`` for a continuous y.
    target_type_ : {"classes", "continuous"}
        How y was read.
    scores_ : ndarray of shape (n_classes, n_features)
        Spearman's correlation with each class's indicator. A category gets the correlation that
        would be as hard to get by chance as its levels' differences are.
    feature_kinds_ : ndarray of shape (n_features,)
        How each column was read: "number", "time", "category" or "unused".
    ranking_ : ndarray of shape (n_features,)
        The order of selection, from 1.
    rank_tests_ : object
        The arrays behind `marker_table`, each of shape (n_classes, n_features): ``z``,
        ``calibrated_z``, ``auc``, ``share`` and ``share_rest``. They are computed when read.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skrank import RankCorrSelector
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> RankCorrSelector(3, direction="up").fit(X, y).get_feature_names_out().tolist()
    ['color_intensity', 'hue', 'proline']
    """

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        sparsity: float = 4.0,
        direction: str = "both",
        include: Any = None,
        exclude: Any = None,
        target_type: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.sparsity = sparsity
        self.direction = direction
        self.include = include
        self.exclude = exclude
        self.target_type = target_type
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _score_features(self, features: Features, target: Target) -> None:
        self._score_ranks(features, target)
