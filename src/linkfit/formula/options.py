"""The named options of a formula's functions."""

from collections.abc import Mapping
from typing import Any

from linkfit.errors import InputError, unknown
from linkfit.formula.tree import Call, Expression, Value, columns_of, text

_SPELLINGS = {"Boundary.knots": "boundary", "breaks": "edges", "ref": "base"}


def options(call: Call, **defaults: Any) -> tuple[Expression, dict[str, Any]]:
    """The call's first argument, and its options, given by name or in the order of `defaults`."""
    if not call.arguments or not columns_of(call.arguments[0]):
        raise InputError(f"{text(call)} needs a column as its first argument.")
    if len(call.arguments) > len(defaults) + 1:
        raise InputError(f"{text(call)} has too many arguments.")
    settings = dict(defaults)
    for spelt, value in [*zip(defaults, call.arguments[1:], strict=False), *call.keywords]:
        key = _SPELLINGS.get(spelt, spelt)
        if key not in defaults:
            raise unknown(f"option of {call.function}() called", spelt, defaults)
        if not isinstance(value, Value):
            raise InputError(
                f"In {text(call)}, {key} must be written out as a number, quoted text or a list. "
                f"Its options are {', '.join(defaults)}."
            )
        settings[key] = value.value
    return call.arguments[0], settings


def whole(call: Call, settings: Mapping[str, Any], key: str, least: int, most: int) -> int:
    """An option that has to be a whole number."""
    value = settings[key]
    if not isinstance(value, int | float) or not least <= value <= most or value % 1:
        raise InputError(f"In {text(call)}, {key} must be a whole number from {least} to {most}.")
    return int(value)


def reals(call: Call, settings: Mapping[str, Any], key: str) -> tuple[float, ...]:
    """An option that has to be a number or a list of numbers."""
    values = settings[key] if isinstance(settings[key], tuple) else (settings[key],)
    if not values or not all(isinstance(value, int | float) for value in values):
        raise InputError(f"In {text(call)}, {key} must be a list of numbers.")
    return tuple(map(float, values))
