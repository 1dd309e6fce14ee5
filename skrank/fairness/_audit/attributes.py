"""The audited attributes, inside X or held apart: their groups, copies and fair metric."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skrank._core.table.containers import as_array, column_names, frame_columns
from skrank._core.table.names import named_columns
from skrank._core.table.reading import read_table
from skrank._core.table.typed import Table
from skrank.fairness._attributes.copies import ONE_HOT, Copy
from skrank.fairness._attributes.groups import AUTO, Groups, column_groups, group_by, intersect
from skrank.fairness._attributes.protected import copies_table, find_protected
from skrank.fairness._measures.consistency import Setting, observed_settings, read_vary

MAX_RATES = 2000
_MAX_JOINT_COPIES = 200

Choices = list[list[Setting]]


@dataclass(frozen=True)
class Attributes:
    """Each attribute's groups and copies, by its position in `wide`.

    That is X, and after its `n_columns` the attributes that were held apart.
    """

    wide: Any
    n_columns: int
    groups: dict[int, Groups]
    copies: dict[int, list[Copy]]
    copies_table: pd.DataFrame

    @property
    def names(self) -> list[str]:
        return [part.labels.name for part in self.groups.values()]

    @property
    def columns(self) -> set[int]:
        """The columns of X that are an attribute, or a copy of one."""
        copies = (each.column for found in self.copies.values() for each in found)
        return {j for j in (*self.groups, *copies) if j < self.n_columns}

    def groupings(self, n_classes: int) -> dict[str, Groups]:
        """Each attribute's groups; then their intersections, unless they are too many."""
        parts, most = list(self.groups.values()), MAX_RATES // max(n_classes, 2)
        for part in parts:
            if len(part.labels) > most:
                raise ValueError(
                    f"Protected column {part.labels.name!r} has {len(part.labels):,} groups, over "
                    f"the audit's limit of {most:,}. Merge the rare ones, or use group_gaps."
                )
        found = {part.labels.name: Groups(part.codes, part.labels.astype(object)) for part in parts}
        if len(parts) > 1 and len((joint := intersect(parts)).labels) <= most:
            labels = pd.Index([" & ".join(map(str, each)) for each in joint.labels], dtype=object)
            found[" & ".join(found)] = Groups(joint.codes, labels)
        return found

    def changes(self, X: Any, table: Table, vary: Any) -> dict[str, Choices]:
        """Vary each attribute with its copies, then all together, then the user's choice."""
        changes: dict[str, Choices] = {}
        covered: set[int] = set()
        for name, (position, copies) in zip(self.names, self.copies.items(), strict=True):
            block = [position, *(each.column for each in copies if each.relation == ONE_HOT)]
            others = [each.column for each in copies if each.relation != ONE_HOT]
            if position not in covered and min(block + others) < self.n_columns:
                covered.update(block, others)
                settings = observed_settings(self.wide, block, others)
                changes[name] = [
                    [{j: v for j, v in each.items() if j < self.n_columns} for each in settings]
                ]
        joint = [choices[0] for choices in changes.values()]
        if len(joint) > 1 and n_copies(joint) <= _MAX_JOINT_COPIES:
            changes[" & ".join(changes)] = joint
        if vary is not None:
            choices = read_vary(vary, X)
            varied = dict.fromkeys(j for settings in choices for each in settings for j in each)
            name = " & ".join(map(table.schema.name, varied))
            changes[f"{name} (as given)" if name in changes else name] = choices
        return changes


def n_copies(choices: Choices) -> int:
    return prod(map(len, choices))


def read_attributes(
    X: Any,
    table: Table,
    protected: Any,
    apart: list[tuple[Any, Any]],
    bins: Mapping[Any, Any] | None,
    protect_copies: bool,
) -> Attributes:
    """Read the `protected` columns of X, and the names and values of those held `apart`."""
    n_rows, n_columns = table.shape
    named = named_columns(protected, X)
    if not len(named) and not apart:
        raise ValueError(
            "There is no attribute to audit. Name columns of X as protected, or give the values "
            "of attributes that are not in X as sensitive_features."
        )
    apart_names = [name for name, _ in apart]
    bins_in_x, apart_bins = bins, {}
    if isinstance(bins, Mapping):
        apart_bins = {key: cuts for key, cuts in bins.items() if key in apart_names}
        bins_in_x = {key: cuts for key, cuts in bins.items() if key not in apart_names}
    if bins_in_x and not len(named):
        raise ValueError(
            f"bins must map columns of sensitive_features, which are {apart_names}, to cut "
            f"points; got {bins!r}."
        )
    parts = column_groups(X, named, bins_in_x) if len(named) else []
    outside = [group_by(str(name), x, apart_bins.get(name, AUTO)) for name, x in apart]
    names = [part.labels.name for part in parts + outside]
    if len(set(names)) < len(names):
        raise ValueError(f"The attributes are named {names}. Give each once, under its own name.")

    wide, shown = X, table.schema
    if apart:
        wide = _beside(X, table, outside, [values for _, values in apart])
        labels = (*map(table.schema.name, range(n_columns)), *names[len(parts) :])
        table = read_table(wide)
        shown = replace(table.schema, names=labels)
    positions = [*named.tolist(), *range(n_columns, n_columns + len(apart))]
    copies = {}
    for j in positions:
        found = find_protected(np.array([j]), table, table.schema, np.ones(n_rows), protect_copies)
        copies[j] = [each for each in found.copies if each.column < n_columns]
    listed = copies_table([each for found in copies.values() for each in found], shown)
    groups = dict(zip(positions, parts + outside, strict=True))
    return Attributes(wide, n_columns, groups, copies, listed)


def _beside(X: Any, table: Table, outside: list[Groups], raw: list[Any]) -> Any:
    """Append the attributes to X: a continuous one as it is, and any other as its groups."""
    if table.is_sparse:
        return sparse.hstack([table.array, np.column_stack([x.codes for x in outside])], "csr")
    columns = frame_columns(X) or list(as_array(X).T)
    columns += [
        values if groups.bins else pd.Categorical(groups.codes)
        for groups, values in zip(outside, raw, strict=True)
    ]
    wide = pd.DataFrame(dict(enumerate(columns)), copy=False)
    if names := column_names(X):  # One-hot blocks are found by their names.
        stem = "_" * (max(map(len, names)) + 1)
        wide.columns = [*names, *(f"{stem}{j}" for j in range(len(outside)))]
    return wide
