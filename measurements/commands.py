"""Whole commands: wall time with a cold and a warm compile cache, time to the first step, and peak memory.

Usage: python measurements/commands.py [answers] [training] [memory] [batches]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from rlrun.runs.metrics import TIME_TRAIN, read_rows
from rlrun.runs.provenance import hardware

RLRUN = [sys.executable, "-m", "rlrun"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def answers() -> None:
    for name, shift in (("old.csv", 0), ("new.csv", 1)):
        rows = [f"case{case},{seed},{100 + (seed + shift) * 7 % 11}" for case in range(25) for seed in range(5)]
        Path(name).write_text("\n".join(["case,seed,score", *rows]))
    subprocess.run([*RLRUN, "train", "train.frames=256", "run_dir=runs/one", "logger=none"], check=True, **QUIET)
    for arguments in ("--help", "status", "compare old.csv new.csv"):
        seconds = []
        for _ in range(7):
            began = time.perf_counter()
            subprocess.run([*RLRUN, *arguments.split()], check=True, **QUIET)
            seconds.append(time.perf_counter() - began)
        print(f"rlrun {arguments}: {statistics.median(seconds):.2f} s (median of 7, slowest {max(seconds):.2f})")


def watch(label: str, overrides: str) -> None:
    """Memory is resident size: of the training process, and summed over it and its children (wandb, the compiler)."""
    folder = Path(tempfile.mkdtemp(dir="."))
    metrics = folder / "metrics.jsonl"
    began, first_row, own, together = time.perf_counter(), None, 0, 0
    with psutil.Popen([*RLRUN, "train", *overrides.split(), f"run_dir={folder}"], **QUIET) as process:
        while process.poll() is None:
            if first_row is None and metrics.exists() and metrics.stat().st_size:
                first_row = time.perf_counter() - began
            with suppress(psutil.Error):
                sizes = [each.memory_info().rss for each in (process, *process.children(recursive=True))]
                own, together = max(own, sizes[0]), max(together, sum(sizes))
            time.sleep(0.1)
    if process.returncode or first_row is None:
        sys.exit(f"rlrun train {overrides} failed.")
    print(
        f"{label}: {time.perf_counter() - began:.1f} s in all, {read_rows(metrics)[-1][TIME_TRAIN]:.1f} s training, "
        f"first row of metrics after {first_row:.1f} s; {own / 1e6:.0f} MB, {together / 1e6:.0f} MB with children",
        flush=True,
    )


def training() -> None:
    for cache in ("cold", "warm"):
        watch(f"algo=ppo, {cache}", "algo=ppo")
    watch("algo=ppo compile=false", "algo=ppo compile=false")


def memory() -> None:
    for algo in ("ppo", "dqn"):
        fixed = f"algo={algo} compile=true" + " algo.buffer_size=1e6" * (algo == "dqn")
        subprocess.run([*RLRUN, "train", *fixed.split(), "train.frames=1"], check=True, **QUIET)  # fills the cache
        for frames in (50_000, 500_000):
            watch(f"{fixed}, {frames:,} frames", f"{fixed} train.frames={frames}")


def batches() -> None:
    """The largest process of a sweep, which is the one that trains."""
    for algo in ("ppo", "dqn"):
        for seeds in (1, 4, 16, 64):
            arguments = f"train -m algo={algo} seed=range({seeds}) launcher.batch_seeds={seeds} train.frames=10_000"
            arguments += " compile=true logger=none video.enabled=false eval.episodes=1"
            largest = 0
            with psutil.Popen([*RLRUN, *arguments.split()], **QUIET) as process:
                while process.poll() is None:
                    with suppress(psutil.Error):
                        largest = max([largest, *(it.memory_info().rss for it in process.children(recursive=True))])
                    time.sleep(0.1)
            print(f"{algo}, {seeds} seeds in a process: {largest / 1e6:.0f} MB, exit {process.returncode}", flush=True)


if __name__ == "__main__":
    print(hardware()["cpu"])
    parts = {part.__name__: part for part in (answers, training, memory, batches)}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(RLRUN_CACHE=f"{scratch}/cache", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
        os.environ.pop("RLRUN_HOME", None)
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
