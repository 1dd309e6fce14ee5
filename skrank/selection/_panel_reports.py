"""What a fitted panel can say of itself, at its present size."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skrank._core.checks import check_count
from skrank._core.threads import serial_blas
from skrank.selection._markers import MarkerSelector
from skrank.selection._search.constraints import own_markers
from skrank.selection._search.diagnosis import confusions, recoveries
from skrank.selection._search.problem import Problem


class PanelReports(MarkerSelector):
    """The tables of `PanelSelector`. A model that was saved without a field gets its value here."""

    _errors: np.ndarray
    _class_errors: np.ndarray
    _effects = "monotone"
    _problem: Problem | None = None
    _loads: Any = None
    _quotas: Any = None
    _budget: float | None = None
    _least_size = 0
    _largest_size: int | None = None

    @property
    def effects_(self) -> str:
        """How the features were judged: "monotone" or "any"."""
        check_is_fitted(self, "ranking_")
        return self._effects

    @property
    def class_gains_(self) -> np.ndarray:
        """How much each feature, in the order chosen, lowered each class's error."""
        steps = self._steps()
        return -np.diff(self._class_errors[steps], axis=0)

    def panel_table(self) -> pd.DataFrame:
        """Report what each feature added, in the order chosen.

        Returns
        -------
        DataFrame
            ``rank``, ``feature``, ``gain``, ``error`` (the share of the differences between
            classes, or of the target's variance, that the panel so far leaves unexplained) and
            ``classes`` (those that gained at least half as much as the one that gained most, in
            that order). If counts were measured, also ``expression``, the feature's highest mean
            in a class, and ``load``, the highest of the panel so far.
        """
        gains, panel = self.class_gains_, self._panel()
        errors = self._errors[self._steps()]
        helped = [
            self.classes_[np.argsort(-row, kind="stable")[: np.sum(row > row.max() / 2)]].tolist()
            for row in gains
        ]
        table = {
            "rank": np.arange(1, len(errors)),
            "feature": self._names()[panel],
            "gain": errors[:-1] - errors[1:],
            "error": errors[1:],
            "classes": helped,
        }
        if self._loads is not None:
            loads = self._loads[:, panel]
            table |= {"expression": loads.max(axis=0), "load": loads.cumsum(axis=1).max(axis=0)}
        return pd.DataFrame(table)

    def class_table(self) -> pd.DataFrame:
        """Report how well the panel serves each class, or each continuous target.

        Returns
        -------
        DataFrame
            ``class`` and its ``error``. For classes, also ``closest``, the class that it is most
            often taken for, and ``confusion``, how often; ``n_markers``, its own markers in the
            panel; and ``best_marker`` with its ``auc``, the panel's highest against all other
            rows. If counts were measured, also ``load``, the sum of the panel's mean counts.
        """
        panel = self._panel()
        table = {"class": self.classes_, "error": self._class_errors[self._steps()[-1]]}
        if self.target_type_ == "classes" and self._tests is not None:
            rates, tests = self.confusion_table().to_numpy(), self._tests.take(features=panel)
            table |= {
                "closest": self.classes_[np.nanargmax(rates, axis=1)],
                "confusion": np.nanmax(rates, axis=1),
                "n_markers": self._count_markers(own_markers(tests)[0]),
                "best_marker": self._names()[panel[tests.auc.argmax(axis=1)]],
                "auc": tests.auc.max(axis=1),
            }
        if self._loads is not None:
            table["load"] = np.resize(self._loads[:, panel].sum(axis=1), len(self.classes_))
        return pd.DataFrame(table)

    def confusion_table(self) -> pd.DataFrame:
        """Estimate, for each pair of classes, how often the panel would take one for the other.

        Returns
        -------
        DataFrame
            Classes by classes, from 0 to 0.5, which is chance. It is the error of the best linear
            rule between two equally common classes, as the search's own model predicts it.
            Errors on new rows are usually higher.
        """
        problem, places = self._searched()
        if self.target_type_ != "classes":
            raise ValueError("confusion_table needs classes, but y was continuous.")
        return pd.DataFrame(confusions(problem, places), self.classes_, self.classes_)

    def substitute_table(self, n_substitutes: int = 3) -> pd.DataFrame:
        """List what could best stand in for each feature, if it alone had to go.

        Any one such swap keeps every constraint.

        Returns
        -------
        DataFrame
            ``feature``, ``substitute`` and ``recovered``: the share of what the panel would lose
            that the substitute makes good, apart from anything new that it brings. A feature for
            which nothing makes good a hundredth has no rows.
        """
        check_count(n_substitutes, "n_substitutes")
        problem, places = self._searched()
        candidates, names, rows = problem.candidates, self._names()[problem.candidates], []
        owners = np.full(len(candidates), -1)
        if self._quotas.any() and self._tests is not None:
            owners = own_markers(self._tests.take(features=candidates))[0]
        is_tight = np.r_[self._count_markers(owners[places]) <= self._quotas, False][owners]
        with serial_blas():
            for place, shares in zip(places, recoveries(problem, places), strict=True):
                if is_tight[place]:
                    shares *= owners == owners[place]
                if self._budget is not None:
                    rest = self._loads[:, candidates[places[places != place]]].sum(axis=1)
                    shares *= (self._loads[:, candidates].T + rest).max(axis=1) <= self._budget
                best = np.argsort(-shares, kind="stable")[:n_substitutes]
                rows += [(names[place], names[j], shares[j]) for j in best if shares[j] >= 0.01]
        table = pd.DataFrame(rows, columns=["feature", "substitute", "recovered"])
        return table.astype({"recovered": float})

    def _panel(self) -> np.ndarray:
        """The selected features, in the order chosen."""
        size = self.get_support().sum()
        return np.argsort(self.ranking_)[:size]

    def _steps(self) -> np.ndarray:
        """Index the errors from the empty panel on. Features past the candidates add nothing."""
        return np.minimum(np.arange(self.get_support().sum() + 1), len(self._errors) - 1)

    def _searched(self) -> tuple[Problem, np.ndarray]:
        """Return the problem, and the places of the selected features among its candidates."""
        panel = self._panel()
        if self._problem is None:
            raise ValueError(
                "This model was saved by an earlier skrank. Fit it again for this table."
            )
        places = pd.Index(self._problem.candidates).get_indexer(panel)
        return self._problem, places[places >= 0]

    def _count_markers(self, owners: np.ndarray) -> np.ndarray:
        return np.bincount(owners + 1, minlength=len(self.classes_) + 1)[1:]
