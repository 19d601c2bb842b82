"""What a second thread gains, and the share of a pass that holds the GIL.

python benchmarks/threads.py [WORKLOAD ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from contenders import linkfit
from workloads import WORKLOADS

SECONDS, RATE = 2, 500  # of sampling


def speedup(fit):
    best = {"1": np.inf, "2": np.inf}
    for threads in [*best] * 6:
        os.environ["LINKFIT_THREADS"] = threads
        start = time.perf_counter()
        fit()
        best[threads] = min(best[threads], time.perf_counter() - start)
    return best["1"] / best["2"]


def samples(fit, *options):
    """How many of py-spy's samples of this process fall within a pass, on one thread."""
    os.environ["LINKFIT_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "samples"
        command = f"py-spy record --nonblocking -f raw -r {RATE} -d {SECONDS} -p {os.getpid()}"
        spy = subprocess.Popen([*command.split(), "-o", output, *options], stdout=subprocess.PIPE)
        while spy.poll() is None:
            fit()
        stacks = [line.rsplit(" ", 1) for line in output.read_text().splitlines()]
    return sum(int(count) for stack, count in stacks if "at (linkfit/solve/problem" in stack)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["tariff", "narrow", "dense", "wide", "linear"]:
        fit = linkfit(WORKLOADS[name](np.random.default_rng(0), 1))
        gain = speedup(fit)
        share = samples(fit, "--gil") / samples(fit)
        print(f"{name:8} two threads {gain:.2f}x; the GIL is held for {share:.1%}", flush=True)
