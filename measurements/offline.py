"""Offline learning on a dataset of SAC's and random episodes, half each: python measurements/offline.py [ALGO ...]"""

import os
import subprocess
import sys
import tempfile

import rlrun
from rlrun.datasets.summary import describe

QUIET = ("logger=none", "video.enabled=false", "eval.every=0")
DATASET = "pendulum/sac-mixed-v0"
ASKED = (-1400, -1000, -600, -300, -100)

with tempfile.TemporaryDirectory() as folder:
    os.environ.update(MINARI_DATASETS_PATH=f"{folder}/datasets", RLRUN_HOME=f"{folder}/runs")
    source = rlrun.train("algo=sac", *QUIET)
    collect = ["dataset", "collect", source.path, "--id", DATASET, "--episodes", "200", "--random-share", "0.5"]
    subprocess.run([sys.executable, "-m", "rlrun", *collect], check=True, capture_output=True)
    mean = describe(rlrun.open_dataset(DATASET))["return"]["mean"]
    print(f"SAC scores {source.score:.0f}. The dataset's mean return is {mean:.0f}.")
    for algo in sys.argv[1:] or ("bc", "cql", "iql", "td3_bc", "dt"):
        runs = [rlrun.train(f"algo={algo}", f"dataset.id={DATASET}", *QUIET, seed=seed) for seed in range(3)]
        print(algo, [round(run.score) for run in runs], flush=True)
        for asked in ASKED if algo == "dt" else ():
            print(f"  asked for {asked}:", [round(run.evaluate(f"algo.target_return={asked}")) for run in runs])
