"""The door: refuses infinite values and bad weights, and sets aside rows that cannot be used."""

import functools
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linkfit.data.faults import Faults, Inspection
from linkfit.data.parts import Parts
from linkfit.data.table import Array, Labels, Numbers, Selection, Table
from linkfit.errors import InputError, choose, listing, plural, warn
from linkfit.formula.evaluate import canonical, evaluate
from linkfit.formula.tree import Call, Expression, Value, text
from linkfit.model.roles import Roles


class Kept(NamedTuple):
    """A part of the input, and its complete rows of positive weight."""

    source: Table
    position: Selection
    table: Table


@dataclass(frozen=True)
class Dropped:
    """The rows that the fit does not use."""

    incomplete: int = 0
    by_column: tuple[tuple[str, int], ...] = ()  # how many values each column lacks
    weightless: int = 0
    singletons: int = 0  # alone in a group of an absorbed effect
    perfect: int = 0  # in a group that its absorbed effect fits perfectly

    def __str__(self) -> str:
        columns = listing([f"{name}: {count}" for name, count in self.by_column], 20)
        return f"{plural(self.incomplete, 'row')} with missing values ({columns})"


@dataclass(frozen=True)
class Screened:
    """The input with its usable rows picked out."""

    tables: Parts[Table]
    kept: Parts[Kept]
    rows: int
    dropped: Dropped
    kinds: dict[str, str]  # of the columns that hold labels


def missing_by_column(table: Table) -> dict[str, Array]:
    masks = {name: column.missing() for name, column in table.doubtful().items()}
    return {name: mask for name, mask in masks.items() if mask is not None}


def any_of(masks: Iterable[Array]) -> Array | None:
    return functools.reduce(operator.or_, masks) if (masks := list(masks)) else None


def flag_infinite(table: Table, inspection: Inspection) -> None:
    remedy = "Correct those values, or set them to NaN to mark them as missing."
    for name, column in table.doubtful().items():
        if isinstance(column, Numbers) and not column.finite:
            inspection.flag(np.isinf(column.values), column, f"{name!r} is infinite", remedy)


def flag_undefined(
    expression: Expression, table: Table, inspection: Inspection, skip: Array | None = None
) -> None:
    """Flag the rows in which an expression has no finite value although its columns have."""
    if not isinstance(expression, Call):
        return
    value = evaluate(expression, table)
    if isinstance(value, Numbers) and (value.finite or np.isfinite(value.values).all()):
        return
    bad = value.codes < 0 if isinstance(value, Labels) else ~np.isfinite(value.values)
    problem, remedy = f"{text(expression)} is not a finite number", "Correct or remove those rows."
    first = expression.arguments[0]
    if canonical(expression) == "cut":
        problem, remedy = f"{text(first)} is outside the edges of its cut()", "Widen the edges."
    elif canonical(expression) in ("log", "log2", "log10"):
        problem = f"{text(expression)} is undefined, as {text(first)} is zero or negative,"
        remedy = (
            "Use log1p() or another curve, or remove those rows. For an offset, pass the column "
            "as exposure=, which allows zeros."
        )
    shown = None if isinstance(first, Value) else evaluate(first, table)
    inspection.flag(bad if skip is None else bad & ~skip, shown, problem, remedy)


def screen(tables: Parts[Table], roles: Roles, missing: str = "drop") -> Screened:
    """Check the columns, and pick out the complete rows of positive weight."""
    choose("setting of missing= called", missing, ("drop", "raise"))
    strict = missing == "raise"
    report = tables.sum(lambda table: _report(table, roles, strict))
    report.faults.refuse()
    dropped = Dropped(report.incomplete, tuple(report.by_column.items()), report.weightless)
    rows = report.faults.rows - dropped.incomplete - dropped.weightless
    if not rows:
        reasons = [str(dropped)] * bool(dropped.incomplete)
        if dropped.weightless:
            reasons.append(f"{plural(dropped.weightless, 'row')} of zero weight")
        raise InputError(
            f"There are no rows to fit: the data has {' and '.join(reasons) or 'none'}."
        )
    if dropped.incomplete:
        warn(f"Dropped {dropped}. To refuse such rows instead, pass missing='raise'.")
    if rows == report.faults.rows:
        kept = tables.map(lambda table: Kept(table, slice(None), table))
    else:
        kept = tables.map(lambda table: _kept(table, roles))
    return Screened(tables, kept, rows, dropped, dict(list(report.kinds)))


class _Report(NamedTuple):
    faults: Faults
    incomplete: int
    by_column: Mapping[str, int]
    weightless: int
    kinds: dict[tuple[str, str], None]


def _report(table: Table, roles: Roles, strict: bool) -> _Report:
    inspection = Inspection(table.rows)
    flag_infinite(table, inspection)
    roles.inspect(table, inspection)
    masks = missing_by_column(table)
    for name, mask in masks.items() if strict else ():
        inspection.flag(mask, None, f"{name!r} is missing", "Fill them in, or pass missing='drop'.")
    incomplete, weightless = _unusable(table, roles, masks)
    return _Report(
        inspection.faults,
        _count(incomplete),
        {name: _count(mask) for name, mask in masks.items()},
        _count(weightless),
        {(name, c.kind): None for name, c in table.columns.items() if isinstance(c, Labels)},
    )


def _count(mask: Array | None) -> int:
    return 0 if mask is None else int(np.count_nonzero(mask))


def _unusable(
    table: Table, roles: Roles, masks: Mapping[str, Array]
) -> tuple[Array | None, Array | None]:
    incomplete, size = any_of(masks.values()), roles.size(table)
    if size is None:
        return incomplete, None
    return incomplete, size == 0 if incomplete is None else (size == 0) & ~incomplete


def _kept(table: Table, roles: Roles) -> Kept:
    masks = _unusable(table, roles, missing_by_column(table))
    unusable = any_of(mask for mask in masks if mask is not None)
    position = slice(None) if unusable is None else np.flatnonzero(~unusable)
    return Kept(table, position, table.take(position))
