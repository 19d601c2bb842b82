"""Times inference on the flights model, against the fit itself and against the peers."""

import argparse
import time
import warnings

import numpy as np
from workloads import flights

import linkfit as lf


def best(work, clock, repeats=5):
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def ours(workload, clock):
    """The seconds of each task. A cold fit stands first."""

    def cold():
        return lf.glm(workload.formula, workload.data, family=workload.family)

    fit, terms = cold(), len(workload.factors + workload.numerics)
    tasks = {
        "fit": cold,
        "robust errors": lambda: fit.vcov("HC1"),
        "robust errors, HC3": lambda: fit.vcov("HC3"),
        "clustered errors": lambda: fit.vcov(cluster="dest"),
        "clustered, two ways": lambda: fit.vcov(cluster=["dest", "month"]),
        "influence": fit.influence,
        "effects": fit.effects,
        "means": lambda: fit.means("dest"),
    }
    times = {name: best(work, clock) for name, work in tasks.items()}
    return times | {"anova, per term": best(fit.anova, clock, 2) / terms}


def theirs(workload, clock, share):
    """statsmodels' seconds for what follows its fit, on a share of the rows, scaled to all.

    Its marginal effects take more than 24 GB on a quarter of them.
    """
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    from statsmodels.stats import sandwich_covariance as sandwich

    data = workload.data.iloc[:: round(1 / share)]
    fit = smf.glm(workload.formula, data, family=sm.families.Binomial()).fit()
    groups = data["dest"].cat.codes.to_numpy()

    def influence():
        found = fit.get_influence()
        return found.hat_matrix_diag, found.cooks_distance, found.resid_studentized

    tasks = {
        "robust errors": lambda: sandwich.cov_white_simple(fit),
        "clustered errors": lambda: sandwich.cov_cluster(fit, groups),
        "influence": influence,
        # Its cheapest form, which takes each indicator for a continuous column.
        "effects": lambda: fit.get_margeff().margeff_se,
    }
    scale = len(workload.data) / len(data)
    return {name: best(work, clock, 1) * scale for name, work in tasks.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    parser.add_argument("--share", type=float, default=0.03, help="of rows for the peer, or 0")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    clock = time.process_time if arguments.cpu else time.perf_counter
    workload = flights(np.random.default_rng(0), 1)
    own = ours(workload, clock)
    peer = theirs(workload, clock, arguments.share) if arguments.share else {}
    print(f"{'':22}{'ms':>8}{'fits':>8}{'lead':>8}")
    for name, seconds in own.items():
        lead = f"{peer[name] / seconds:8.1f}" if name in peer else ""
        print(f"{name:22}{1000 * seconds:8.1f}{seconds / own['fit']:8.2f}{lead}")


if __name__ == "__main__":
    main()
