"""The errors and warnings that users meet, and the phrases that their messages share."""

import difflib
import importlib
import sys
import warnings
from collections.abc import Iterable, Sequence
from types import FrameType, ModuleType


class InputError(ValueError):
    """The data, formula or options cannot be used. The message names the cause and a remedy."""


class ConvergenceError(RuntimeError):
    """No verified optimum was reached, so no estimates are given."""


class LinkfitWarning(UserWarning):
    """The base of every warning that linkfit gives."""


def warn(message: str) -> None:
    """Give a `LinkfitWarning` that points at the user's own line."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "linkfit":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, LinkfitWarning, stacklevel=level)


def plural(count: float, noun: str, thousands: str = "") -> str:
    """'1 row', '8645 rows'. Tables set off `thousands` with ","; messages keep a count one word."""
    return f"{count:{thousands}.0f} {noun}{'' if count == 1 else 's'}"


def listing(items: Sequence[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def unknown(what: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among the choices, with the nearest of them."""
    known = [str(choice) for choice in choices]
    folded = {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    if nearest:
        return InputError(f"There is no {what} {name!r}. Did you mean {folded[nearest[0]]!r}?")
    among = f"The choices are: {listing(known, 20)}." if known else "There are none."
    return InputError(f"There is no {what} {name!r}. {among}")


def choose(what: str, name: object, choices: Iterable[object]) -> None:
    """Refuse a name that is not among the choices."""
    known = list(choices)
    if not isinstance(name, str | None) or name not in known:
        raise unknown(what, name, known)


def optional(module: str, extra: str) -> ModuleType:
    """Import a module that only an extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"This needs {module}: pip install 'linkfit[{extra}]'") from error
