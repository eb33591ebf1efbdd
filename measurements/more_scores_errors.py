"""The error rates with further scores in docs/checking/statistics.md.

Usage: python measurements/more_scores_errors.py RETURNS.csv [RELEASES]

RETURNS.csv has the columns algorithm, run and final_return, with the algorithm sac.
"""

import sys
from dataclasses import fields
from pathlib import Path

from rlrun.release.record.model import finished_scores
from rlrun.release.scores.csv_record import read_scores
from rlrun.release.verdict.simulation import SCENARIOS, ErrorRates, simulate

sac = finished_scores(read_scores(Path(sys.argv[1]), ("algorithm", "run", "final_return")).cases["sac"].trials)
releases = int(sys.argv[2]) if len(sys.argv) > 2 else 500

print("cases", "further scores", *(field.name for field in fields(ErrorRates)), sep=" | ")
for seed, (cases, more) in enumerate([(1, 0), (1, 1), (1, 4), (25, 1)]):
    for scenario in SCENARIOS[:3]:
        rates = simulate([sac], scenario, releases=releases, cases=cases, more_scores=more, seed=seed)
        name, *figures = vars(rates).values()
        print(cases, more, name, *(f"{figure:.4g}" for figure in figures), sep=" | ", flush=True)
