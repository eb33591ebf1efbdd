"""The scores in docs/algorithms/: each pair's final evaluation, with its shipped settings.

Usage: python measurements/learning.py ALGO:ENV[:SEEDS] ... [key=value ...]

Seeds count from 0, and there are 5 unless given. The settings were tuned on seeds from 100 up.
"""

import statistics
import sys
import tempfile

from rlrun.config.compose import load_config
from rlrun.training.run import TrainingRun

QUIET = ["logger=none", "video.enabled=false", "eval.every=0", "threads=1"]
overrides = [argument for argument in sys.argv[1:] if "=" in argument]

print("| Algorithm | Environment | Frames | Median | Seeds |\n|---|---|---|---|---|")
for pair in [argument for argument in sys.argv[1:] if "=" not in argument]:
    algo, env, seeds = [*pair.split(":"), "5"][:3]
    scores = []
    for seed in range(int(seeds)):
        with tempfile.TemporaryDirectory() as folder:
            config = load_config(
                [f"algo={algo}", f"env={env}", f"seed={seed}", f"run_dir={folder}", *QUIET, *overrides]
            )
            scores.append(TrainingRun(config).execute().score)
    each = ", ".join(f"{score:.4g}" for score in scores)
    print(f"| {algo} | {env} | {config.train.frames:,} | {statistics.median(scores):.4g} | {each} |", flush=True)
