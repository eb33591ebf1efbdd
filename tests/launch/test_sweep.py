import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from rlrun.config.compose import load_config
from rlrun.errors import UsageError
from rlrun.launch import sweep
from rlrun.launch.jobs.resources import own_resources
from rlrun.launch.launcher import run_jobs
from rlrun.launch.preflight import Checked
from rlrun.launch.sweep import folder_name, sweep_jobs
from tests.support.cluster import wait_until
from tests.support.jobs import commit_files, is_alive, write_files
from tests.support.program import RLRUN, TINY_RUN, rlrun

# CartPole, which fails when told to, and which holds still at its 200th step until the test opens the gate.
ENVIRONMENT = """
import os, time
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Gated(CartPoleEnv):
    steps = 0

    def __init__(self, mode="", **options):
        super().__init__(**options)
        self.mode = mode

    def step(self, action):
        Gated.steps += 1
        if Gated.steps == 200 and self.mode == "breaks":
            raise RuntimeError("the pole snapped")
        if Gated.steps == 200 and self.mode == "waits":
            open(os.environ["GATE"] + ".reached", "w").close()
            while not os.path.exists(os.environ["GATE"]):
                time.sleep(0.02)
        return super().step(action)

gymnasium.register("Gated-v0", Gated, max_episode_steps=100)
"""


@pytest.fixture
def no_preflight(monkeypatch):
    """The real one imports torch, and has its own tests below."""
    monkeypatch.setattr(sweep, "preflight", lambda _, runs: [Checked(None, {}, "case", None) for _ in runs])


def test_each_run_is_named_by_what_sets_it_apart(no_preflight):
    root, jobs = sweep_jobs(["algo=glob(p*)", "seed=range(2)", "algo.hidden=[64,64],[8]", "run_dir=out"], [], True)
    assert root == Path("out").absolute()
    assert [job.name for job in jobs] == [
        f"seed={seed} algo.hidden={size}" for seed in "01" for size in ("[64,64]", "[8]")
    ]
    assert len({job.folder for job in jobs}) == 4 and {job.folder.parent for job in jobs} == {root}


def test_folder_names_are_safe_and_distinct():
    names = ["seed=1", "a=x/y", "a=x_y", "a=x?y", "a=../..", "long=" + "x" * 99 + "1", "long=" + "x" * 99 + "2", ""]
    folders = [folder_name(name) for name in names]
    assert folders[0] == "seed=1" and len(set(folders)) == len(names)
    assert not any("/" in folder or folder.startswith(".") for folder in folders)


def test_resources_can_be_swept_and_make_room_for_threads(no_preflight):
    _, jobs = sweep_jobs(["launcher=slurm", "launcher.mem_gb=2,8", "threads=64"], [], True)
    assert [(job.launcher.mem_gb, job.launcher.cpus) for job in jobs] == [(2, 64), (8, 64)]
    assert not any("slurm" in part for job in jobs for part in job.command[1:] if part.startswith("launcher"))
    with pytest.raises(UsageError, match="threads=3"):
        own_resources(load_config(["threads=3"]), cores=2)


def test_a_folder_is_reused_only_by_the_same_code_and_settings(no_preflight, tmp_path):
    commit_files(tmp_path, {"rlrun/__init__.py": "", "rlrun/__main__.py": ""})  # its `train` does nothing
    arguments = ["seed=0,1", "run_dir=runs/sweep"]
    run_jobs(sweep_jobs(arguments, [], True)[1])
    wider = sweep_jobs(["seed=0,1,2", "run_dir=runs/sweep"], [], True)[1]
    assert [status.attempt for status in run_jobs(wider)] == [1, 1, 1]
    with pytest.raises(UsageError, match="other code or settings"):
        sweep_jobs([*arguments, "algo.lr=0.1"], [], True)
    write_files(tmp_path, {"new.py": ""})
    with pytest.raises(UsageError, match="other code or settings"):
        sweep_jobs(arguments, [], True)


@pytest.mark.parametrize(
    ("override", "named"), [("seed=0,-1,2", "1 of 3 runs.*\n  seed=-1"), ("algo=ppo,sac", "1 of 2 runs.*\n  algo=sac")]
)
def test_one_bad_config_stops_the_sweep_before_any_job(override, named):
    with pytest.raises(UsageError, match=named):
        sweep_jobs([override, "env=cartpole", "logger=none"], [], True)
    assert not list(Path().rglob("job.json"))


def test_an_interrupted_sweep_is_resumed_in_its_snapshot_and_reports_each_failure(tmp_path):
    commit = commit_files(tmp_path / "repo", {"poles.py": ENVIRONMENT})
    gate, runs = tmp_path / "gate", tmp_path / "repo/runs/sweep"
    arguments = ["env.id=poles:Gated-v0", "env.kwargs.mode=waits,breaks", "launcher.max_parallel=1", f"run_dir={runs}"]
    variables = {"GATE": str(gate)}
    command = [*RLRUN, "train", "-m", *TINY_RUN, *arguments]
    pool = subprocess.Popen(command, cwd=tmp_path / "repo", env=os.environ | variables, start_new_session=True)
    wait_until(lambda: gate.with_suffix(".reached").exists() or pool.poll() is not None, timeout=300)
    children = psutil.Process(pool.pid).children(recursive=True)
    assert [run["state"] for run in json.loads(rlrun("status", "--json", runs).stdout)["runs"]] == [
        "pending",
        "running",
    ]
    os.killpg(pool.pid, signal.SIGINT)
    wait_until(lambda: "--- stopping" in (runs / "env.kwargs.mode=waits/job.log").read_text())
    gate.touch()
    assert pool.wait(120) == 3
    assert not any(is_alive(child.pid) for child in children)

    write_files(tmp_path / "repo", {"poles.py": "raise SystemExit('edited')"})
    table = rlrun("resume", runs, env=variables, expect=1).stdout.splitlines()
    assert "failed" in table[1] and "the pole snapped" in table[1]
    assert "finished" in table[2] and table[3].startswith("1 finished, 1 failed")
    assert "Resuming" in rlrun("logs", runs / "env.kwargs.mode=waits").stdout
    manifest = json.loads((runs / "env.kwargs.mode=waits/run.json").read_text())
    assert (manifest["commit"], manifest["dirty"]) == (commit, False)
