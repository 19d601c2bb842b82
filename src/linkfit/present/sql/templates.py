"""Each function of the formula language in DuckDB's SQL, of the doubles x, y and z.

A template gives NULL for NULL and wherever the function is undefined, since databases differ in
whether they raise there. LEAST and GREATEST are avoided because several ignore NULL.
"""

import math
from typing import Any

import numpy as np
from scipy import special

# P(Z > a) = exp(-a^2 / 2) g(u) / (SPREAD + a), with u = (SPREAD - a) / (SPREAD + a). A polynomial
# g of this degree has a relative error under 1e-13 for all a >= 0.
SPREAD, DEGREE = 5.0, 21


def horner(coefficients: list[str], x: str) -> str:
    """The polynomial with these coefficients, from the constant up."""
    highest, *rest = reversed(coefficients)
    return "(" * len(rest) + highest + "".join(f" * {x} + {c})" for c in rest)


def _normal_factor() -> str:
    def g(u: Any) -> Any:
        a = SPREAD * (1 - u) / (1 + u)
        return special.erfcx(a / math.sqrt(2)) / 2 * (SPREAD + a)

    chebyshev = np.polynomial.chebyshev
    coefficients = chebyshev.cheb2poly(chebyshev.chebinterpolate(g, DEGREE))
    return horner(list(map(repr, coefficients.tolist())), "x")


def _logarithm(base: int) -> str:
    """Exact at powers of the base, on which FLOOR and comparisons depend."""
    nearest = f"FLOOR(LN(x) / {math.log(base)!r} + 0.5)"
    exact = f"CASE WHEN POWER({base}, {nearest}) = x THEN {nearest}"
    return f"CASE WHEN x > 0 THEN {exact} ELSE LN(x) / {math.log(base)!r} END END"


# By name and number of arguments.
TEMPLATES = {
    **{(name, 1): f"{name}(x)" for name in ("exp", "sin", "cos", "tan", "abs", "floor", "ceil")},
    **{(operator, 2): f"x {operator} y" for operator in "+-*"},
    ("+", 1): "x",
    ("-", 1): "-x",
    ("/", 2): "x / NULLIF(y, 0)",
    ("//", 2): "FLOOR(x / NULLIF(y, 0))",
    ("%", 2): "x - y * FLOOR(x / NULLIF(y, 0))",
    ("**", 2): "CASE WHEN x > 0 OR x = 0 AND y >= 0 OR x < 0 AND y = FLOOR(y) THEN POWER(x, y) END",
    ("square", 1): "x * x",
    ("sqrt", 1): "CASE WHEN x >= 0 THEN SQRT(x) END",
    ("cbrt", 1): f"SIGN(x) * POWER(ABS(x), {1 / 3!r})",
    ("exp2", 1): "POWER(2, x)",
    ("exp10", 1): "POWER(10, x)",
    ("expm1", 1): "CASE WHEN ABS(x) < 1e-4 THEN x * (1 + x / 2 * (1 + x / 3)) ELSE EXP(x) - 1 END",
    ("log", 1): "CASE WHEN x > 0 THEN LN(x) END",
    ("log", 2): "CASE WHEN x > 0 AND y > 0 AND y <> 1 THEN LN(x) / LN(y) END",
    ("log2", 1): _logarithm(2),
    ("log10", 1): _logarithm(10),
    ("log1p", 1): (
        "CASE WHEN ABS(x) < 1e-4 THEN x * (1 - x * (0.5 - x / 3)) WHEN x > -1 THEN LN(1 + x) END"
    ),
    ("arcsin", 1): "CASE WHEN ABS(x) <= 1 THEN ASIN(x) END",
    ("arccos", 1): "CASE WHEN ABS(x) <= 1 THEN ACOS(x) END",
    ("arctan", 1): "ATAN(x)",
    ("sinh", 1): "(EXPM1(x) - EXPM1(-x)) / 2",
    ("cosh", 1): "(EXP(x) + EXP(-x)) / 2",
    ("tanh", 1): "SIGN(x) * EXPM1(-2 * ABS(x)) / (-1 - EXP(-2 * ABS(x)))",
    ("arcsinh", 1): "SIGN(x) * LOG1P(ABS(x) + x * x / (1 + SQRT(1 + x * x)))",
    ("arctanh", 1): "(LOG1P(x) - LOG1P(-x)) / 2",
    ("sign", 1): "CAST(SIGN(x) AS DOUBLE)",
    # A half goes to the even neighbour, as in NumPy and R.
    ("round", 1): (
        "CASE WHEN x - FLOOR(x) = 0.5 THEN 2 * FLOOR(x / 2 + 0.5) ELSE FLOOR(x + 0.5) END"
    ),
    ("round", 2): "RINT(x * POWER(10, y)) / POWER(10, y)",
    ("minimum", 2): "CASE WHEN x <= y THEN x WHEN x > y THEN y END",
    ("maximum", 2): "CASE WHEN x >= y THEN x WHEN x < y THEN y END",
    ("clip", 3): "MINIMUM(MAXIMUM(x, y), z)",
    ("where", 3): "CASE WHEN x <> 0 THEN y WHEN x = 0 THEN z END",
    # Truth values are 0 and 1, so that NULL is never taken for either.
    ("&", 2): "CAST(SIGN(ABS(x)) * SIGN(ABS(y)) AS DOUBLE)",
    ("|", 2): "CAST(SIGN(ABS(x) + ABS(y)) AS DOUBLE)",
    ("not", 1): "CAST(1 - SIGN(ABS(x)) AS DOUBLE)",
    # For links.
    ("normal_cdf", 1): "FROM_TAIL(x, NORMAL_TAIL(ABS(x)))",
    ("from_tail", 2): "CASE WHEN x < 0 THEN y ELSE 1 - y END",
    ("normal_tail", 1): (
        f"EXP(-x * x / 2) * NORMAL_FACTOR(({SPREAD} - x) / ({SPREAD} + x)) / ({SPREAD} + x)"
    ),
    ("normal_factor", 1): _normal_factor(),
}
TEMPLATES["rint", 1] = TEMPLATES["round", 1]
# The templates that others may call, since databases lack them.
CALLED = r"expm1|log1p|rint|minimum|maximum|from_tail|normal_(?:cdf|tail|factor)"
