"""The groups and batches of an AnnData's cells, and which groups to compare."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skrank._core.table.labels import encode_labels
from skrank.selection._statistics.target import Target, check_target
from skrank.tl._adata import batch_labels, obs_column


@dataclass(frozen=True)
class Groups:
    """Each cell's group and batch, as positions among names. Groups keep their column's order."""

    column: str
    names: list[str]
    codes: np.ndarray
    is_plottable: bool
    batches: np.ndarray | None
    batch_names: list[str] | None

    @classmethod
    def read(cls, adata: Any, groupby: str, batch_key: Any) -> Self:
        source = f"adata.obs[{groupby!r}]"
        column = obs_column(adata, groupby, "groupby")
        labels, codes = encode_labels(column, source, order="declared")
        if len(labels) < 2:
            raise ValueError(f"{source} holds only one class; two or more are needed.")
        names = [str(label) for label in pd.Index(labels)]
        if "" in names or len(set(names)) < len(names):
            raise ValueError(f"{source} has groups whose names are empty or alike. Rename them.")
        is_plottable = all(isinstance(label, str) for label in labels)
        is_plottable &= len(getattr(column.dtype, "categories", labels)) == len(labels)
        batch = batch_labels(adata, batch_key)
        batches = (None, None) if batch is None else (batch.codes, batch.categories.tolist())
        return cls(groupby, names, codes, is_plottable, *batches)

    def target(self, n_genes: int) -> Target:
        batches = np.zeros_like(self.codes) if self.batches is None else self.batches
        target = Target(np.array(self.names), self.codes, batches.astype(np.int64), False)
        check_target(target, n_genes, self.batches is not None)
        return target

    def names_of(self, positions: Iterable[int]) -> list[str]:
        return [self.names[position] for position in positions]

    def comparisons(self, groups: Any, reference: Any) -> tuple[np.ndarray, int | None]:
        """Return the positions of the groups to report, and of the reference if there is one."""
        places = {name: place for place, name in enumerate(self.names)}

        def find(name: Any, role: str) -> int:
            if str(name) not in places:
                raise ValueError(
                    f"{role} names {name!r}, which has no cells. The groups are {self.names}."
                )
            return places[str(name)]

        control = None if reference == "rest" else find(reference, "reference")
        if not pd.api.types.is_list_like(groups):
            groups = self.names if groups == "all" else [groups]
        found = dict.fromkeys(find(name, "groups") for name in groups)
        chosen = np.array([place for place in found if place != control], dtype=np.intp)
        if not len(chosen):
            raise ValueError("groups names no group other than the reference. Name one to compare.")
        if control is not None and self.batches is not None:
            met = self.codes[np.isin(self.batches, self.batches[self.codes == control])]
            for name in self.names_of(np.setdiff1d(chosen, met)):
                raise ValueError(
                    f"The group {name!r} shares no batch with the reference. Leave it out of "
                    "groups, or use coarser batches."
                )
        return chosen, control

    def store(self, adata: Any, key: str) -> str:
        """Return a column that scanpy can plot by, of text with no unused category, or add one."""
        if self.is_plottable:
            return self.column
        as_text = pd.Categorical.from_codes(self.codes, pd.Index(self.names, dtype=object))
        adata.obs[f"{key}_{self.column}"] = as_text
        return f"{key}_{self.column}"
