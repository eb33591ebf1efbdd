"""The wall time of a whole check of `quick`'s scored cases: in this checkout, cold and warm, and in an older commit.

Usage, on an otherwise idle machine: python measurements/quick_suite.py SCRATCH_FOLDER COMMIT [cold] [warm] [older]

Each runs its own suite and tuned settings. The built-in datasets are made beforehand.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

CHECKOUT, SCRATCH, OLDER = Path(__file__).parents[1], Path(sys.argv[1]).absolute(), sys.argv[2]


def check(label: str, commit: str) -> None:
    clone = SCRATCH / label
    shutil.rmtree(clone, ignore_errors=True)
    subprocess.run(["git", "clone", "-q", "--no-tags", CHECKOUT, clone], check=True)
    subprocess.run(["git", "checkout", "-q", commit], cwd=clone, check=True)
    shutil.rmtree(clone / "releases")  # so that there is no baseline to run
    rlrun = [sys.executable, "-m", "rlrun"]
    for env in ("cartpole", "pendulum"):
        making = ["train", "algo=bc", f"env={env}", "train.updates=1", "logger=none", "video.enabled=false"]
        subprocess.run([*rlrun, *making], cwd=clone, check=True, capture_output=True)
    began = time.perf_counter()
    # odt_pendulum is left out, as older commits lack it.
    command = [*rlrun, "release-check", "--tag", label, "--only", "*_cartpole,[!o]*_pendulum", "--json"]
    record = json.loads(subprocess.run(command, cwd=clone, stdout=subprocess.PIPE).stdout)
    seconds = time.perf_counter() - began
    print(f"{label}: {seconds:.0f} s for {len(record['cases'])} cases, verdict {record['verdict']}", flush=True)


os.environ.update(RLRUN_CACHE=f"{SCRATCH}/cache", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
for name in ("RLRUN_HOME", "PYTHONPATH"):
    os.environ.pop(name, None)
for part in sys.argv[3:] or ("cold", "warm", "older"):
    if part == "cold":
        shutil.rmtree(SCRATCH / "cache" / "compiled", ignore_errors=True)
    check(part, OLDER if part == "older" else "HEAD")
