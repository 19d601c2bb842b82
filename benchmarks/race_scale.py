"""Data larger than memory: peak memory and time of streamed Parquet, and Dask against dask-glm.

python benchmarks/race_scale.py memory --rows 1e7 1e8   # needs about 12 GB of temporary disk
python benchmarks/race_scale.py stream --rows 1e7
python benchmarks/race_scale.py dask --rows 5e6         # needs dask-glm
"""

import argparse
import gc
import multiprocessing
import os
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import linkfit as lf

FILE_ROWS = 1_000_000
FORMULA = "y ~ region + vehicle + x0 + x1 + x2 + x3 + x4 + x5"
FACTORS = {"region": 20, "vehicle": 8}
PARTITIONS = 8
SOURCES = "Parquet", "persisted"
PEERS = "newton", "lbfgs"  # dask-glm's solvers that need no penalty, on two workers


def write_claims(folder, number):
    """One file with two factors as text, six numbers and a Poisson count."""
    rng = np.random.default_rng(number)
    columns = {f"x{j}": rng.normal(size=FILE_ROWS) for j in range(6)}
    eta = 0.1 * sum(columns.values()) - 1
    for name, count in FACTORS.items():
        codes = rng.integers(count, size=FILE_ROWS)
        columns[name] = pa.array([f"{name}{k:02d}" for k in range(count)]).take(codes)
        eta += 0.2 * np.sin(codes)
    pq.write_table(pa.table({**columns, "y": rng.poisson(np.exp(eta))}), path_of(folder, number))


def path_of(folder, number):
    return Path(folder, f"{number:05d}.parquet")


def claims(folder, rows):
    """The paths of enough files, written if they are not there yet."""
    numbers = range(max(round(rows / FILE_ROWS), 1))
    missing = [number for number in numbers if not path_of(folder, number).exists()]
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_claims, [folder] * len(missing), missing))
    return [path_of(folder, number) for number in numbers]


def best(work, repeats=3):
    """The shortest time of several, and the last result."""
    times = []
    for _ in range(repeats):
        result = None
        gc.collect()
        time.sleep(0.1)  # for a cluster to forget the last run's rows, which it would else reuse
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def streamed_once(paths):
    lf.glm(FORMULA, paths[:1], "poisson")  # loads the compiled kernels
    seconds, _ = best(lambda: lf.glm(FORMULA, paths, "poisson"), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024)


def memory(folder, sizes):
    for rows in sizes:
        paths = claims(folder, rows)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, peak = fresh.submit(streamed_once, paths).result()
        each = 1e9 * seconds / (len(paths) * FILE_ROWS)
        print(f"{rows:13,.0f} rows {seconds:7.2f} s {each:5.0f} ns a row, peak {peak / 1e6:.0f} MB")


def stream(folder, sizes):
    for rows in sizes:
        paths = claims(folder, rows)
        whole, a = best(lambda p=paths: lf.glm(FORMULA, pq.read_table(p), "poisson").table())
        streamed, b = best(lambda p=paths: lf.glm(FORMULA, p, "poisson").table())
        print(
            f"{rows:13,.0f} rows: in memory {whole:.2f} s, streamed {streamed:.2f} s "
            f"({streamed / whole:.2f} times); {gap(a, b.estimate):.0e} standard errors apart"
        )


def gap(table, coef):
    return float(np.max(np.abs(table.estimate.to_numpy() - np.asarray(coef)) / table.se))


def persisted(client, data):
    """The data on the workers, each with as many rows, whatever Dask would steal."""
    import dask.dataframe as dd
    from distributed import wait

    frame, homes = dd.from_pandas(data, npartitions=PARTITIONS), client.nthreads()
    shares = [
        client.persist(frame.partitions[k :: len(homes)], workers=[home])
        for k, home in enumerate(homes)
    ]
    wait(frame := dd.concat(shares).persist())
    return frame


def matrices(client, frame, workload):
    from distributed import wait

    X = frame.assign(one=1.0)[["one", *workload.numerics]].to_dask_array()
    wait(held := client.persist([X, frame.y.to_dask_array()]))
    return [array.compute_chunk_sizes() for array in held]


@contextmanager
def fresh_cluster(workers):
    """Each contender gets its own, so that none is slowed by what another left behind."""
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        yield client


def ours(workload, files, workers):
    """Time and coefficients, from files and from rows that the workers hold."""
    import dask.dataframe as dd

    def timed(frame):
        return best(lambda: lf.glm(workload.formula, frame, "poisson").coef, 8)

    with fresh_cluster(workers) as client:
        return timed(dd.read_parquet(files)), timed(persisted(client, workload.data))


def theirs(workload, files, name):
    """The same for one of dask-glm's solvers."""
    import dask.dataframe as dd
    from dask_glm import algorithms, families

    solve = partial(getattr(algorithms, name), family=families.Poisson)
    with fresh_cluster(2) as client:
        lazy = dd.read_parquet(files)
        from_files = best(lambda: solve(*matrices(client, lazy, workload)))
        arrays = matrices(client, persisted(client, workload.data), workload)
        return from_files, best(lambda: solve(*arrays))


def dask(folder, sizes):
    from workloads import WORKLOADS

    warnings.simplefilter("ignore")  # Dask's, about large graphs and dask-glm's settings
    for rows in sizes:
        workload = WORKLOADS["narrow"](np.random.default_rng(0), rows / 5e6)
        files = [Path(folder, f"narrow-{number}.parquet") for number in range(PARTITIONS)]
        for file, part in zip(files, np.array_split(workload.data.index, PARTITIONS), strict=True):
            workload.data.loc[part].to_parquet(file, index=False)
        exact = lf.glm(workload.formula, workload.data, "poisson").table()
        pairs = {f"linkfit on {workers}": ours(workload, files, workers) for workers in (1, 2)}
        pairs |= {name: theirs(workload, files, name) for name in PEERS}
        runs = {(k, name): pair[i] for name, pair in pairs.items() for i, k in enumerate(SOURCES)}
        report = pd.DataFrame(
            [(t, t / runs[k, "linkfit on 2"][0], gap(exact, b)) for (k, _), (t, b) in runs.items()],
            pd.MultiIndex.from_tuples(runs),
            ["seconds", "times linkfit on 2", "standard errors off"],
        ).sort_index()
        print(f"{rows:,.0f} rows", report.to_string(float_format="{:.3g}".format), sep="\n")


if __name__ == "__main__":
    races = {"memory": (memory, [1e7, 1e8]), "stream": (stream, [1e7]), "dask": (dask, [5e6])}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("race", choices=races)
    parser.add_argument("--rows", type=float, nargs="+")
    parser.add_argument("--folder", help="keeps the Parquet files for another run")
    arguments = parser.parse_args()
    race, default = races[arguments.race]
    with tempfile.TemporaryDirectory() as scratch:
        os.makedirs(folder := arguments.folder or scratch, exist_ok=True)
        race(folder, arguments.rows or default)
