"""Jobs that share a process, as `launcher.batch_seeds` has them."""

import dataclasses
import os
import subprocess
from pathlib import Path

import pytest

from rlrun.config.compose import load_config
from rlrun.errors import UsageError
from rlrun.launch import sweep
from rlrun.launch.jobs.group import processes
from rlrun.launch.jobs.state import read_state
from rlrun.launch.preflight import Checked
from rlrun.launch.slurm.plan import plan
from rlrun.runs.folder import RunFolder
from tests.support.cluster import wait_until
from tests.support.jobs import write_files
from tests.support.program import RLRUN, TINY_RUN, rlrun

# CartPole, which meets the fate that is listed for the run's seed.
ENVIRONMENT = """
import os, time
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Fated(CartPoleEnv):
    def __init__(self, run, **options):
        super().__init__(**options)
        self.fate = os.environ.get(f"FATE_{run}")
        print(f"a copy for seed {run}, in process {os.getpid()}")

    def step(self, action):
        if self.fate == "raises":
            raise RuntimeError("the pole snapped")
        if self.fate == "dies":
            os.abort()
        if self.fate == "dawdles":
            time.sleep(0.01)
        return super().step(action)

gymnasium.register("Fated-v0", Fated, max_episode_steps=20)
"""
FATED = ["train", "-m", *TINY_RUN, "env.id=fated:Fated-v0", "env.kwargs.run=${seed}", "run_dir=out", "compile=false"]


def job_log(seed):
    return Path(f"out/seed={seed}/job.log").read_text()


def states(count):
    return [read_state(Path(f"out/seed={seed}").absolute()) for seed in range(count)]


@pytest.fixture
def jobs_of(monkeypatch):
    monkeypatch.setattr(sweep, "preflight", lambda _, runs: [Checked(None, {}, "case", None) for _ in runs])
    return lambda *overrides: sweep.sweep_jobs(overrides, [], True)[1]


def test_only_the_seeds_of_one_setting_share_a_process(jobs_of):
    jobs = jobs_of("seed=0,1,2", "algo.lr=0.1,0.2", "launcher.batch_seeds=2")
    assert [[job.name for job in process] for process in processes(jobs)] == [
        ["seed=0 algo.lr=0.1", "seed=1 algo.lr=0.1"],
        ["seed=0 algo.lr=0.2", "seed=1 algo.lr=0.2"],
        ["seed=2 algo.lr=0.1"],
        ["seed=2 algo.lr=0.2"],
    ]
    assert len(processes(jobs_of("seed=0,1,2"))) == 3
    resumed = [dataclasses.replace(job, command=[*job.command[:3], "resume"]) for job in jobs]
    assert len(processes(resumed)) == 6


def test_on_slurm_they_share_an_element_and_its_gpu(jobs_of):
    (array,) = plan(jobs_of("seed=range(5)", "launcher=slurm", "launcher.batch_seeds=4"), 1000)
    assert ([len(element) for element in array.elements], array.width, array.gpu_hours) == ([4, 1], 1, 2)


@pytest.mark.parametrize(("override", "reason"), [("compile=false", "it is not compiled"), ("compile=auto", "")])
def test_the_launch_says_once_why_seeds_will_take_turns(override, reason, caplog):
    sweep.sweep_jobs([override, "seed=0,1,2", "launcher.batch_seeds=3", "device=cpu"], [], True)
    assert caplog.text.count("one after another") == bool(reason) and reason in caplog.text


@pytest.mark.parametrize("value", ["0", "129", "many"])
def test_a_batch_that_cannot_be_is_refused(value):
    with pytest.raises(UsageError, match=r"launcher\.batch_seeds"):
        load_config([f"launcher.batch_seeds={value}"])


def test_each_seed_has_its_own_log_and_end_whatever_befalls_the_others():
    write_files(Path(), {"fated.py": ENVIRONMENT})
    fates = {"FATE_1": "raises", "FATE_3": "dies"}
    rlrun(*FATED, "seed=range(5)", "launcher.batch_seeds=5", "logger=wandb", env=fates, expect=1)
    ended = states(5)
    assert [it.state for it in ended] == ["finished", "failed", "finished", "failed", "finished"]
    assert [it.attempt for it in ended] == [1, 1, 1, 2, 2]
    assert "the pole snapped" in ended[1].cause and "Aborted" in ended[3].cause
    assert not any(it.crashes for it in ended) and "so it runs singly" in job_log(4)
    assert "seed 2," in job_log(2) and "seed 2," not in job_log(0) and "snapped" not in job_log(0) + job_log(2)
    assert len({job_log(seed).split("in process ")[1].split()[0] for seed in range(3)}) == 1
    for seed in (0, 2):
        run = RunFolder(Path(f"out/seed={seed}"))
        assert len(list(run.path.glob(f"wandb/offline-run-*-{run.manifest().id}/*.wandb"))) == 1


def test_cancelling_one_seed_lets_the_others_go_on():
    write_files(Path(), {"fated.py": ENVIRONMENT})
    command = [*RLRUN, *FATED, "seed=0,1", "launcher.batch_seeds=2", "algo.rollout_steps=64"]
    with subprocess.Popen(command, env=os.environ | {"FATE_0": "dawdles"}, stdout=subprocess.DEVNULL) as launcher:
        wait_until(Path("out/seed=0/run.json").exists)
        rlrun("cancel", "out/seed=1")
    assert launcher.returncode == 3
    assert [it.state for it in states(2)] == ["finished", "cancelled"]
    assert "Resuming" in job_log(0)
