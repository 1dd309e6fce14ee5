"""What a fitted estimator keeps of its pairs."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from skrank.interaction._counting.planes import NO_LEVEL
from skrank.interaction._inputs.levels import Coding
from skrank.interaction._search.screen import Found
from skrank.interaction._statistics.crosses import LEAST_CELL


def pairs_frame(found: Found, pairs: np.ndarray, names: np.ndarray, n_tested: int) -> pd.DataFrame:
    """Return ``pairs_``. `pairs` holds the positions of their columns in X."""
    hits = found.hits
    n_rows = hits.tables.sum(axis=(1, 2, 3))
    columns = {
        "first": names[pairs[:, 0]],
        "second": names[pairs[:, 1]],
        "statistic": found.merit,
        "df": hits.df,
        "p_value": np.exp(-hits.surprise),
        "p_adjusted": np.exp(np.minimum(np.log(n_tested) - hits.surprise, 0)),
        "neg_log10_p": hits.surprise / np.log(10),
        "effect_size": np.sqrt((hits.statistic - hits.df).clip(0) / n_rows.clip(1)),
        "n_samples": n_rows,
    }
    return pd.DataFrame(columns)


def withhold_classes(counts: np.ndarray) -> np.ndarray:
    """Clear the small cells of (pairs, classes, levels, levels) counts, and return their sizes."""
    sizes = counts.sum(axis=1, dtype=counts.dtype)
    is_small = sizes < LEAST_CELL
    counts *= ~is_small[:, None]
    return (sizes * is_small).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class PairTables:
    """The tables of the pairs, by slot, and what the slots mean.

    `columns` are the positions in X of the columns in any pair. `codings` and `codes` follow
    them, and `pairs` holds places among them. The rows of a small cell are not in the `counts` of
    their classes, but in `withheld`.
    """

    columns: np.ndarray
    pairs: np.ndarray
    codings: list[Coding]
    codes: np.ndarray
    counts: np.ndarray
    means: np.ndarray | None
    classes: np.ndarray | None
    withheld: np.ndarray | None = None

    def levels(self, place: int) -> tuple[np.ndarray, list[str]]:
        """Return a column's slots and their labels, in the order of its values."""
        codes = self.codes[place]
        slots = np.argsort(codes)[: np.count_nonzero(codes != NO_LEVEL)]
        return slots, [self.codings[place].labels[code] for code in codes[slots]]

    def cells(self, i: int) -> tuple[list[str], list[str], dict[object, np.ndarray]]:
        """Return the labels of pair i's levels, and a table for each class, or count and mean."""
        (rows, first), (columns, second) = map(self.levels, self.pairs[i])
        counts = self.counts[i][:, rows][:, :, columns].astype(np.int64)
        if self.classes is None:
            assert self.means is not None
            return first, second, {"count": counts[0], "mean": self.means[i][rows][:, columns]}
        labels = self.classes.tolist()
        return first, second, {labels[k]: counts[k] for k in np.argsort(self.classes)}

    def unclassed(self, i: int) -> np.ndarray:
        """Return how many rows of each of pair i's `cells` have their class withheld."""
        (rows, _), (columns, _) = map(self.levels, self.pairs[i])
        if self.withheld is None:
            return np.zeros((len(rows), len(columns)), np.int64)
        return self.withheld[i][rows][:, columns].astype(np.int64)

    def frame(self, names: np.ndarray, i: int) -> pd.DataFrame:
        if not isinstance(i, Integral) or not -len(self.pairs) <= i < len(self.pairs):
            raise IndexError(f"i must be a row of pairs_, 0 to {len(self.pairs) - 1}; got {i!r}.")
        first, second, tables = self.cells(i)
        own = names[self.columns[self.pairs[i]]].tolist()
        index = pd.MultiIndex.from_product([first, second], names=own)
        frame = pd.DataFrame({key: table.ravel() for key, table in tables.items()}, index)
        if self.classes is not None:
            frame = frame.astype("Int64")
            frame.iloc[np.flatnonzero(self.unclassed(i))] = pd.NA
        return frame
