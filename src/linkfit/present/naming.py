"""How a model's variables and levels are shown to a reader."""

import re
from collections.abc import Hashable, Sequence

from linkfit.formula.tree import Expression, Name
from linkfit.formula.variables import POOL

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"


def variable_name(label: str, expression: Expression) -> str:
    """The column's own name where the variable is just that column: 'hr' for C(hr)."""
    return expression.name if isinstance(expression, Name) else label


def reading_order(levels: Sequence[Hashable]) -> list[int]:
    """The places of the levels in calendar order, if they are month or weekday names.

    An order that is not alphabetical was chosen by someone, such as a year from April, and is kept.
    """
    places = list(range(len(levels)))
    names = [str(level) for level in levels if level != POOL]
    if names != sorted(names) or not (ranks := _ranks(names)):
        return places
    return sorted(places[: len(names)], key=ranks.__getitem__) + places[len(names) :]


def is_calendar(levels: Sequence[Hashable]) -> bool:
    return bool(_ranks(list(map(str, levels))))


def _ranks(names: Sequence[str]) -> list[int]:
    """Each name's place in the year or the week, or nothing if some have none."""
    for calendar in (_MONTHS.split(), _WEEKDAYS.split()):
        ranks = [_rank(name, calendar) for name in names]
        if min(ranks, default=-1) >= 0:
            return ranks
    return []


def _rank(name: str, calendar: Sequence[str]) -> int:
    """The place of the one full name that this begins, or -1."""
    start = re.sub(r"[.\s]", "", name).casefold()
    found = [i for i, full in enumerate(calendar) if len(start) > 1 and full.startswith(start)]
    return found[0] if len(found) == 1 else -1
