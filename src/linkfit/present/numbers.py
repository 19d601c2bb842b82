"""Numbers as people read them."""

import math


def significant(value: float, digits: int = 4) -> str:
    """So many significant digits, in plain notation unless the number is huge or tiny."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else f"{value}"
    if value == 0:
        return "0"
    exponent = math.floor(math.log10(abs(float(f"{value:.{digits - 1}e}"))))
    if not -4 <= exponent < 9:
        return f"{value:.{max(digits - 2, 1)}e}"
    return f"{value:,.{max(digits - 1 - exponent, 0)}f}"


def column(values: list[float], digits: int = 3) -> list[str]:
    """Numbers with one count of decimals, enough for the typical one to show `digits` digits.

    A number for which that would show fewer than two, or far too many, gets its own.
    """
    sizes = sorted(abs(value) for value in values if math.isfinite(value) and value)
    typical = math.floor(math.log10(sizes[len(sizes) // 2])) if sizes else 0
    decimals = min(max(digits - 1 - typical, 2 if typical < 3 else 0), 6)
    return [
        f"{value:,.{decimals}f}"
        if 10.0 ** (1 - decimals) <= abs(value) < 10.0 ** (9 - decimals)
        else significant(
            value, 2 if abs(value) < 1 and value and math.log10(abs(value)) > -4 else digits + 1
        )
        for value in values
    ]


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def count(number: float, noun: str) -> str:
    """'1 row', '8,645 rows'."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"
