"""What launching costs: trivial jobs in the local pool, and `rlrun status` on many runs.

    python measurements/launch.py [--jobs 1000] [--runs 10000] [--repeats 5]

It works in a temporary folder; set TMPDIR to measure another file system.
"""

import argparse
import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rlrun.config.compose import load_config
from rlrun.launch.jobs.batch import open_batch
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import JobStatus, update_state
from rlrun.launch.launcher import run_jobs
from rlrun.launch.snapshot.freeze import take_snapshot
from rlrun.runs.folder import Manifest, Result, RunFolder
from rlrun.runs.provenance import hardware


def pool_seconds(count: int, root: Path) -> float:
    """From taking the snapshot to the last outcome."""
    started = time.perf_counter()
    snapshot = take_snapshot(Path.cwd())
    jobs = [Job(name=str(n), folder=root / str(n), command=["true"], snapshot=snapshot) for n in range(count)]
    assert all(status.state == "finished" for status in run_jobs(jobs))
    return time.perf_counter() - started


def write_runs(count: int, root: Path, batch: Path, unfinished_share: float) -> None:
    """Runs as a sweep leaves them. The unfinished ones are running, in `batch`."""
    manifest = Manifest(id="run", release="dev", commit=None, dirty=False, case="ppo", config=load_config([]).to_dict())
    rows = "".join(json.dumps({"frames": 1000 * n, "updates": n, "train/return": 1.0}) + "\n" for n in range(50))
    for index in range(count):
        run = RunFolder(root / f"seed={index}")
        run.checkpoints.mkdir(parents=True)
        run.write_manifest(dataclasses.replace(manifest, id=str(index)))
        run.metrics_file.write_text(rows)
        state = "running" if index < count * unfinished_share else "finished"
        if state == "finished":
            run.write_result(Result(status="finished", score=500.0, frames=100_000))
        status = JobStatus(folder=run.path, name=run.path.name, state=state, batch=str(batch), hardware=hardware())
        update_state(run.path, lambda _, status=status: status)


def status_seconds(root: Path, count: int) -> float:
    """The whole command, from Python's start."""
    started = time.perf_counter()
    table = subprocess.check_output([sys.executable, "-m", "rlrun", "status", root], text=True)
    assert len(table.splitlines()) == count + 2
    return time.perf_counter() - started


def show(what: str, seconds: list[float]) -> None:
    print(f"{what:<52} {statistics.median(seconds):.4f} s ({min(seconds):.4f} to {max(seconds):.4f})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    repeats = range(options.repeats)
    print(f"{hardware()['cpu']}, cores: {hardware()['cores']}. Median and range of {options.repeats}.")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        home = Path(folder, "runs")
        os.environ["RLRUN_HOME"] = str(home)
        each = [pool_seconds(options.jobs, home / f"pool{n}") / options.jobs for n in repeats]
        show(f"Each of {options.jobs:,} trivial jobs in the local pool", each)
        with open_batch([]) as batch:
            for count, share in ((10, 0.5), (options.runs, 0.0), (options.runs, 1.0)):
                root = home / f"sweep-{count}-{share}"
                write_runs(count, root, batch, share)
                show(f"status on {count:,} runs, {share:.0%} running", [status_seconds(root, count) for _ in repeats])


if __name__ == "__main__":
    main()
