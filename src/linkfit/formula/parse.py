"""The algebra of terms (Wilkinson and Rogers, 1973): from a formula's text to its list of terms."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from linkfit.errors import InputError
from linkfit.formula.syntax import Reader, Token
from linkfit.formula.tree import BINARY, UNARY, Call, Expression, Name, Value, columns_of, text

MAX_TERMS = 10_000  # that one product or power may expand to
MAX_DEGREE = 8  # variables in one interaction
_MAX_PAIRS = 30 * MAX_TERMS  # products tried in one formula: a fraction of a second

Product: TypeAlias = tuple[Expression, ...]


@dataclass(frozen=True)
class Formula:
    """A parsed formula. Its terms are in order of degree, as in R."""

    response: Expression | None
    terms: tuple[Product, ...]
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()
    absorbed: tuple[Product, ...] = ()
    positional: tuple[str, ...] | None = None  # the columns of the X that it stands for, if any

    @property
    def columns(self) -> list[str]:
        """Every column that it reads."""
        response = [] if self.response is None else [self.response]
        parts = itertools.chain(response, *self.terms, self.offsets, *self.absorbed)
        return list(dict.fromkeys(name for part in parts for name in columns_of(part)))

    def __str__(self) -> str:
        terms = [":".join(map(_factor_text, term)) for term in self.terms]
        terms += [f"offset({text(offset)})" for offset in self.offsets]
        right = " + ".join((terms or ["1"]) if self.intercept else ["0", *terms])
        absorbed = " + ".join("^".join(map(_factor_text, effect)) for effect in self.absorbed)
        left = "" if self.response is None else f"{text(self.response)} "
        return f"{left}~ {right}" + (f" | {absorbed}" if absorbed else "")


def _factor_text(factor: Expression) -> str:
    arithmetic = isinstance(factor, Call) and (
        factor.function in BINARY or factor.function in UNARY
    )
    return f"{{{text(factor)}}}" if arithmetic else text(factor)


@dataclass
class _Sum:
    """Terms by their set of variables, and whether the intercept was added or removed."""

    terms: dict[frozenset[Expression], Product]
    intercept: bool | None = None

    @staticmethod
    def of(terms: Iterable[Product], intercept: bool | None = None) -> "_Sum":
        distinct: dict[frozenset[Expression], Product] = {}
        for term in terms:
            distinct.setdefault(frozenset(term), term)
        return _Sum(distinct, intercept)

    def add(self, other: "_Sum") -> "_Sum":
        for key, term in other.terms.items():
            self.terms.setdefault(key, term)
        self.intercept = self.intercept if other.intercept is None else other.intercept
        return self

    def remove(self, other: "_Sum") -> "_Sum":
        for key in other.terms:
            self.terms.pop(key, None)
        self.intercept = self.intercept if other.intercept is None else not other.intercept
        return self

    def copy(self) -> "_Sum":
        return _Sum(dict(self.terms), self.intercept)


class _Algebra:
    """Reads a right side. From loosest to tightest: `+ -`, `* / %in%`, `:`, `** ^`."""

    def __init__(self, reader: Reader, dot: _Sum) -> None:
        self._reader, self._dot = reader, dot
        self._pairs = 0

    def sum(self) -> _Sum:
        reader, result = self._reader, _Sum({})
        while True:
            negative = False
            while reader.ahead.text in ("+", "-"):
                negative ^= reader.advance().text == "-"
            (result.remove if negative else result.add)(self._crossing())
            if reader.ahead.text not in ("+", "-"):
                return result

    def _crossing(self) -> _Sum:
        first = self._reader.ahead
        left = self._interaction()
        while self._reader.ahead.text in ("*", "/", "%in%"):
            operator, right = self._reader.advance().text, self._interaction()
            if operator == "%in%":
                left, right = right, left
            if operator == "*":
                left = left.copy().add(right).add(self._product(left, right, first))
            else:
                parent = tuple(dict.fromkeys(itertools.chain(*left.terms.values())))
                left = left.add(self._product(_Sum.of([parent]), right, first))
        return left

    def _interaction(self) -> _Sum:
        first = self._reader.ahead
        left = self._power()
        while self._reader.accept(":"):
            left = self._product(left, self._power(), first)
        return left

    def _power(self) -> _Sum:
        reader, first = self._reader, self._reader.ahead
        result = base = self._atom()
        if reader.accept("**") or reader.accept("^"):
            order = reader.advance()
            if not (order.text.isdecimal() and 0 < float(order.text) < 1e6):
                raise reader.error("a power of terms must be a whole number, 1 or more.", order)
            if min(int(order.text), len(base.terms)) > MAX_DEGREE:
                raise self._too_many(first, f"interactions of more than {MAX_DEGREE} variables")
            for _ in range(min(int(order.text), len(base.terms)) - 1):
                result = self._product(result, base, first)
            result.intercept = base.intercept
        return result

    def _atom(self) -> _Sum:
        reader = self._reader
        if reader.accept("("):
            with reader.nested():
                inner = self.sum()
            if reader.ahead.text == "|":
                raise reader.error(
                    "there are no random effects. For fixed ones, write 'y ~ x | g'."
                )
            reader.expect(")")
            return inner
        if reader.accept("."):
            self._spend(len(self._dot.terms) // 10, reader.ahead)
            return self._dot.copy()
        token = reader.ahead
        if token.text in ("0", "1"):
            return _Sum({}, reader.advance().text == "1")
        if token.kind in ("number", "string"):
            raise reader.error("put arithmetic inside I(), and a column's name in `back-ticks`.")
        variable = reader.variable()
        if not columns_of(variable):
            raise reader.error("this term uses no column.", token)
        return _Sum({frozenset([variable]): (variable,)})

    def _product(self, left: _Sum, right: _Sum, first: Token) -> _Sum:
        sides = [[()] * bool(side.intercept) + list(side.terms.values()) for side in (left, right)]
        self._spend(len(sides[0]) * len(sides[1]), first)
        result = _Sum({})
        for a, b in itertools.product(*sides):
            if (key := frozenset(a + b)) and key not in result.terms:
                result.terms[key] = tuple(dict.fromkeys(a + b))
                if len(key) > MAX_DEGREE:
                    raise self._too_many(first, f"interactions of more than {MAX_DEGREE} variables")
                if len(result.terms) > MAX_TERMS:
                    raise self._too_many(first, f"more than {MAX_TERMS} terms")
        return result

    def _spend(self, pairs: int, first: Token) -> None:
        self._pairs += pairs
        if self._pairs > _MAX_PAIRS:
            raise self._too_many(first, f"more than {MAX_TERMS} terms")

    def _too_many(self, first: Token, what: str) -> InputError:
        term = self._reader.source[first.at : self._reader.ahead.at].strip()
        shown = term if len(term) <= 200 else f"{term[:120]} ... {term[-60:]}"
        return InputError(
            f"The term {shown} expands to {what}, which is over the limit. "
            "Use a lower power, or name the interactions that matter."
        )


def parse(source: str, available: Sequence[str] = (), previous: Formula | None = None) -> Formula:
    """Parse a formula.

    A `.` stands for the `available` columns that the response and the absorbed effects do not
    use. In an update it stands for the same side of the `previous` formula.
    """
    if not isinstance(source, str):
        raise InputError(
            f"The formula must be text such as 'y ~ x', not a {type(source).__name__}. "
            "It comes before the data."
        )
    reader = Reader(source)
    if all(token.text != "~" for token in reader.tokens):
        raise InputError(f"The formula {source[:200]!r} has no '~'. Write it as 'y ~ x1 + x2'.")
    response = previous.response if previous else None
    if reader.ahead.text != "~" and not (previous and reader.accept(".")):
        response = reader.expression()
    reader.expect("~")

    right = _Algebra(reader, _dot(reader, response, available, previous)).sum()
    absorbed = _absorbed(reader) if reader.accept("|") else previous.absorbed if previous else ()
    reader.expect("")
    positional = previous.positional if previous else None
    terms = [term for term in right.terms.values() if term != (response,)]
    intercept = right.intercept is not False or bool(absorbed)  # effects span the constant
    formula = Formula(response, tuple(sorted(terms, key=len)), intercept)
    return _with_offsets(dataclasses.replace(formula, absorbed=absorbed, positional=positional))


def _dot(
    reader: Reader, response: Expression | None, available: Sequence[str], previous: Formula | None
) -> _Sum:
    if previous:
        offsets = [(Call("offset", (offset,)),) for offset in previous.offsets]
        return _Sum.of([*previous.terms, *offsets], None if previous.intercept else False)
    symbols = [token.text for token in reader.tokens]
    if "." not in symbols:
        return _Sum({})
    depths = itertools.accumulate((s in ("(", "{")) - (s in (")", "}")) for s in symbols)
    bars = [i for i, depth in enumerate(depths) if symbols[i] == "|" and depth == 0]
    taken = {symbol.strip("`") for symbol in symbols[bars[-1] :]} if bars else set()
    taken.update(columns_of(response or Value(None)))
    return _Sum.of((Name(name),) for name in available if name not in taken)


def _absorbed(reader: Reader) -> tuple[Product, ...]:
    effects: list[Product] = []
    while not effects or reader.accept("+"):
        effect = [reader.variable()]
        while reader.accept("^") or reader.accept(":"):
            effect.append(reader.variable())
        effects.append(tuple(dict.fromkeys(effect)))
    return tuple(_Sum.of(effects).terms.values())


def _with_offsets(formula: Formula) -> Formula:
    """Move the `offset()` terms out of the list of terms."""
    terms, offsets = [], []
    for term in formula.terms:
        calls = [part for part in term if isinstance(part, Call) and part.function == "offset"]
        if not calls:
            terms.append(term)
        elif len(term) == 1 and len(calls[0].arguments) == 1 and not calls[0].keywords:
            offsets.append(calls[0].arguments[0])
        else:
            raise InputError(f"{text(calls[0])} must stand alone, with one argument.")
    return dataclasses.replace(formula, terms=tuple(terms), offsets=tuple(offsets))
