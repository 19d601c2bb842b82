"""How often `check()` finds fault with a correctly specified model.

python benchmarks/false_alarms.py [samples for each family and size]
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import expit

import linkfit as lf

SIZES = 50, 200, 2000
FORMULA = "y ~ x + u + age + group"


def tweedie(rng, mu, power=1.5, dispersion=2.0):
    claims = rng.poisson(mu ** (2 - power) / (dispersion * (2 - power)))
    shape = claims * (2 - power) / (power - 1)
    return rng.gamma(shape, dispersion * (power - 1) * mu ** (power - 1))


# How to draw a response from the linear predictor and the rows, and the keywords that fit it.
MODELS = {
    "gaussian": (lambda r, eta, d: r.normal(eta), {}),
    "binary": (lambda r, eta, d: r.binomial(1, expit(eta)), {"family": "binomial"}),
    "trials": (
        lambda r, eta, d: r.binomial(d["trials"], expit(eta - 1)),
        {"family": "binomial", "trials": "trials"},
    ),
    "poisson": (lambda r, eta, d: r.poisson(np.exp(eta + 1)), {"family": "poisson"}),
    "sparse poisson": (
        lambda r, eta, d: r.poisson(d["years"] * np.exp(eta - 1)),
        {"family": "poisson", "exposure": "years"},
    ),
    "negative binomial": (
        lambda r, eta, d: r.negative_binomial(2, 2 / (2 + np.exp(eta + 1))),
        {"family": "negative_binomial"},
    ),
    "gamma": (lambda r, eta, d: r.gamma(2, np.exp(eta) / 2), {"family": "gamma"}),
    "exponential": (lambda r, eta, d: r.exponential(np.exp(eta)), {"family": "exponential"}),
    "inverse gaussian": (lambda r, eta, d: r.wald(np.exp(eta), 4), {"family": "inverse_gaussian"}),
    "tweedie": (lambda r, eta, d: tweedie(r, np.exp(eta)), {"family": "tweedie", "power": 1.5}),
}


def right_fit(model, rows, seed):
    rng = np.random.default_rng([seed, rows, list(MODELS).index(model)])
    group = rng.integers(0, 3, rows)
    data = {"x": rng.normal(size=rows), "u": rng.random(rows), "age": rng.integers(0, 12, rows)}
    data |= {"trials": rng.integers(1, 20, rows), "years": rng.uniform(0.1, 1, rows)}
    eta = 0.5 * data["x"] - 0.5 * data["u"] + 0.04 * data["age"] + 0.2 * (group - 1)
    draw, keywords = MODELS[model]
    data |= {"group": np.array(["a", "b", "c"])[group], "y": draw(rng, eta, data)}
    return lf.glm(FORMULA, data, **keywords)


def main(samples):
    warnings.simplefilter("ignore", lf.LinkfitWarning)
    alarms, kinds = pd.DataFrame(0, list(MODELS), SIZES), Counter()
    for model in MODELS:
        for rows in SIZES:
            for seed in range(samples):
                findings = right_fit(model, rows, seed).check()
                alarms.loc[model, rows] += bool(findings)
                kinds.update(finding.kind for finding in findings)
    print((100 * alarms / samples).round(1).rename_axis(columns="% by rows"))
    print(f"In all: {alarms.to_numpy().mean() / samples:.1%} of {alarms.size * samples} fits")
    print(dict(kinds.most_common()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
