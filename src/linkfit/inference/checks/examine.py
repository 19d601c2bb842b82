"""Runs the checks of a fit."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from linkfit.errors import InputError
from linkfit.formula.parse import Formula
from linkfit.formula.tree import Call, Name, Value, text
from linkfit.inference.cautions import CAUTIONS
from linkfit.inference.checks.columns import check_collinearity, check_levels
from linkfit.inference.checks.curves import check_shape
from linkfit.inference.checks.dispersion import check_dispersion, check_zeros
from linkfit.inference.checks.finding import Case, Finding
from linkfit.inference.checks.outliers import check_influence
from linkfit.inference.checks.variance import check_range, check_variance
from linkfit.model.result import Result

# In the order in which to act on them: the family, the shape, and then the details.
OF_RESIDUALS = check_range, check_dispersion, check_zeros, check_variance, check_shape
OF_COLUMNS = check_collinearity, check_levels
ROUNDING = 1e-20  # of the null deviance: residuals smaller than this are not the data's


def examine(result: Result, formula: Formula | None) -> list[Finding]:
    """The findings. Each has to be both significant and large enough to matter."""
    if result.method == "penalised":
        raise InputError(
            "check tests the residuals of an unpenalised fit, and a penalty biases them by design. "
            "Use evaluate(data=...) on held-out rows, or check the same formula from lf.glm."
        )
    training = result.rows("check")
    assert formula is not None
    case = Case(result, training.solution, formula)
    with np.errstate(all="ignore"):
        exact = result.deviance <= ROUNDING * result.null_deviance or not result.deviance
        residual = result.df_resid > 0 and case.data.census.rows and not exact
        checks = (*OF_RESIDUALS, check_influence, *OF_COLUMNS) if residual else OF_COLUMNS
        return [*_cautions(case), *(finding for check in checks for finding in check(case))]


def _cautions(case: Case) -> Iterator[Finding]:
    for kind, messages in CAUTIONS.items():
        for message in messages(case.result):
            yield Finding(kind, message, _remedy(case, kind))


def _remedy(case: Case, kind: str) -> str:
    result, glm, structure = case.result, case.glm, case.result.structure
    terms = [(i, structure.layout.terms[i]) for i in structure.predictors[0].terms]
    if kind == "separation":
        if glm and glm.dispersion and not (result.estimated or structure.absorbed):
            return case.update(method="firth")
        predictors = range(len(structure.predictors))
        infinite = ~np.isfinite(result.coef) & ~case.solution.aliased
        guilty = [
            t for i, t in terms if any(infinite[structure.places(k, i)].any() for k in predictors)
        ]
        return case.without_terms(guilty[-1:]) if guilty else _simpler(case)
    if kind == "short_groups":
        binary = result.likelihood.support.high == 1
        if binary and structure.response.levels:
            modelled = Call(
                "==", (structure.response.expression, Value(structure.response.levels[1]))
            )
            return case.update(f"{text(modelled)} ~ .", family="gaussian", cov="HC1")
        if binary and structure.roles.trials:
            share = Call("/", (structure.response.expression, Name(structure.roles.trials)))
            return case.update(f"{text(share)} ~ .", family="gaussian", trials=None, cov="HC1")
        return case.update(family="gaussian" if binary else "poisson", cov="HC1")
    if kind == "boundary":
        return case.update(link=None)
    if kind == "power_limit":
        low = (result.likelihood.shapes["power"] or 0) < 1.5
        if not low and case.responses.zero:
            return case.update(power=1.9)
        return case.update(family="quasipoisson" if low else "gamma")
    return case.without_terms([term for _, term in terms[-1:]])


def _simpler(case: Case) -> str:
    """Without the part that has gone to its limit, where that is not a term."""
    if absorbed := case.formula.absorbed:
        if len(absorbed) > 1:
            return case.update(str(dataclasses.replace(case.formula, absorbed=absorbed[:-1])))
    elif case.glm is None and case.result.likelihood.counts:
        return case.update(family="quasipoisson")
    return case.update("~ 1")
