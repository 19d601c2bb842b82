"""Generalized linear models: R's answers, fast, from a spreadsheet to a cluster."""

from linkfit.api import glm, glm_xy
from linkfit.data.files import File
from linkfit.errors import ConvergenceError, InputError, LinkfitWarning
from linkfit.fit import Fit
from linkfit.likelihood.family import Family
from linkfit.likelihood.links import Link
from linkfit.present.tables.coefficients import coefficient_table

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "Family",
    "File",
    "Fit",
    "InputError",
    "Link",
    "LinkfitWarning",
    "coefficient_table",
    "glm",
    "glm_xy",
]
