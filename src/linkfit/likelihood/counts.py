"""The Poisson and negative binomial laws, with derivatives in log mu and log theta.

Minus the log probability of y is split in two: that of a zero, and the rest, which is 0 at y = 0.
Zero-inflated and hurdle models change only the first.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from linkfit.data.table import Array
from linkfit.likelihood.base import Curvature
from linkfit.likelihood.special import by_table
from linkfit.likelihood.stirling import remainder, remainder_bend

# Beyond these the laws are at their limits to rounding, and products of two terms are finite.
LOG_MEAN_BOUND, LOG_THETA_BOUND = 200.0, 100.0


class Piece(NamedTuple):
    """A function of log mu and, in a negative binomial, log theta."""

    value: Array
    slopes: Sequence[Array]
    bends: Callable[[], Curvature]


def _log_factorial(y: Array) -> Array:
    return special.gammaln(y + 1)


class PoissonLaw:
    """Poisson counts."""

    def __init__(self, log_mu: Array) -> None:
        self.log_mu = np.clip(log_mu, -LOG_MEAN_BOUND, LOG_MEAN_BOUND)
        self.mu = np.exp(self.log_mu)

    @property
    def variance(self) -> Array:
        return self.mu

    def zero(self) -> Piece:
        """-log P(0)."""
        return Piece(self.mu, (self.mu,), lambda: {(0, 0): self.mu})

    def rest(self, y: Array) -> Piece:
        """log P(0) - log P(y)."""
        return Piece(by_table(_log_factorial, y) - y * self.log_mu, (-y,), lambda: {(0, 0): 0.0})

    def above(self, y: Array) -> Array:
        """P(Y > y), for y of 0 or more."""
        return special.gammainc(y + 1, self.mu)

    def at_most(self, y: Array) -> Array:
        return special.gammaincc(y + 1, self.mu)


class NegativeBinomialLaw(PoissonLaw):
    """Var = mu + mu^2 / theta, with one theta in all rows."""

    def __init__(self, log_mu: Array, log_theta: Array) -> None:
        bounded = np.clip(log_theta, -LOG_THETA_BOUND, LOG_THETA_BOUND)
        # As theta vanishes the positive counts depend on mu / theta alone, so that is kept.
        super().__init__(log_mu + np.maximum(bounded - log_theta, 0))
        self.theta = np.exp(bounded)
        self._odds = self.mu / self.theta
        self._log, self._p = np.log1p(self._odds), 1 / (1 + self._odds)
        self._q = self._odds * self._p

    @property
    def variance(self) -> Array:
        return self.mu * (1 + self._odds)

    def zero(self) -> Piece:
        value, slope = self.theta * self._log, self.mu * self._p

        def bends() -> Curvature:
            cross = slope * self._q
            return {(0, 0): slope * self._p, (0, 1): cross, (1, 1): value - slope - cross}

        return Piece(value, (slope, value - slope), bends)

    def rest(self, y: Array) -> Piece:
        theta = np.fmax.reduce(self.theta, axis=None, initial=0)  # rows without one are NaN
        value, slope, bend = by_table(lambda k: _normaliser(k, theta), y)
        successes = y * self._q

        def bends() -> Curvature:
            shared = successes * self._p
            return {(0, 0): shared, (0, 1): -shared, (1, 1): shared + bend}

        value += y * (self._log - self.log_mu)
        return Piece(value, (-y * self._p, slope - successes), bends)

    def above(self, y: Array) -> Array:
        return special.betainc(y + 1, self.theta, self._q) if self._mixed else super().above(y)

    def at_most(self, y: Array) -> Array:
        return special.betaincc(y + 1, self.theta, self._q) if self._mixed else super().at_most(y)

    @property
    def _mixed(self) -> bool:
        """Whether it differs from the Poisson by more than rounding."""
        return bool((self._odds > np.finfo(float).eps).any())


def _normaliser(y: Array, theta: float) -> Array:
    """log(y! theta^y Gamma(theta) / Gamma(y + theta)), and two derivatives in log theta."""
    ends = np.append(y + theta, theta)
    (s, d), e = remainder(ends), remainder_bend(ends)
    log, share = np.log1p(y / theta), theta / ends[:-1]
    slope = d[-1] - share * d[:-1] - theta * log
    value = _log_factorial(y) + y - ends[:-1] * log - s[:-1] + s[-1]
    return np.array([value, slope + y, slope + share * (y - share * e[:-1]) + e[-1]])
