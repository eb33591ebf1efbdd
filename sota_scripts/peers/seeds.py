"""Train 16 seeds on one pinned core: batched, in rejax, and one of them singly in an older rlrun. Print the ratios.

Usage, on an otherwise idle machine: python seeds.py [--against COMMIT] [--only WORKLOAD ...] [--repeats N]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from compare import CHECKOUT, HERE, overrides, peers_python, run, spread
from workloads import SEED_FRAMES, WORKLOADS

from rlrun.runs.folder import RunFolder
from rlrun.runs.provenance import hardware

SEEDS = 16
FIXED = "device=cpu threads=1 compile=true logger=none video.enabled=false eval.every=0 eval.episodes=1 run_dir=runs"


class Speed(NamedTuple):
    """Frames a second, over all seeds."""

    training: float
    whole_command: float


def rlrun_speed(name: str, code: Path, seeds: int) -> Speed:
    frames = SEED_FRAMES[name]
    values = overrides(WORKLOADS[name]) | {"train.frames": frames, "train.log_every": frames // 10}
    chosen = [f"{key}={value}".replace(" ", "") for key, value in values.items()]
    command = ["env", f"PYTHONPATH={code}", sys.executable, "-m", "rlrun", "train"]
    command += ["-m", f"seed=range({seeds})", f"launcher.batch_seeds={seeds}"] if seeds > 1 else []
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        run([*command, *chosen, *FIXED.split()], folder)
        seconds = time.perf_counter() - began
        results = [RunFolder(path.parent).result() for path in Path(folder).rglob("result.json")]
    return Speed(seeds * frames / sum(it.seconds for it in results if it), seeds * frames / seconds)


def rejax_speed(name: str, python: Path) -> Speed:
    began = time.perf_counter()
    output = run([python, HERE / "train_rejax.py", name, str(SEEDS), str(SEED_FRAMES[name])], str(HERE))
    return Speed(json.loads(output.splitlines()[-1])["fps"], SEEDS * SEED_FRAMES[name] / (time.perf_counter() - began))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SEED_FRAMES, default=list(SEED_FRAMES))
    parser.add_argument("--against", default="17e2c29")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--venv", type=Path, default=CHECKOUT / ".venv-peers")
    options = parser.parse_args()
    python = peers_python(options.venv.absolute())
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # children inherit it
    os.environ.update(OMP_NUM_THREADS="1", JAX_PLATFORMS="cpu")

    print(f"Frames a second on one core of {hardware()['cpu']}: median (range) of {options.repeats} rounds\n")
    print("| Workload | Against | Timed | rlrun, batched | The other | Ratio |\n|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as older:
        archive = subprocess.check_output(["git", "archive", options.against, "rlrun", "configs"], cwd=CHECKOUT)
        subprocess.run(["tar", "-x", "-C", older], input=archive, check=True)
        for name in options.only:
            in_rejax = WORKLOADS[name].algo == "ppo"
            for code in [CHECKOUT] if in_rejax else [CHECKOUT, Path(older)]:  # fills the compile cache
                rlrun_speed(name, code, 1)
            rounds = [
                (
                    rlrun_speed(name, CHECKOUT, SEEDS),
                    rejax_speed(name, python) if in_rejax else rlrun_speed(name, Path(older), 1),
                )
                for _ in range(options.repeats)
            ]
            for timed in Speed._fields:
                ours, theirs = ([getattr(pair[side], timed) for pair in rounds] for side in (0, 1))
                ratios = [own / other for own, other in zip(ours, theirs, strict=True)]
                cells = [name, "rejax" if in_rejax else options.against, timed, spread(ours), spread(theirs)]
                print(f"| {' | '.join(cells)} | {spread(ratios, 2)} |", flush=True)


if __name__ == "__main__":
    main()
