"""Time five-fold cross-validation of a lasso beside glum: python race_cv.py [--alphas N]

The model is the `motor` workload with every postcode as a further factor, so LINKFIT_MOTOR must
name its data. Both get the same alphas, folds and treatment-coded columns, unstandardised.
"""

import argparse
import os
import sys
import time

import numpy as np
import pandas as pd
from workloads import motor

import linkfit as lf

FOLDS = 5


def fit_linkfit(data, terms, folds, alphas):
    formula = "y ~ " + " + ".join(terms)
    keywords = {"offset": "log_expo", "standardize": False}
    return lf.path(formula, data, "poisson", alphas=alphas, folds=folds, **keywords)


def fit_glum(data, terms, folds, alphas):
    from glum import GeneralizedLinearRegressorCV

    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(FOLDS)]
    model = GeneralizedLinearRegressorCV(
        family="poisson", l1_ratio=1, alphas=alphas, cv=splits, drop_first=True
    )
    return model.fit(data[terms], data.y, offset=data.log_expo.to_numpy())


def timed(fit, *arguments):
    start = time.perf_counter()
    return fit(*arguments), time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alphas", type=int, default=30)
    parser.add_argument("--only-linkfit", action="store_true")
    options = parser.parse_args()
    workload = motor(None, 1) or sys.exit("Give the path of the motor data in LINKFIT_MOTOR.")
    postcodes = pd.read_parquet(os.environ["LINKFIT_MOTOR"]).postcode
    data = workload.data.assign(postcode=pd.Categorical(postcodes.astype(str)))
    terms = [*workload.factors, "postcode", *workload.numerics]
    folds = np.random.default_rng(0).permutation(len(data)) % FOLDS
    largest = fit_linkfit(data, terms, None, 1).alphas[0]
    alphas = largest * np.geomspace(1, 1e-4, options.alphas)
    path, ours = timed(fit_linkfit, data, terms, folds, alphas)
    print(f"linkfit {ours:8.2f} s  best alpha {path.alpha_min:.3g}", flush=True)
    if not options.only_linkfit:
        peer, theirs = timed(fit_glum, data, terms, folds, alphas)
        print(f"glum    {theirs:8.2f} s  best alpha {peer.alpha_:.3g}\nlead {theirs / ours:.1f}x")
