"""Numbers the clusters that one or several columns define, alike in every part of the data."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from linkfit.data.faults import Faults, Inspection
from linkfit.data.table import Array, Labels
from linkfit.design.rows import Observations, Rows
from linkfit.errors import InputError
from linkfit.formula.levels import present


@dataclass(frozen=True, eq=False)
class Clusters:
    """The combinations of some columns' levels that have rows."""

    names: tuple[str, ...]
    levels: tuple[pd.Index, ...]
    keys: pd.Index | None = None  # of the combinations, if there are several columns

    @property
    def count(self) -> int:
        return len(self.levels[0] if self.keys is None else self.keys)

    @staticmethod
    def of(data: Observations, names: Sequence[str]) -> "Clusters":
        clusters = Clusters(tuple(names), tuple(_levels(data, name) for name in names))
        if len(names) == 1:
            return clusters
        keys = np.concatenate(data.parts.sum(lambda rows: [pd.unique(clusters.codes(rows))]))
        return Clusters(clusters.names, clusters.levels, pd.Index(pd.unique(keys)))

    def codes(self, rows: Rows) -> Array:
        """Each row's cluster."""
        key = np.zeros(len(rows), np.int64)
        for name, levels in zip(self.names, self.levels, strict=True):
            labels = _labels(rows, name)
            key = key * len(levels) + levels.get_indexer(_index(labels.levels)).take(labels.codes)
        return key if self.keys is None else self.keys.get_indexer(key)


def _labels(rows: Rows, name: str) -> Labels:
    return rows.source[name].labels.take(rows.position)


def _index(levels: Sequence[Hashable]) -> pd.Index:
    return pd.Index(levels, dtype=object, tupleize_cols=False)


def _levels(data: Observations, name: str) -> pd.Index:
    def look(rows: Rows) -> tuple[Faults, list[Hashable]]:
        labels, inspection = _labels(rows, name), Inspection(rows.source.rows, rows.position)
        remedy = "Pass cluster= to the fit itself, which drops such rows."
        inspection.flag(labels.codes < 0, None, f"The cluster {name!r} is missing", remedy)
        return inspection.faults, present(labels)

    faults, levels = data.parts.sum(look)
    faults.refuse()
    distinct = _index(levels).unique()
    if len(distinct) < 2:
        raise InputError(f"All rows are in one cluster of {name!r}. Clustering needs several.")
    return distinct
