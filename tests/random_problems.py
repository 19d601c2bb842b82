"""Random GLMs of every family, link and scale, each judged without any of linkfit's code.

Run it for more than the tests do: python tests/random_problems.py [COUNT] [FIRST SEED]
"""

import sys
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, special
from scipy.linalg import null_space

import linkfit as lf

# The mean, its complement and its slope, in extended precision where NumPy has it.
LINKS = {
    "identity": lambda e: (e, 1 - e, 1 + 0 * e),
    "log": lambda e: (np.exp(e), -np.expm1(e), np.exp(e)),
    "logit": lambda e: (1 / (1 + np.exp(-e)), 1 / (1 + np.exp(e)), 0.25 / np.cosh(e / 2) ** 2),
    "probit": lambda e: (_normal(e), _normal(-e), np.exp(-e * e / 2) / np.sqrt(2 * np.pi)),
    "cloglog": lambda e: (-np.expm1(-np.exp(e)), np.exp(-np.exp(e)), np.exp(e - np.exp(e))),
    "loglog": lambda e: (np.exp(-np.exp(-e)), -np.expm1(-np.exp(-e)), np.exp(-e - np.exp(-e))),
    "cauchit": lambda e: (
        np.arctan2(1, -e) / np.pi,
        np.arctan2(1, e) / np.pi,
        1 / np.pi / (1 + e * e),
    ),
    "inverse": lambda e: (1 / e, 1 - 1 / e, -1 / e**2),
    "inverse_squared": lambda e: (e**-0.5, 1 - e**-0.5, -0.5 * e**-1.5),
    "sqrt": lambda e: (e**2, 1 - e**2, 2 * e),
}
BINARY = ["logit", "probit", "cloglog", "loglog", "cauchit", "log", "identity"]
COUNT = ["log", "log", "identity", "sqrt"]
AMOUNT = ["log", "log", "inverse", "identity", "inverse_squared", "sqrt"]
FAMILIES = {
    "gaussian": ["identity", "log", "inverse", "sqrt"],
    "binomial": BINARY,
    "quasibinomial": BINARY,
    "poisson": COUNT,
    "quasipoisson": COUNT,
    "negative_binomial": COUNT,
    "tweedie": COUNT,
    "gamma": AMOUNT,
    "exponential": AMOUNT,
    "inverse_gaussian": AMOUNT,
}
POWERS = {
    "gaussian": 0,
    "poisson": 1,
    "quasipoisson": 1,
    "gamma": 2,
    "exponential": 2,
    "inverse_gaussian": 3,
}


RIGHT = "optimum", "boundary", "separation"


def _normal(e):
    return np.exp(special.log_ndtr(e.astype(float)).astype(e.dtype))


@dataclass
class Problem:
    X: np.ndarray  # with the intercept
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray
    family: str
    link: str
    shape: dict

    def fit(self):
        options = {"link": self.link, "weights": self.weight, "offset": self.offset, **self.shape}
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", lf.LinkfitWarning)
            return lf.glm_xy(self.X[:, 1:], self.y, self.family, **options)

    @property
    def binary(self):
        return self.family.removeprefix("quasi") == "binomial"

    @property
    def domain(self):
        if self.binary:
            return {"log": (-np.inf, 0), "identity": (0, 1)}.get(self.link, (-np.inf, np.inf))
        free = self.link == "log" or (self.family == "gaussian" and self.link != "sqrt")
        return (-np.inf if free else 0, np.inf)


