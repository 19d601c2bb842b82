"""Where Newton's method starts: projected columns, and one step of reweighted least squares."""

from typing import NamedTuple

import numpy as np

from linkfit.data.table import Array
from linkfit.data.threads import sum_blocks
from linkfit.design.matrix import Dense
from linkfit.design.rows import Observations
from linkfit.likelihood.glm import Glm
from linkfit.solve.absorb.objective import AbsorbedProblem, Joint
from linkfit.solve.absorb.preconditioners import reciprocal
from linkfit.solve.absorb.projection import Projection, block_rows, project
from linkfit.solve.newton import Order
from linkfit.solve.problem import Parameters
from linkfit.solve.start import constants

# A guess is not used if it leaves a row under this share of the mean weight: such rows could hide
# a column's only variation.
FAINTEST = 1e-10


class Launch(NamedTuple):
    """A problem on projected columns, and a start."""

    joint: Joint
    projection: Projection
    beta: Array

    def posed(self, beta: Array) -> Array:
        """Joint parameters, as a change in the effects and the slopes of the original columns."""
        effects, slopes = self.joint.split(beta)
        effects = effects - self.projection.effects @ slopes
        return np.append(effects, self.projection.basis.original(slopes))


def launch(posed: AbsorbedProblem, guess: Array | None = None) -> Launch:
    """Project the columns, and with them fit a working response: one step of reweighting."""
    rows, own, likelihood = posed.rows, posed.parameters.columns[0], posed.likelihood
    if (fixed := posed.parameters.fixed) is not None:
        rows = rows.replace(offset=rows.each(lambda block: block.eta(fixed)[0]))
    start = constants(posed.null() if posed.values.any() else posed)
    columns, weight = np.empty((len(rows), 1 + len(own))), np.empty(len(rows))
    first = _first_eta(posed, guess, start.constants[0])

    def fill(block: slice) -> None:
        part, eta = rows.take(block), first[block]
        row = likelihood.derivatives(part.y, [eta])
        information = row.information()[0, 0]
        weight[block] = part.weighed(information)
        offset = 0 if part.offset is None else part.offset
        columns[block, 0] = eta - offset - row.gradient[0] / information
        columns[block, 1:] = part.design.dense()[:, own]

    sum_blocks(fill, len(rows), block_rows(columns))
    if guess is not None and not weight.min() > FAINTEST * weight.mean():
        return launch(posed)
    projection = project(posed.groups, columns, weight)
    parameters = Parameters((1 + np.arange(projection.basis.kept.sum()),), 1 + len(own))
    data = Observations.of(rows.replace(design=Dense(columns)))
    joint = Joint(posed.replace(data=data, parameters=parameters, unit=start.unit))
    level = np.append(-posed.values, np.zeros(len(parameters)))
    level[posed.groups.spans[0]] += start.constants[0]
    return Launch(joint, projection, _better(joint, projection.fit, level))


def _better(joint: Joint, fit: Array, level: Array) -> Array:
    """The fit to the working response, drawn towards a constant until its means are valid."""
    for share in (1, 0.5, 0.1) if joint.problem.likelihood.bounded else ():
        if joint.at(beta := level + share * (fit - level), Order.GRADIENT).valid:
            return beta
    return level if joint.problem.likelihood.bounded else fit


def _first_eta(posed: AbsorbedProblem, guess: Array | None, constant: float) -> Array:
    """That of the guess, or else of a mean halfway from each response to its group's."""
    rows, groups, likelihood = posed.rows, posed.groups, posed.likelihood
    low, high = likelihood.domain
    if guess is not None:
        eta = rows.each(lambda r: r.eta(posed.parameters.coefficients(guess))[0])
        if low < eta.min() <= eta.max() < high:
            return eta
    codes, count = groups.codes[groups.largest], groups.counts[groups.largest]
    mass = rows.weighed(1.0)
    means = groups.totals(codes, count, rows.y, mass) * reciprocal(
        groups.totals(codes, count, mass)
    )
    assert isinstance(likelihood, Glm)
    eta = likelihood.link.link((rows.y + means.take(codes)) / 2)
    valid = (low < eta) & (eta < high)
    if not valid.all():
        eta[~valid] = eta[valid].mean() if valid.any() else constant
    return eta
