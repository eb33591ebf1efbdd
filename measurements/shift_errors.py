"""The error rates of shifts in docs/checking/statistics.md, with five seeds a side.

Usage: python measurements/shift_errors.py [CASES]
"""

import sys

import numpy as np

from rlrun.release.record.model import Trial
from rlrun.release.verdict.shifts import find_shifts

SEEDS = 5
cases = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
rng = np.random.default_rng(0)


def independent(metrics):
    return rng.normal(10, 1, (2 * SEEDS, metrics))


def correlated(metrics):
    """Any two metrics have a correlation of 0.8."""
    return 10 + 0.8**0.5 * rng.normal(size=(2 * SEEDS, 1)) + 0.2**0.5 * rng.normal(size=(2 * SEEDS, metrics))


def mixed(metrics):
    """In turn: normal, log-normal, a flag, a constant, and one that collapses with 30% of the seeds."""
    table = independent(metrics)
    table[:, 1::5] = np.exp(2 * table[:, 1::5] - 20)
    table[:, 2::5] = table[:, 2::5] > 10
    table[:, 3::5] = 0.99
    table[:, 4::5] += 100 * (rng.random((2 * SEEDS, 1)) > 0.3)
    return table


def shifted(table):
    rows = table.tolist()
    trials = [Trial(index=i, metrics={str(j): [value] for j, value in enumerate(row)}) for i, row in enumerate(rows)]
    return [shift.metric for shift in find_shifts(trials[:SEEDS], trials[SEEDS:])]


def found(table, apart):
    table[SEEDS:, 0] += apart
    return "0" in shifted(table)


DISTANCES = (3, 4, 6, 8)
print("metrics | kind | a healthy case shows a shift | " + " | ".join(f"{apart} sd apart" for apart in DISTANCES))
for metrics, kind in [(1, independent), *((n, kind) for n in (20, 200) for kind in (independent, correlated, mixed))]:
    alarms = np.mean([bool(shifted(kind(metrics))) for _ in range(cases)])
    power = [np.mean([found(kind(metrics), apart) for _ in range(cases // 10)]) for apart in DISTANCES]
    print(f"{metrics} | {kind.__name__} | {alarms:.1%} | " + " | ".join(f"{it:.0%}" for it in power), flush=True)