def draw(seed):
    rng = np.random.default_rng(seed)
    family = str(rng.choice(list(FAMILIES)))
    link = str(rng.choice(FAMILIES[family]))
    n = int(rng.choice([12, 25, 60, 200, 1000]))
    numbers = [rng.standard_t(rng.choice([2, 30]), n) for _ in range(rng.integers(0, 4))]
    dummies = pd.get_dummies(rng.geometric(0.5, n).clip(1, rng.integers(1, 6)), drop_first=True)
    Z = np.column_stack([np.ones(n), *numbers, dummies.to_numpy(float)])
    signal = np.tanh(Z[:, 1:] / 3) @ rng.normal(0, rng.choice([0.5, 2, 6]), Z.shape[1] - 1)
    scales = 10.0 ** rng.integers(-6, 7, len(numbers))
    shifts = rng.choice([0, 0, 3, 2000], len(numbers))
    X = Z.copy()
    X[:, 1 : 1 + len(numbers)] = (Z[:, 1 : 1 + len(numbers)] + shifts) * scales
    if Z.shape[1] > 2 and rng.random() < 0.1:
        X = np.column_stack([X, Z[:, -1] * 2 + 1])
    weight = np.ones(n) if rng.random() < 0.6 else rng.integers(1, 20, n).astype(float)
    offset = rng.normal(0, rng.choice([0, 0, 1, 3]), n) * (link in ("log", "logit", "probit"))
    shape = {"power": rng.uniform(1.05, 1.95)} if family == "tweedie" else {}
    if family == "negative_binomial" and rng.random() < 0.5:
        shape = {"theta": 10 ** rng.uniform(-1, 2)}
    y = _response(rng, family, signal + offset, weight)
    if "binomial" not in family.split("quasi") and rng.random() < 0.3:
        weight = weight * 10 ** rng.uniform(-3, 3, n)
    return Problem(X, y, weight, offset, family, link, shape)


def _response(rng, family, eta, weight):
    if family in ("binomial", "quasibinomial"):
        return rng.binomial(weight.astype(int), special.expit(eta + rng.normal(0, 1.5))) / weight
    mu = np.exp(eta.clip(-6, 6))
    if family in ("poisson", "quasipoisson", "negative_binomial"):
        mixing = rng.gamma(2, 0.5, len(mu)) ** rng.integers(2)
        return rng.poisson(mu * mixing * 10 ** rng.choice([-1, 0, 0.5, 2, 6])).astype(float)
    size = 10.0 ** rng.choice([-9, 0, 0, 3, 9])
    if family == "tweedie":
        return size * rng.gamma(rng.poisson(mu) * 2.0, 0.5)
    shape = rng.choice([1, 5, 100])
    return size * mu * rng.gamma(shape, 1 / shape, len(mu))


def orthonormal(X):
    """An orthonormal basis of the columns."""
    u, s, _ = np.linalg.svd(X / np.maximum(np.linalg.norm(X, axis=0), 1e-300), full_matrices=False)
    return u[:, s > 1e-11]


def separated_rows(problem):
    """Every row that can be driven to its own response, by one linear program."""
    low, high = problem.domain
    ways = np.zeros(len(problem.y))
    if problem.family != "gaussian":
        ways[problem.y == 0] = -1 * (low == -np.inf)
        ways[problem.y == 1] = problem.binary and high == np.inf
    if not ways.any():
        return ways != 0
    X = np.column_stack([problem.X[:, 0], problem.X[:, 1:] - problem.X[0, 1:]])
    Q, free = X / np.maximum(np.abs(X).max(axis=0), 1e-300), ways != 0
    count, k = free.sum(), Q.shape[1]
    found = optimize.linprog(
        np.append(np.zeros(k), -np.ones(count)),
        np.hstack([-Q[free] * ways[free, None], np.eye(count)]),
        np.zeros(count),
        np.hstack([Q[~free], np.zeros((len(ways) - count, count))]),
        np.zeros(len(ways) - count),
        bounds=[(-1e4, 1e4)] * k + [(0, 1)] * count,
    )
    free[free] = found.x[k:] > 1e-2
    return free


def scores(problem, fit, eta, rows):
    """Each row's score in eta, and its expected information."""
    y, eta = problem.y[rows], eta.astype(np.longdouble)
    mu, complement, slope = LINKS[problem.link](eta)
    if problem.binary:
        error, variance = y * complement - (1 - y) * mu, mu * complement
    elif problem.family == "negative_binomial":
        error, variance = y - mu, mu + mu**2 / fit.theta
    else:
        error, variance = y - mu, mu ** POWERS.get(problem.family, fit.power)
    ratio = np.where(slope == 0, 0, slope / variance)
    return [np.nan_to_num((problem.weight[rows] * ratio * x).astype(float)) for x in (error, slope)]


