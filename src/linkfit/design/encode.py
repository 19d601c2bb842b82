"""Chooses how a layout's columns on a table are stored."""

import numpy as np

from linkfit.data.table import Table
from linkfit.design.base import Design, Joined
from linkfit.design.matrix import Dense, LargeDense, Sparse
from linkfit.design.strands import Coder, strands, written_out
from linkfit.formula.terms import Layout
from linkfit.formula.variables import Factor

# Up to this many cells (8 MB) the matrix is written out, which is over before Numba has loaded.
DENSE_CELLS = 1 << 20


def encode(layout: Layout, table: Table, coder: Coder = Factor.codes) -> Design:
    """The layout's design on the rows of a table."""
    small = table.rows * layout.width <= DENSE_CELLS
    if table.matrix and is_matrix(layout, table):
        values = table.matrix.values
        design = LargeDense(values) if isinstance(values, np.ndarray) else Sparse(values)
        joined = Joined(Dense(np.ones((table.rows, 1))), design)
        return Dense(np.asfortranarray(joined.dense())) if small else joined
    parts = strands(layout, table, coder)
    if small or any(strand.levels > 1 << 16 for strand in parts):
        return Dense(written_out(parts, table.rows, layout.width))
    from linkfit.design.coded import coded_design

    return coded_design(parts, table.rows, layout.width)


def is_matrix(layout: Layout, table: Table) -> bool:
    """Whether the layout's columns are just those of the table's matrix."""
    if table.matrix is None:
        return False
    same = layout.plain == list(table.matrix.names)
    return same and table.columns.keys().isdisjoint(table.matrix.names)
