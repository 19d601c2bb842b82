"""Generalized linear models: R's answers, fast, from a spreadsheet to a cluster."""

from linkfit.api import glm, glm_xy
from linkfit.choice import compare
from linkfit.data.files import File
from linkfit.errors import ConvergenceError, InputError, LinkfitWarning
from linkfit.fit import Fit, anova, load
from linkfit.likelihood.family import Family
from linkfit.likelihood.links import Link
from linkfit.present.tables.coefficients import coefficient_table
from linkfit.several import beta, hurdle, multinomial, ordinal, zero_inflated
from linkfit.shrinkage import path, path_xy

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "Family",
    "File",
    "Fit",
    "InputError",
    "Link",
    "LinkfitWarning",
    "anova",
    "beta",
    "coefficient_table",
    "compare",
    "glm",
    "glm_xy",
    "hurdle",
    "load",
    "multinomial",
    "ordinal",
    "path",
    "path_xy",
    "zero_inflated",
]
