"""What the two estimators share: the parameters, the screen, and its results."""

import json
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_choice, check_count, check_flag, check_row_order
from skrank._core.table.containers import as_array, column_names
from skrank._core.table.names import resolve_columns
from skrank._core.threads import Threads
from skrank._saved.state import Saved
from skrank.interaction._counting.bits import TILE
from skrank.interaction._inputs.allowed import Allowed, allowed_pairs, read_layout
from skrank.interaction._inputs.curves import Curve
from skrank.interaction._inputs.memory import check_fits
from skrank.interaction._inputs.packing import Packed, pack
from skrank.interaction._inputs.plink import PlinkFile, is_path
from skrank.interaction._inputs.source import Source, find_durations, read_in_fit
from skrank.interaction._inputs.target import TARGET_TYPES, Target, read_covariates, read_target
from skrank.interaction._results import PairTables, pairs_frame, withhold_classes
from skrank.interaction._search.run import best_pairs
from skrank.interaction._search.screen import ROC_STATISTICS, finish, pose
from skrank.interaction._statistics.main_effects import Fit, fit_main_effects

_MOST_BINS = 32
_WIDE = 100


class Screened(NamedTuple):
    """What a fit knew of the rows. No estimator keeps it."""

    source: Source
    target: Target
    covariates: list[Curve]
    packed: Packed
    columns: np.ndarray  # The packed columns that are in pairs.
    fit: Fit | None


