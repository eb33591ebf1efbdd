"""Measure how often the probes are right: on right learners, on planted bugs, and on bugs that libraries shipped.

Usage: python -m measurements.probes.run SCRATCH_FOLDER right|planted|shipped|time [NAME ...]

It installs the other libraries into SCRATCH_FOLDER, on top of this environment's torch, and `shipped` needs
$CLEANRL and $TORCHRL, clones of those repositories. What it has measured is kept there, and not measured again.
docs/checking/probes.md has the results.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from measurements.libraries import CLEANRL, SB3, SB3_NEEDS, python_with, site_packages
from measurements.probes.learners import CONTINUOUS, DISCRETE, PLACEHOLDERS, RIGHT, SOFT, VARIANTS, sb3
from measurements.probes.planted import BUGS

HERE, CHECKOUT, SCRATCH = Path(__file__).parent, Path(__file__).parents[2], Path(sys.argv[1]).absolute()


def project(name: str) -> Path:
    folder = SCRATCH / "projects" / name.replace(" ", "_")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shutil.copy(HERE.parent / "sb3_train.py", folder)
    return folder


def probe(name: str, folder: Path, arguments: list[str], packages: list[str] | None = None) -> dict:
    """The JSON of `rlrun probe` in that folder, with its wall time."""
    stored = SCRATCH / "results" / f"{name}.json"
    if not stored.exists():
        python = python_with(SCRATCH, packages)
        variables = os.environ | {"RLRUN_PYTHON": str(python), "RLRUN_HOME": str(SCRATCH / "runs")}
        command, started = [sys.executable, "-m", "rlrun", "probe", "--json", *arguments], time.monotonic()
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        if not done.stdout:
            sys.exit(f"{name}: {done.stderr}")
        stored.parent.mkdir(exist_ok=True)
        stored.write_text(json.dumps(json.loads(done.stdout) | {"seconds": time.monotonic() - started}))
    return json.loads(stored.read_text())


def packages_of(learner: str) -> list[str] | None:
    return SB3 + SB3_NEEDS if learner.startswith("sb3") else None


def is_wanted(name: str) -> bool:
    return len(sys.argv) == 3 or any(part in name for part in sys.argv[3:])


def right() -> None:
    counts: Counter[str] = Counter()
    for name, arguments in RIGHT.items():
        if is_wanted(name):
            found = probe(name, project(name), arguments, packages_of(name))
            verdicts = Counter(it["verdict"] for it in found["probes"].values() if it["verdict"] != "skipped")
            counts += verdicts
            print(f"{name}: {dict(verdicts)} in {found['seconds']:.0f} s", flush=True)
            for which, it in found["probes"].items():
                if it["verdict"] in ("fail", "inconclusive"):
                    print(f"  {which}: {it['verdict']}. {it['reason']}", flush=True)
    print(f"Of {counts.total()} verdicts: {dict(counts)}")


def planted() -> None:
    caught = []
    for bug in [bug for bug in BUGS if is_wanted(f"{bug.probe}: {bug.name}")]:
        folder, packages = project(bug.name), packages_of(bug.learner)
        source = site_packages(SCRATCH, packages) / "stable_baselines3" if packages else CHECKOUT / "rlrun"
        package = shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__"))
        if not packages:
            shutil.copytree(CHECKOUT / "configs", folder / "configs")
        text = (package / bug.file).read_text()
        if bug.correct not in text:
            sys.exit(f"{bug.file} no longer has {bug.correct!r}.")
        (package / bug.file).write_text(text.replace(bug.correct, bug.faulty, 1))
        result = probe(bug.name, folder, ["--only", bug.probe, *(RIGHT | VARIANTS)[bug.learner]], packages)
        found = result["probes"][bug.probe]
        caught.append(found["verdict"] == "fail")
        print(f"{bug.learner}, {bug.name}: {bug.probe} {found['verdict']} in {result['seconds']:.0f} s")
        print(f"  {found['reason']}", flush=True)
    print(f"Caught {sum(caught)} of {len(caught)}.")


def exported(name: str, variable: str, ref: str, *files: str) -> Path:
    """A project of these files of a clone, unchanged."""
    folder = project(name)
    for file in files:
        text = subprocess.check_output(["git", "-C", os.environ[variable], "show", f"{ref}:{file}"])
        (folder / Path(file).name).write_bytes(text)
    return folder


def shipped() -> None:
    def show(name: str, which: str, folder: Path, arguments: list[str], packages: list[str]) -> None:
        result = probe(name, folder, ["--only", which, *arguments], packages)
        found = result["probes"][which]
        print(f"{name}: {which} {found['verdict']} in {result['seconds']:.0f} s\n  {found['reason']}", flush=True)

    for version in ("2.1.0", "2.2.1"):
        if is_wanted(name := f"Stable-Baselines3 {version}"):
            arguments = sb3(
                CONTINUOUS, "PPO", "use_sde=true", "sde_sample_freq=4", 'policy_kwargs={"squash_output":true}'
            )
            packages = [f"stable-baselines3=={version}", "gymnasium==0.29.1", *SB3_NEEDS]
            show(name, "bounds", project(name), arguments, packages)
    if is_wanted(name := "CleanRL"):
        command = ["python", "ppo.py", *PLACEHOLDERS[:4], "--total-timesteps", "{steps}"]
        folder = exported(name, "CLEANRL", "HEAD", "cleanrl/ppo.py")
        show(name, "time_limit", folder, [*DISCRETE, "--", *command], CLEANRL)
    for version, tensordict in (("0.10.1", "0.10.0"), ("0.11.0", "0.11.0")):
        if is_wanted(name := f"TorchRL {version}"):
            files = [f"sota-implementations/sac/{file}" for file in ("sac.py", "utils.py", "config.yaml")]
            folder = exported(name, "TORCHRL", f"v{version}", *files)
            command = ["python", "sac.py", "env.name={env_id}", "env.seed={seed}", "collector.total_frames={steps}"]
            command += ["collector.init_random_frames=500", "collector.frames_per_batch=100", "logger.backend="]
            command += ["network.hidden_sizes=[64,64]", "optim.batch_size=64", "optim.lr=1e-3"]
            packages = [f"torchrl=={version}", f"tensordict=={tensordict}", "gymnasium==1.1.1", "pyvers==0.1.0"]
            show(name, "entropy", folder, [*CONTINUOUS, *SOFT, "--", *command], packages)


def timed() -> None:
    """All probes of Stable-Baselines3's PPO, with both kinds of actions. Run it on a quiet machine."""
    found = probe("time", project("time"), sb3([], "PPO"), SB3 + SB3_NEEDS)
    print({name: it["verdict"] for name, it in found["probes"].items()}, f"{found['seconds']:.0f} s")


{"right": right, "planted": planted, "shipped": shipped, "time": timed}[sys.argv[2]]()
