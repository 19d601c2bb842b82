"""From a problem to a verified optimum: start, condition, descend, and read what a stall means."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linkfit.data.table import Array
from linkfit.data.threads import serial_blas
from linkfit.errors import ConvergenceError
from linkfit.likelihood.base import Likelihood, Start
from linkfit.solve.boundary import barriers, inside, on_boundary
from linkfit.solve.cholesky import Cholesky, inverted
from linkfit.solve.limits import Approach
from linkfit.solve.newton import CHEAP, Descent, Objective, Order, Point, Quadratic, newton
from linkfit.solve.problem import Problem
from linkfit.solve.rank import Basis, condition, limit
from linkfit.solve.separation import Escape, find_escape, moved_by
from linkfit.solve.solution import Limit, Solution
from linkfit.solve.start import constants, from_constants, pilot, sample_of

# The last step's size. Standard errors are those of the point before it, so they are this exact.
TOLERANCE, LARGE_DATA_TOLERANCE = 1e-9, 2e-7
LARGE_DATA = 5000  # rows, from which a pass outweighs the interpreter
# Steps that do not shrink before separation is looked for: the first time, and each time after.
PATIENCES = 4, 8, 16, 64, 256
# Below this many parameters BLAS's own threads gain nothing, and they spin on ours' cores.
THREADED_ALGEBRA = 1500

Method = Callable[[Problem], Objective]


@dataclass(frozen=True)
class _Launch:
    """A problem of full rank and a valid point of it."""

    problem: Problem
    basis: Basis
    point: Point
    model: Quadratic | None


@functools.singledispatch  # a problem with absorbed effects brings its own driver
def solve(
    posed: Problem,
    guess: Array | None = None,
    model: Quadratic | None = None,
    method: Method | None = None,
    tolerance: float | None = None,
) -> Solution:
    """Find the optimum, or raise `ConvergenceError`.

    A `guess` is a warm start. A `model` of the curvature there also vouches that the columns
    are independent and well conditioned. A `method` adjusts the objective, and must keep its
    optimum finite.
    """
    if tolerance is None:
        tolerance = TOLERANCE if posed.data.census.rows < LARGE_DATA else LARGE_DATA_TOLERANCE
    small = len(posed.parameters) < THREADED_ALGEBRA and posed.data.census.rows >= LARGE_DATA
    with np.errstate(all="ignore"), serial_blas if small else contextlib.nullcontext():
        launch = _launch(posed, guess, model)
        if math.isfinite(posed.likelihood.far):
            return _approached(posed, launch, tolerance, guess is None)
        if method is None:
            return _Search(posed, ~launch.basis.kept, tolerance).solution(launch)
        objective = method(launch.problem)
        point = objective.at(launch.point.beta, Order.CURVATURE)
        descent = newton(objective, point, None, tolerance) if point.valid else None
        if descent is None or not descent.converged:
            raise _failure(posed)
        return _solution(posed, launch, descent, descent.iterations, ~launch.basis.kept)


def _launch(posed: Problem, guess: Array | None, model: Quadratic | None) -> _Launch:
    everything = Basis(np.ones(len(posed.parameters), bool))
    if model is not None and guess is not None:
        point = posed.at(guess, Order.GRADIENT if posed.cost > CHEAP else Order.CURVATURE)
        if point.valid:
            return _Launch(posed, everything, point, model)
    sample = sample_of(posed)
    sampled = posed if sample is None else posed.replace(data=sample)
    start = constants(sampled)
    problem = posed.replace(unit=start.unit)
    beta, model = from_constants(sampled, start) if guess is None else guess, None
    if guess is None and sample is not None and problem.cost:
        found = pilot(problem, sample, beta)
        # Information that cannot change is needed in the end, and is a better model than this.
        beta, model = found.beta, None if problem.likelihood.flat else found.model
    point = problem.at(beta, Order.GRADIENT if model else Order.INFORMATION)
    if point.valid and model is None:
        first = Cholesky.of(point.information)
        model = first if first.amplification <= limit(problem.data) else None
    if point.valid and model is not None:
        return _Launch(problem, everything, point, model)
    return _careful_launch(problem, beta)


def _careful_launch(problem: Problem, beta: Array) -> _Launch:
    """Condition the columns first, and look further for a valid start."""
    conditioned = condition(problem)
    ready = conditioned.problem
    point = ready.at(conditioned.closest(problem.parameters.spread(beta)), Order.INFORMATION)
    if not point.valid:
        point = ready.at(from_constants(ready, constants(ready)), Order.INFORMATION)
    if not point.valid and ready.likelihood.predictors == 1:
        plain = ready.likelihood.start(lambda values: _average(ready, values)).constants[0]
        point = ready.at(inside(ready, plain), Order.INFORMATION)
    if not point.valid:
        raise _failure(problem)
    return _Launch(ready, conditioned.basis, point, None)


def _average(problem: Problem, values: Callable[[Array, float], Array]) -> Array:
    """The mean of a function of y, as if there were no offset."""
    total = problem.data.sum(lambda rows: values(rows.y, 0.0) @ rows.weighed(1.0))
    return total / problem.data.census.mass


@dataclass
class _Search:
    """Descends, and after each stall either proves separation or goes on."""

    posed: Problem
    aliased: Array
    tolerance: float
    escape: Escape | None = None
    iterations: int = 0

    def solution(self, launch: _Launch) -> Solution:
        while isinstance(outcome := self._optimum(launch), _Launch):
            launch = outcome
        solution = _solution(self.posed, launch, outcome, self.iterations, self.aliased)
        if self.escape is None:
            return solution
        spread = Basis(~self.aliased).original
        rows = round(self.posed.data.census.nobs - launch.problem.data.census.nobs)
        found = Limit(spread(self.escape.direction), spread(self.escape.signs), rows)
        return dataclasses.replace(solution, limit=found)

    def _optimum(self, launch: _Launch) -> Descent | _Launch:
        """The optimum, or the launch of what remains once separated rows are set aside."""
        problem = launch.problem
        if not problem.data.census.rows:
            empty = Cholesky.of(np.zeros((0, 0)))
            return Descent(True, launch.point, launch.point.beta, empty, 0, empty)
        patiences = PATIENCES[:2] if problem.likelihood.bounded else PATIENCES
        outcome = self._descend(launch, problem, launch.point, launch.model, patiences)
        if outcome is None and problem.likelihood.bounded:
            outcome = self._follow_barrier(launch)
        if outcome is None:
            raise _failure(self.posed)
        return outcome

    def _descend(
        self,
        launch: _Launch,
        objective: Problem,
        point: Point,
        model: Quadratic | None,
        patiences: tuple[int, ...] = PATIENCES,
    ) -> Descent | _Launch | None:
        for patience in patiences:
            descent = newton(objective, point, model, self.tolerance, patience)
            self.iterations += descent.iterations
            if descent.converged:
                return descent
            if remainder := self._set_aside(launch, descent):
                return remainder
            if descent.point.beta is point.beta:
                break
            point, model = descent.point, descent.model
        return None

    def _follow_barrier(self, launch: _Launch) -> Descent | _Launch | None:
        beta, model = launch.point.beta, None
        for stage in barriers(launch.problem, beta):
            # The last stage's curvature gives the first step: it is the tangent of the path.
            point = stage.at(beta, Order.GRADIENT if model else Order.CURVATURE)
            outcome = self._descend(launch, stage, point, model)
            if not isinstance(outcome, Descent):
                return outcome
            beta, model = outcome.point.beta, outcome.model
        point = launch.problem.at(beta, Order.INFORMATION)
        assert model is not None
        if not on_boundary(launch.problem, beta)[0]:
            return self._descend(launch, launch.problem, point, model)
        return Descent(True, point, 0 * beta, model, 0, Cholesky.of(point.information))

    def _set_aside(self, launch: _Launch, descent: Descent) -> _Launch | None:
        posed, estimable = self.posed, ~self.aliased
        if not np.isfinite(descent.step).all():
            return None
        problem = posed.replace(parameters=posed.parameters.only(estimable))
        beta, step = (launch.basis.original(v)[estimable] for v in (descent.beta, descent.step))
        escape = find_escape(problem, beta, step, self.escape)
        if escape is None:
            return None
        self.escape, moved = escape, moved_by(problem, escape.direction)
        remainder = problem.replace(
            data=problem.data.where(lambda rows: ~moved(rows)),
            parameters=problem.parameters.only(escape.determined),
        )
        kept = estimable.copy()
        kept[estimable] = escape.determined
        if not remainder.data.census.rows:
            return _Launch(
                remainder, Basis(kept), Point(beta[:0], 0, beta[:0], None, None, 0, 0), None
            )
        lost = ~escape.determined
        guess = beta - escape.null @ (beta[lost] / escape.null[lost].diagonal())
        inner = _launch(remainder, guess[escape.determined], None)
        kept[kept] = inner.basis.kept
        return dataclasses.replace(inner, basis=Basis(kept, inner.basis.transform))


def _approached(posed: Problem, launch: _Launch, tolerance: float, cold: bool) -> Solution:
    """The optimum of a likelihood whose limits keep every row. Small data gets every start."""
    problem, approach = launch.problem, Approach(launch.problem, launch.basis, tolerance)
    others = constants(problem).others if cold and problem.data.census.rows < LARGE_DATA else ()
    starts = [from_constants(problem, Start(other)) for other in others]
    found = approach.best(launch.point, launch.model, starts)
    if found is None:
        raise _failure(posed)
    reached = dataclasses.replace(launch, problem=found.problem, basis=found.basis)
    solution = _solution(posed, reached, found.descent, approach.iterations, ~launch.basis.kept)
    return dataclasses.replace(solution, limit=found.limit)


def _solution(
    posed: Problem, launch: _Launch, descent: Descent, iterations: int, aliased: Array
) -> Solution:
    problem, point, beta = launch.problem, descent.point, descent.beta
    if problem.likelihood.bounded and not problem.at(beta, Order.GRADIENT).valid:
        beta = point.beta
    boundary, excess = on_boundary(problem, beta)
    assert isinstance(descent.information, Cholesky)
    return Solution(
        posed=posed,
        problem=problem,
        basis=launch.basis,
        beta=beta,
        root=descent.information.root,
        deviance=max(point.deviance - excess, problem.likelihood.least_deviance),
        pearson=point.pearson,
        iterations=iterations,
        aliased=aliased,
        boundary=boundary,
    )


def _failure(problem: Problem) -> ConvergenceError:
    return ConvergenceError(
        f"No optimum of this {problem.likelihood.name} model was found: the likelihood may keep "
        "rising as coefficients grow, or be flat. " + problem.likelihood.failure_remedy
    )


def refit(solution: Solution, likelihood: Likelihood) -> Solution:
    """Solve the same problem under a nearby likelihood, with the same aliasing and separation."""
    problem, posed = (p.replace(likelihood=likelihood) for p in (solution.problem, solution.posed))
    if not problem.data.census.rows:
        return dataclasses.replace(solution, posed=posed, problem=problem)
    model = Cholesky(inverted(solution.root), np.ones(len(solution.beta)), True)
    found = solve(problem, solution.beta, model)
    if found.limit or len(found.beta) < len(solution.beta) or found.basis.transform is not None:
        return solve(posed)
    return dataclasses.replace(
        found,
        posed=posed,
        basis=solution.basis,
        iterations=solution.iterations + found.iterations,
        aliased=solution.aliased,
        limit=solution.limit,
    )
