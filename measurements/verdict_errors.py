"""The error rates in docs/checking/statistics.md: the verdict on real, bimodal, negative and constant scores.

Usage: python measurements/verdict_errors.py RETURNS.csv [RELEASES]

RETURNS.csv has the columns algorithm, run and final_return, with the algorithms sac and td3.
"""

import sys
from dataclasses import fields
from pathlib import Path

import numpy as np

from rlrun.release.record.model import finished_scores
from rlrun.release.scores.csv_record import read_scores
from rlrun.release.verdict.simulation import SCENARIOS, ErrorRates, simulate

real = read_scores(Path(sys.argv[1]), ("algorithm", "run", "final_return")).cases
releases = int(sys.argv[2]) if len(sys.argv) > 2 else 500
sac, td3 = (finished_scores(real[name].trials) for name in ("sac", "td3"))
rng = np.random.default_rng(0)
ceiling = [500.0] * 170 + rng.uniform(100, 500, 30).tolist()
bimodal = [500.0] * 140 + rng.uniform(10, 60, 60).tolist()
negative = (-110 - rng.gamma(2, 20, 200)).tolist()

MAIN = SCENARIOS[:3]
SUITES = {
    "SAC, among TD3 and ceiling cases": ([sac, td3, ceiling], SCENARIOS[:-1]),
    "SAC": ([sac], (*MAIN, SCENARIOS[-1])),
    "TD3": ([td3], MAIN),
    "bimodal": ([bimodal], MAIN),
    "negative": ([negative], MAIN),
    "constant": ([[500.0]], MAIN),
}

print("scores", *(field.name for field in fields(ErrorRates)), sep=" | ")
for seed, (name, (pools, scenarios)) in enumerate(SUITES.items()):
    for scenario in scenarios:
        _, *figures = vars(simulate(pools, scenario, releases=releases, seed=seed)).values()
        print(name, scenario.name, *(f"{figure:.4g}" for figure in figures), sep=" | ", flush=True)
