"""The warnings of a fit as findings, each with the call that answers it."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from linkfit.formula.tree import Call, Name, Value, text
from linkfit.inference.cautions import CAUTIONS
from linkfit.inference.checks.finding import Case, Finding
from linkfit.inference.runaway import named_limits

SMALL_THETA, LARGE_POWER = 0.01, 1.9  # finite stand-ins for estimates at their limits


def check_cautions(case: Case) -> Iterator[Finding]:
    for kind, messages in CAUTIONS.items():
        for message in messages(case.result):
            yield Finding(kind, message, _REMEDIES.get(kind, _fewer_terms)(case))


def _separation(case: Case) -> str:
    """Firth's method where there is one; else the model without the part that runs away."""
    result, glm, structure = case.result, case.glm, case.result.structure
    if glm and glm.dispersion and not (result.estimated or structure.absorbed):
        return case.update(method="firth")
    infinite = ~np.isfinite(result.coef) & ~case.solution.aliased
    for k, predictor in enumerate(structure.predictors):
        guilty = [i for i in predictor.terms if infinite[structure.places(k, i)].any()]
        if guilty and k and not structure.response.levels:
            return case.update(**{predictor.prefix.rstrip(":"): "~ 1"})
        if guilty:
            return case.without_terms([structure.layout.terms[guilty[-1]]])
    if len(absorbed := case.formula.absorbed) > 1:
        return case.update(str(dataclasses.replace(case.formula, absorbed=absorbed[:-1])))
    return _fewer_terms(case)


def _limit(case: Case) -> str:
    """The simpler model that one of two parts has become."""
    limit = named_limits(case.result)[-1]
    if limit.predictor > 1:
        return case.update(theta=SMALL_THETA) if limit.dragged else case.update(family="poisson")
    # A count family alone would only change the counts' part, so go by one without parts.
    family = getattr(case.result.likelihood, "family", "poisson")
    return f'{case.update(family="quasipoisson")}.update(family="{family}")'


def _short_groups(case: Case) -> str:
    """The family whose slopes the effects do not bias."""
    response, trials = case.result.structure.response, case.result.structure.roles.trials
    if not case.result.likelihood.support.shares:
        return case.update(family="poisson", cov="HC1")
    if response.levels:
        share = Call("==", (response.expression, Value(response.levels[1])))
        return case.update(f"{text(share)} ~ .", family="gaussian", cov="HC1")
    if trials:
        share = Call("/", (response.expression, Name(trials)))
        return case.update(f"{text(share)} ~ .", family="gaussian", trials=None, cov="HC1")
    return case.update(family="gaussian", cov="HC1")


def _power_limit(case: Case) -> str:
    if (case.result.likelihood.shapes["power"] or 0) < 1.5:
        return case.update(family="quasipoisson")
    return case.update(power=LARGE_POWER) if case.responses.zero else case.update(family="gamma")


def _boundary(case: Case) -> str:
    default = case.glm is None or case.glm.has_default_link
    return _fewer_terms(case) if default else case.update(link=None)


def _fewer_terms(case: Case) -> str:
    structure = case.result.structure
    return case.without_terms(structure.layout.terms[i] for i in structure.predictors[0].terms[-1:])


_REMEDIES = {
    "separation": _separation,
    "limit": _limit,
    "boundary": _boundary,
    "short_groups": _short_groups,
    "power_limit": _power_limit,
}
