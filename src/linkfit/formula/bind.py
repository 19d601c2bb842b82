"""Binds a parsed formula's variables to the data."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from linkfit.data.mistyped import any_numeric
from linkfit.errors import InputError
from linkfit.formula.curves import Learner
from linkfit.formula.evaluate import refuse_mistyped
from linkfit.formula.levels import OPTIONS, LevelFinder
from linkfit.formula.options import options
from linkfit.formula.parse import Formula
from linkfit.formula.terms import Term, code_terms
from linkfit.formula.tree import Call, Expression, Name, label
from linkfit.formula.variables import Numeric, Variable


@dataclass(frozen=True)
class Binder:
    """Binds each distinct expression once, so that terms and predictors share their variables."""

    learner: Learner
    finder: LevelFinder
    kinds: dict[str, str]  # of the columns that hold labels
    _bound: dict[Expression, Variable] = field(default_factory=dict)

    def terms(self, formula: Formula) -> list[Term]:
        self.finder.scan(self._factor_columns(formula))
        products = [tuple(map(self.variable, product)) for product in formula.terms]
        return code_terms(products, formula.intercept)

    def _factor_columns(self, formula: Formula) -> Iterator[Name]:
        """The columns that are factors as they stand."""
        for expression in itertools.chain(*formula.terms):
            match expression:
                case Name() if self.kind(expression):
                    yield expression
                case Call("C" | "factor", (Name() as column, *_)):
                    yield column

    def variable(self, expression: Expression) -> Variable:
        if expression not in self._bound:
            self._bound[expression] = self._bind(expression)
        return self._bound[expression]

    def _bind(self, expression: Expression) -> Variable:
        name = label(expression)
        if isinstance(expression, Call):
            if expression.function == "poly":
                return self.learner.polynomial(expression)
            if expression.function in ("bs", "ns"):
                return self.learner.spline(expression)
            if expression.function in ("C", "factor", "cut"):
                inner, settings = options(_as_factor(expression), **OPTIONS)
                return self.finder.factor(name, self.learner.resolve(inner), settings)
        resolved = self.learner.resolve(expression)
        kind = self.kind(resolved)
        if kind == "date":
            raise InputError(
                f"{name} holds dates. For a trend, add a column that counts days or years; "
                f"for a level per date, write C({name})."
            )
        self.refuse_mistyped(resolved)
        return self.finder.factor(name, resolved, OPTIONS) if kind else Numeric(name, resolved)

    def kind(self, resolved: Expression) -> str | None:
        """What kind of labels a resolved expression gives, or None for numbers."""
        if isinstance(resolved, Name):
            return self.kinds.get(resolved.name)
        if isinstance(resolved, Call) and resolved.function == "I":
            return self.kind(resolved.arguments[0])
        return "category" if isinstance(resolved, Call) and resolved.function == "cut" else None

    def refuse_mistyped(self, resolved: Expression) -> None:
        """Refuse text that would become a factor only because of a typo among numbers."""
        if self.kind(resolved) == "text" and any_numeric(self.finder.occurring(resolved)[0]):
            refuse_mistyped(resolved, self.learner.tables)


def _as_factor(call: Call) -> Call:
    """`cut(x, ..., base=)` as `C(cut(x, ...), base=)`."""
    if call.function != "cut":
        return call
    own = tuple(pair for pair in call.keywords if pair[0] not in OPTIONS)
    others = tuple(pair for pair in call.keywords if pair[0] in OPTIONS)
    return Call("C", (Call("cut", call.arguments, own),), others)
