"""Keep the columns of the pairs that matter together."""

from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from skrank._core.checks import unmasked
from skrank._core.table.containers import as_table, take_columns
from skrank.interaction._base import PairScreen
from skrank.interaction._inputs.plink import is_path


class InteractionSelector(SelectorMixin, PairScreen):
    """Test every pair of columns for interaction, and keep the columns of the best pairs.

    X is a raw table, an array of genotypes, or the path of a PLINK ``.bed`` file. The list of best
    pairs is exact, and memory does not grow with the number of pairs tried.

    Parameters
    ----------
    n_pairs : int, default=100
        How many pairs to keep.
    statistic : {"likelihood_ratio", "chi2", "ss", "dss", "gss"}, default="likelihood_ratio"
        The default tests for interaction, beyond the main effects. ``"chi2"`` tests a pair's cells
        against the classes, main effects included. Both order all pairs by p-value. The others
        are GWIS's measures of sensitivity and specificity for two classes. They only rescore
        `n_candidates` pairs, and reward additive pairs too.
    n_bins : int, default=4
        The most levels of a column, up to 32. Numbers with more values are cut at quantiles, and
        a category's rarer levels are merged.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        ``"auto"`` takes over two numbers as continuous if they have fractions or many values.
    main_effects : {"auto", "pair", "all"}, default="auto"
        Whose main effects the default statistic removes. ``"pair"`` is each pair's own, by the
        exact likelihood-ratio test. ``"all"`` first fits an additive model of all columns and
        covariates, and takes the test's score form on its residuals. ``"auto"`` is ``"pair"`` for
        two classes without covariates, in 100 genotypes or more: a PLINK file, or columns that
        mostly hold 0, 1 and 2, of which none has over `n_bins` values.
    anchors : names, positions or mask, optional
        Try only the pairs that hold one of these columns.
    column_groups : array-like of shape (n_features,), optional
        A label for each column, such as its chromosome. Pairs within a group are left out, unless
        `min_distance` is given.
    column_positions : array-like of shape (n_features,), optional
        Each column's place within its group. A PLINK file brings groups and positions.
    min_distance : float, optional
        Leave out pairs of one group whose positions are closer than this. ``numpy.inf`` leaves out
        every pair within a PLINK file's chromosomes.
    n_candidates : int, optional
        How many pairs ``"ss"``, ``"dss"`` and ``"gss"`` rescore: by default ten times `n_pairs`,
        and at least 10,000. They are the best by χ², less the better column's own for the last two.
    backend : {"auto", "threads", "dask"}, default="auto"
        Where blocks of pairs run. ``"auto"`` sends a large screen to the Dask client, if there is
        one. The result is the same.
    n_jobs : int, optional
        The number of threads. By default, one for each core.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    pairs_ : pandas.DataFrame
        The best pairs, best first. ``first`` and ``second`` are names, or positions for an array.
        ``statistic`` is the one asked for. ``df``, ``p_value``, its ``neg_log10_p``, and
        ``p_adjusted`` by Bonferroni's rule for all pairs tried, belong to χ² for ``"chi2"`` and
        otherwise to the test of interaction. ``effect_size`` is Cohen's w of that test, less its
        bias. ``n_samples`` counts the rows in which neither column is missing.
    columns_ : pandas.DataFrame
        Each column's ``name`` and ``n_levels``, and its ``group`` and ``position`` if known.
    n_pairs_tested_ : int
        The number of pairs tried.
    main_effects_ : str
        ``"pair"``, ``"all"``, or ``"none"`` for a statistic that removes none.
    target_type_ : str
        ``"classes"`` or ``"continuous"``.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skrank import InteractionSelector
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.4, (2000, 300))
    >>> y = rng.random(2000) < np.where((X[:, 7] == 1) == (X[:, 42] == 1), 0.65, 0.35)
    >>> selector = InteractionSelector(n_pairs=1).fit(X, y)
    >>> selector.pairs_[["first", "second", "df"]]
       first  second  df
    0      7      42   4
    >>> selector.transform(X).shape
    (2000, 2)
    """

    def __init__(
        self,
        n_pairs: int = 100,
        *,
        statistic: str = "likelihood_ratio",
        n_bins: int = 4,
        target_type: str = "auto",
        main_effects: str = "auto",
        anchors: Any = None,
        column_groups: Any = None,
        column_positions: Any = None,
        min_distance: float | None = None,
        n_candidates: int | None = None,
        backend: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_pairs = n_pairs
        self.statistic = statistic
        self.n_bins = n_bins
        self.target_type = target_type
        self.main_effects = main_effects
        self.anchors = anchors
        self.column_groups = column_groups
        self.column_positions = column_positions
        self.min_distance = min_distance
        self.n_candidates = n_candidates
        self.backend = backend
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, covariates: Any = None) -> Self:
        """Screen the pairs.

        Parameters
        ----------
        X : DataFrame, array-like, sparse matrix or path
            The columns. In a column of 0, 1 and 2, -127 is missing, as NaN is anywhere.
        y : array-like of shape (n_samples,)
            Classes or amounts. For a PLINK file, the default is its phenotypes.
        covariates : DataFrame or array-like, optional
            Further columns, whose main effects are removed but which form no pairs.

        Returns
        -------
        self
        """
        self._screen(X, y, covariates)
        return self

    def transform(self, X: Any) -> Any:
        """Keep the pairs' columns, in X's container. A PLINK file gives float32, with NaN."""
        columns = self.get_support(indices=True)
        if is_path(X):
            return self._open_like_fit(X).read(columns, np.float32)
        if not hasattr(X, "columns"):
            X = as_table(unmasked(X))
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        validate_data(self, X, reset=False, skip_check_array=True)
        return take_columns(self._named_like_fit(X), columns)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self._tables.columns)

    def _output_positions(self, columns: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.get_support(indices=True), columns)
