"""`rlrun tune` with a small script in place of training, so that no process imports torch.

As a program, this is `rlrun` with that script.
"""

import dataclasses
import json
import sys
from pathlib import Path

import pytest

from rlrun.cli.app import build_app, main
from rlrun.launch import sweep
from rlrun.launch.jobs.job import training_job
from rlrun.launch.preflight import Checked
from rlrun.tuning import jobs
from rlrun.tuning.space import read_space
from rlrun.tuning.study import Trial

PROGRAM = [sys.executable, "-P", __file__]
SMALL = ["train.frames=100", "eval.every=25", "logger=none", "run_dir=out"]

# It scores `env.kwargs.x` plus its seed. The file `plan.json` says what else a trial does, such as {"0002": "crash"}.
_SCRIPT = """
import json, os, sys, time
folder, plan, given = sys.argv[1], sys.argv[2], dict(each.split("=", 1) for each in sys.argv[3:])
stage, trial, seed = folder.split("/")[-3:]
plan = json.load(open(plan)) if os.path.exists(plan) else {}
deed = plan.get(f"{trial}/{seed}") or plan.get(trial) or plan.get(stage) or ""
score = -1.0 if "bad" in deed else float(given.get("env.kwargs.x", 0)) + int(given["seed"])
again = os.path.exists(f"{folder}/starts")
print(os.getpid(), file=open(f"{folder}/starts", "a"), flush=True)
if deed == "crash":
    sys.exit("error: the pole snapped")
if deed == "killed" or (deed == "killed once" and not again):
    os.kill(os.getpid(), 9)
with open(f"{folder}/metrics.jsonl", "w") as file:
    for frames in (25, 50, 75, 100):
        print(json.dumps({"frames": frames, "eval/return": score * frames / 100}), file=file, flush=True)
        while frames == 50 and "wait" in deed and not os.path.exists(f"{folder}/../../../go"):
            os.makedirs(f"{folder}/checkpoints", exist_ok=True)
            time.sleep(0.02)
with open(f"{folder}/result.json", "w") as file:
    json.dump({"format": 1, "status": "finished", "score": score}, file)
"""


def use_script(monkeypatch, plan_file):
    def script_job(name, folder, overrides, snapshot, launcher):
        command = [sys.executable, "-IS", "-c", _SCRIPT, str(folder), str(plan_file), *overrides]
        return dataclasses.replace(training_job(name, folder, overrides, snapshot, launcher), command=command)

    def preflight(snapshot, runs):
        configs = [jobs.load_config(run, snapshot.config_dirs).to_dict() for run in runs]
        return [Checked(None, config, "case", None, device="cpu") for config in configs]

    monkeypatch.setattr(sweep, "training_job", script_job)
    monkeypatch.setattr(jobs, "preflight", preflight)


def plan(folder, deeds):
    (folder / "plan.json").write_text(json.dumps(deeds))


def tune(*arguments):
    """In this process. Errors are raised."""
    words = ["tune", *map(str, arguments)]
    build_app(words)(args=words, standalone_mode=False)


def space_of(*arguments):
    return read_space(arguments, lambda group: ["ppo", "sac", "dqn"])


def ended(number, values, point=None, state="finished", steps=(25, 50, 75, 100), budget=100):
    """A trial with these mean evaluations."""
    curve = list(zip(steps, values, strict=False))
    scores = [values[-1]] if state == "finished" else []
    return Trial(number=number, point=point or {}, state=state, budget=budget, curve=curve, scores=scores)


if __name__ == "__main__":
    use_script(pytest.MonkeyPatch(), Path("plan.json").absolute())
    main()