class PairScreen(Saved, BaseEstimator):
    """An estimator that scores every pair of columns in `fit`."""

    n_pairs: int
    statistic: str
    n_bins: int
    target_type: str
    main_effects: str
    anchors: Any
    column_groups: Any
    column_positions: Any
    min_distance: float | None
    n_candidates: int | None
    backend: str
    n_jobs: int | None
    verbose: bool

    def pair_table(self, i: int) -> pd.DataFrame:
        """Return the table of one pair.

        Parameters
        ----------
        i : int
            The pair's row in `pairs_`.

        Returns
        -------
        pandas.DataFrame
            A row for each combination of the two columns' levels, and a column of counts for each
            class. For a continuous target, the columns are ``count`` and ``mean``. In a cell of one
            to four rows, the classes or the mean are withheld, and show as missing. Rows with a
            missing value are left out.
        """
        check_is_fitted(self, "pairs_")
        return self._tables.frame(self.columns_["name"].to_numpy(), i)

    def interaction_constraints(self, *, transformed: bool = False) -> list[list[str]] | str:
        """Return the pairs as XGBoost's ``interaction_constraints`` takes them.

        Parameters
        ----------
        transformed : bool, default=False
            Whether XGBoost gets this estimator's output, and not X. It matters only for positions.

        Returns
        -------
        list or str
            Pairs of names if X had any, or else of positions, which XGBoost wants as text.
        """
        check_is_fitted(self, "pairs_")
        if hasattr(self, "feature_names_in_"):
            return self.pairs_[["first", "second"]].to_numpy().tolist()
        pairs = self._pair_columns()
        return json.dumps((self._output_positions(pairs) if transformed else pairs).tolist())

    def _output_positions(self, columns: np.ndarray) -> np.ndarray:
        return columns

    def _pair_columns(self) -> np.ndarray:
        return self._tables.columns[self._tables.pairs]

    def _screen(self, X: Any, y: Any, covariates: Any) -> Screened:
        if hasattr(self, "pairs_"):  # A fit that is stopped leaves no mix of old and new.
            delattr(self, "pairs_")
        self._check_parameters()
        threads = Threads(self.n_jobs)
        source, target, curves = self._read(X, y, covariates)
        self._check_statistic(target, curves)
        order, allowed = self._allowed()
        self._check_memory(source, target, allowed.count(np.ones(len(order), bool)), n_levels=2)

        packed = pack(source, order, self.n_bins, threads, self.verbose)
        n_levels = packed.planes.n_levels[: len(order)]
        n_tested = _count_pairs(allowed, n_levels > 1)
        n_kept = self._check_memory(source, target, n_tested, int(n_levels.max()))
        main_effects, fit = self._choose_main_effects(packed, target, curves), None
        if main_effects == "all":
            fit = fit_main_effects(target, curves, np.flatnonzero(n_levels > 1), packed.curve)

        problem = pose(packed.planes, target, fit, self.statistic, allowed, n_kept)
        hits = best_pairs(problem, self.n_jobs, self.backend, self.verbose)
        found = finish(hits, problem, target, self.statistic, self.n_pairs, threads)

        pairs = np.column_stack([found.hits.first, found.hits.second])
        used = np.flatnonzero(np.bincount(pairs.ravel()))
        counts = found.hits.tables.astype(np.min_scalar_type(source.shape[0]))
        withheld = None if target.classes is None else withhold_classes(counts)
        self._tables = PairTables(
            columns=order[used],
            pairs=np.searchsorted(used, pairs).astype(np.int32),
            codings=[packed.codings[column] for column in used],
            codes=packed.planes.codes[used],
            counts=counts,
            means=found.means,
            classes=target.classes,
            withheld=withheld,
        )
        self._schema = source.schema.without(np.setdiff1d(order, order[used]))
        self.columns_["n_levels"] = n_levels[np.argsort(order)]
        self.pairs_ = pairs_frame(found, order[pairs], self.columns_["name"].to_numpy(), n_tested)
        self.n_pairs_tested_, self.main_effects_ = n_tested, main_effects
        self._fitted_statistic = self.statistic
        self.target_type_ = "continuous" if target.classes is None else "classes"
        return Screened(source, target, curves, packed, used, fit)

    def _check_parameters(self) -> None:
        check_count(self.n_pairs, "n_pairs")
        check_choice(self.statistic, "statistic", ("likelihood_ratio", "chi2", *ROC_STATISTICS))
        check_count(self.n_bins, "n_bins", 2)
        if self.n_bins > _MOST_BINS:
            raise ValueError(f"n_bins must be at most {_MOST_BINS}; got {self.n_bins}.")
        check_choice(self.target_type, "target_type", TARGET_TYPES)
        check_choice(self.main_effects, "main_effects", ("auto", "pair", "all"))
        check_choice(self.backend, "backend", ("auto", "threads", "dask"))
        check_flag(self.verbose, "verbose")
        if self.n_candidates is not None:
            check_count(self.n_candidates, "n_candidates", self.n_pairs)
        distance = 0 if self.min_distance is None else self.min_distance
        if not (isinstance(distance, Real) and float(distance) >= 0):
            raise ValueError(f"min_distance must be None, or zero or more; got {distance!r}.")

    def _read(self, X: Any, y: Any, covariates: Any) -> tuple[Source, Target, list[Curve]]:
        groups, positions, rows = self.column_groups, self.column_positions, None
        self._alleles = None
        if is_path(X):
            file = PlinkFile(X)
            samples = pd.Series(0, file.samples["sample"])
            check_row_order(**{"The .fam file": samples}, y=y, covariates=covariates)
            n_rows = file.shape[0]
            if y is None:
                rows, y = file.phenotypes()
            elif len(y) != n_rows:
                raise ValueError(
                    f"y has {len(y)} values, but {file.path} has {n_rows} samples. Give one value "
                    "for each line of its .fam file, or no y to use that file's phenotypes."
                )
            source = Source(file, None if len(y) == n_rows else rows)
            self.n_features_in_, self.feature_names_in_ = file.shape[1], file.names
            self._alleles = file.variants["counted"].to_numpy(dtype=object)
            groups = file.variants["chromosome"].to_numpy() if groups is None else groups
            positions = file.positions if positions is None else positions
        else:
            check_row_order(X=X, y=y, covariates=covariates)
            table = read_in_fit(self, X)
            source = Source(table, durations=find_durations(X, table))
            n_rows = source.shape[0]
        target = read_target(y, self.target_type, source.shape[0])
        names, n_columns = getattr(self, "feature_names_in_", None), source.shape[1]
        self.columns_ = read_layout(groups, positions, names, n_columns)
        self.columns_.insert(0, "name", np.arange(n_columns) if names is None else names)
        return source, target, read_covariates(covariates, n_rows, rows)

    def _check_statistic(self, target: Target, covariates: list[Curve]) -> None:
        n_classes = 0 if target.classes is None else len(target.classes)
        if self.statistic == "likelihood_ratio" and self.main_effects != "pair":
            return
        is_test = self.statistic == "likelihood_ratio"
        asked = 'main_effects="pair"' if is_test else f"statistic={self.statistic!r}"
        remedy = "Leave statistic and main_effects at their defaults."
        if covariates or self.main_effects == "all":
            raise ValueError(f"{asked} cannot adjust for covariates or other columns. {remedy}")
        if n_classes != 2 and not (n_classes and self.statistic == "chi2"):
            found = f"has {n_classes}" if n_classes else "is continuous"
            wanted = "classes" if self.statistic == "chi2" else "two classes"
            raise ValueError(f"{asked} needs {wanted}, but y {found}. {remedy}")

    def _allowed(self) -> tuple[np.ndarray, Allowed]:
        names, anchors = getattr(self, "feature_names_in_", None), None
        if self.anchors is not None:
            anchors = resolve_columns(self.anchors, names, self.n_features_in_, "anchor")
        by_default = 0 if self.column_groups is None else np.inf
        distance = by_default if self.min_distance is None else self.min_distance
        return allowed_pairs(self.columns_.drop(columns="name"), anchors, distance)

    def _check_memory(self, source: Source, target: Target, n_tested: int, n_levels: int) -> int:
        """Return how many pairs the scan must keep, if there is room for them."""
        n_kept = self.n_pairs
        if self.statistic in ROC_STATISTICS:
            n_kept = self.n_candidates or max(10 * self.n_pairs, 10_000)
        n_kept, (n_rows, n_columns) = min(int(n_kept), n_tested), source.shape
        n_tables = 4 if target.classes is None else len(target.classes)
        check_fits(
            n_kept * (200 + 16 * n_tables * n_levels**2),
            f"A list of {n_kept:,} pairs",
            "Lower n_pairs or n_candidates.",
        )
        if n_rows * n_levels >= 2**28:  # Places in a tile are 32-bit.
            raise ValueError(f"X has {n_rows:,} rows, too many for the screen. Take a sample.")
        packed_bytes = 2 * n_rows * max(n_columns, TILE) * n_levels / 8
        check_fits(packed_bytes, "X, packed as bits,", "Screen fewer columns at a time.")
        return n_kept

    def _choose_main_effects(self, packed: Packed, target: Target, curves: list[Curve]) -> str:
        if self.statistic != "likelihood_ratio":
            return "none"
        if self.main_effects != "auto":
            return self.main_effects
        is_binary = target.classes is not None and len(target.classes) == 2
        # In other tables, a third column's effect would pass for its correlates' interaction.
        is_genome = self._alleles is not None or _are_genotypes(packed)
        is_wide = len(packed.codings) >= _WIDE
        is_plain = is_binary and not curves and not packed.curves
        return "pair" if is_genome and is_wide and is_plain else "all"

    def _named_like_fit(self, X: Any) -> Any:
        """Drop names that fit did not see, which would contradict `get_feature_names_out`."""
        return as_array(X) if column_names(X) and not hasattr(self, "feature_names_in_") else X

    def _open_like_fit(self, path: Any) -> PlinkFile:
        """Open a PLINK file, which must count the same alleles of the same variants as in fit."""
        file, names = PlinkFile(path), getattr(self, "feature_names_in_", None)
        if file.shape[1] != self.n_features_in_ or not (names is None or all(names == file.names)):
            raise ValueError(
                f"{file.path} does not hold the {self.n_features_in_} variants of fit, in their "
                "order. Make the files agree with plink --extract."
            )
        used, counted = self._tables.columns, file.variants["counted"].to_numpy(dtype=object)
        if self._alleles is not None and len(flipped := used[(self._alleles != counted)[used]]):
            raise ValueError(
                f"{file.path} counts another allele of {file.names[flipped[0]]!r} than fit did. "
                "Write it again with plink --a1-allele and the first file's .bim."
            )
        return file

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.target_tags.required = True
        tags.transformer_tags = TransformerTags(["float64", "float32"])
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "pairs_")


def _are_genotypes(packed: Packed) -> bool:
    """Tell whether most columns that vary hold 0, 1 and 2, as flags and answers do not."""
    n_columns = len(packed.codings)
    is_call = np.array([coding.is_genotype for coding in packed.codings])
    has_two = (packed.planes.codes[:n_columns] == 2).any(axis=1)
    return bool((is_call & has_two)[packed.planes.n_levels[:n_columns] > 1].mean() > 0.5)


def _count_pairs(allowed: Allowed, is_usable: np.ndarray) -> int:
    if is_usable.sum() < 2:
        raise ValueError(
            f"Pairs need two usable columns, but X has {is_usable.sum()} among its "
            f"{len(is_usable)} feature(s). Constant columns and identifiers are not usable."
        )
    if not (n_pairs := allowed.count(is_usable)):
        raise ValueError(
            "No pair is left to try. Give anchors that vary, more column_groups, or a smaller "
            "min_distance."
        )
    return n_pairs
