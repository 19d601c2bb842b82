"""Generalized linear models: R's answers, fast, from a spreadsheet to a cluster."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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

# Each name is imported on first use, so that the command can start before NumPy and pandas do.
_EXPORTS = {
    "api": "glm glm_xy",
    "choice": "compare",
    "data.files": "File",
    "errors": "ConvergenceError InputError LinkfitWarning",
    "fit": "Fit anova load",
    "likelihood.family": "Family",
    "likelihood.links": "Link",
    "present.tables.coefficients": "coefficient_table",
    "several": "beta hurdle multinomial ordinal zero_inflated",
    "shrinkage": "path path_xy",
}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        for module, names in _EXPORTS.items():
            if name in names.split():
                setattr(self, name, getattr(importlib.import_module(f"linkfit.{module}"), name))
                return vars(self)[name]
        raise AttributeError(f"module 'linkfit' has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a submodule must not hide the function of the same name.
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *__all__})


sys.modules[__name__].__class__ = _Package
