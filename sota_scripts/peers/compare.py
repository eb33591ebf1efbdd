"""Run rlrun, Stable-Baselines3 and SBX in turn on one pinned core, and print their speeds and ratios.

The peers are installed into an environment of their own on first use. Run this on an otherwise idle machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from workloads import DQN_EPSILON, DQN_TARGET_FRAMES, WORKLOADS, Workload

from rlrun.runs.metrics import FRAMES, TIME_TRAIN, read_rows
from rlrun.runs.provenance import hardware

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
PEERS = ("sb3", "sbx")


def peers_python(folder: Path) -> Path:
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = ["-m", "pip", "install", "-q", "-c", CHECKOUT / "constraints.txt", "-r", HERE / "requirements.txt"]
        subprocess.run([python, *install], check=True)
        ready.touch()
    return python


def run(command: list[str | Path], folder: str) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def overrides(work: Workload) -> dict[str, object]:
    values: dict[str, object] = {
        "algo": work.algo,
        "env.id": work.env_id,
        "env.num_envs": work.num_envs,
        "env.normalize_observations": work.normalize,
        "env.normalize_rewards": work.normalize,
        "algo.lr": work.lr,
        "algo.hidden": list(work.hidden),
        "algo.batch_size": work.batch_size,
        "algo.rollout_steps": work.rollout_steps,
        "train.frames": work.settle_frames + work.rlrun_frames,
        "train.log_every": work.settle_frames,
    }
    if work.lstm_size:
        values |= {"algo.memory": "lstm", "algo.memory_size": work.lstm_size}
    if work.algo == "ppo":
        return values | {"algo.epochs": work.epochs, "algo.anneal_lr": False}
    values |= {"algo.gradient_steps": 1, "algo.warmup_frames": work.warmup_frames, "algo.buffer_size": work.buffer_size}
    if work.algo == "dqn":
        values |= dict(zip(("algo.epsilon_end", "algo.epsilon_fraction"), DQN_EPSILON, strict=True))
        values |= {"algo.target_every": DQN_TARGET_FRAMES // work.rollout_steps, "algo.anneal_lr": False}
    return values


def rlrun_fps(work: Workload, seed: int, folder: str) -> float:
    fixed = "device=cpu threads=1 compile=true logger=none video.enabled=false eval.every=0 eval.episodes=1 run_dir=run"
    chosen = [f"{key}={value}" for key, value in overrides(work).items()]
    run([sys.executable, "-m", "rlrun", "train", *chosen, *fixed.split(), f"seed={seed}"], folder)
    first, *_, last = read_rows(Path(folder, "run", "metrics.jsonl"))
    return (last[FRAMES] - first[FRAMES]) / (last[TIME_TRAIN] - first[TIME_TRAIN])


def spread(values: list[float], digits: int = 0) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f}-{max(values):,.{digits}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--venv", type=Path, default=CHECKOUT / ".venv-peers")
    options = parser.parse_args()
    python = peers_python(options.venv.absolute())
    os.sched_setaffinity(0, {options.core})  # children inherit it
    os.environ.update(OMP_NUM_THREADS="1", JAX_PLATFORMS="cpu")

    print(f"Frames a second on one core of {hardware()['cpu']}: median (range) of {options.repeats} rounds\n")
    print("| Workload | rlrun | SB3 | SBX | Against the faster peer |\n|---|---|---|---|---|", flush=True)
    for name in options.only:
        peers = PEERS[:1] if WORKLOADS[name].lstm_size else PEERS
        speeds: dict[str, list[float]] = {who: [] for who in ("rlrun", *peers)}
        for seed in range(options.repeats):
            with tempfile.TemporaryDirectory() as folder:
                speeds["rlrun"].append(rlrun_fps(WORKLOADS[name], seed, folder))
                for peer in peers:
                    output = run([python, HERE / "train_peer.py", peer, name, str(seed)], folder)
                    speeds[peer].append(json.loads(output.splitlines()[-1])["fps"])
        ratios = [ours / max(theirs) for ours, *theirs in zip(*speeds.values(), strict=True)]
        cells = [spread(speeds[who]) if who in speeds else "" for who in ("rlrun", *PEERS)]
        print(f"| {name} | {' | '.join(cells)} | {spread(ratios, 2)} |", flush=True)


if __name__ == "__main__":
    main()