def judge(problem):
    """What became of a problem: "optimum", "boundary" or "separation", or else what is wrong."""
    try:
        fit = problem.fit()
    except (lf.InputError, lf.ConvergenceError) as error:
        return f"refused: {error}"
    escaping = separated_rows(problem)
    if (fit.separation.rows if fit.separation else 0) != escaping.sum():
        return f"{fit.separation}, but {escaping.sum()} rows are separated"
    if not np.array_equal(fit.fitted[escaping], problem.y[escaping]):
        return "separated rows are not fitted exactly"
    rows = ~escaping
    if not rows.any():
        return "separation"
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        eta = fit.predict(problem.X[:, 1:], "link", offset=problem.offset)[rows]
        verdict = _stationary(problem, fit, eta, rows)
    return "separation" if escaping.any() and verdict in ("optimum", "boundary") else verdict


def _stationary(problem, fit, eta, rows):
    """The conditions of Karush, Kuhn and Tucker: the score is held only by rows on the boundary."""
    low, high = problem.domain
    size = np.abs(eta).max() if problem.link not in BINARY[:6] and problem.y.any() else 1
    if eta.min() < low - 1e-12 * size or eta.max() > high + 1e-12 * size:
        return "a mean is out of range"
    inset = 1e-15 * size
    score, information = scores(problem, fit, eta.clip(low + inset, high - inset), rows)
    pushing = (eta - low < 1e-5 * size) * 1.0 - (high - eta < 1e-5 * size)
    pushing *= (
        (problem.y[rows] == 0)
        | (problem.y[rows] == 1)
        | (problem.family in ("gaussian", "inverse_gaussian"))
    )
    Q = orthonormal(problem.X[rows])
    if pushing.any() and fit.result.boundary:
        # Such a row's own pull to the boundary, which may be infinite, joins its multiplier.
        own = (score * pushing).clip(None, 0)
        free = np.abs(own) > 1e4 * np.abs(score[pushing == 0]).sum()
        held = null_space(Q[free]) if free.any() else np.eye(Q.shape[1])
        Q, score = Q @ held, np.where(free, 0, score)
        if not Q.shape[1]:
            return "boundary"
        total = (
            np.linalg.norm(np.abs(score) @ np.abs(Q))
            + 1e-6 * information[pushing == 0].sum() * size
        )
        left = optimize.nnls((Q * pushing[:, None])[pushing != 0].T, -score @ Q)[1]
        return "boundary" if left <= 1e-5 * total + 1e-300 else f"KKT fails by {left / total:.1e}"
    # The scoring step that is left, in standard errors and on the scale of eta.
    root = np.sqrt(information)
    working = np.where(root > 0, score / root, 0)
    step = np.linalg.lstsq(Q * root[:, None], working, rcond=1e-15)[0]
    errors = np.linalg.norm(root * (Q @ step)) / (np.linalg.norm(working) / np.sqrt(len(eta)))
    moved = np.abs(Q @ step).max() / max(size, np.abs(eta).max())
    return (
        "optimum"
        if moved < 1e-9 or (errors < 1e-5 and moved < 1e-5)
        else f"a step of {moved:.1e}, {errors:.1e} errors is left"
    )


if __name__ == "__main__":
    count, first = map(
        int, [*sys.argv[1:], "2000", "0"][:2] if len(sys.argv) != 2 else [sys.argv[1], 0]
    )
    tally = Counter()
    for seed in range(first, first + count):
        problem = draw(seed)
        try:
            verdict = judge(problem)
        except Exception as error:
            verdict = f"crash {error!r}"
        if verdict not in RIGHT:
            print(seed, problem.family, problem.link, problem.X.shape, problem.shape, verdict[:70])
            verdict = "wrong"
        tally[verdict] += 1
    print(dict(tally))
