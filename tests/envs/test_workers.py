import os
import signal
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

from rlrun.errors import RlrunError
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import last_row
from tests.support.envs import Counter
from tests.support.program import CHECKOUT, RLRUN
from tests.support.scripted_run import wait_for
from tests.support.training import batched, interrupt, outcome, small, toy, train, trainer


def workers_of(pid):
    return [child for child in psutil.Process(pid).children() if "rlrun.envs.worker" in " ".join(child.cmdline())]


def test_workers_give_the_results_of_none_and_a_run_may_change_their_number():
    overrides = small("ppo", "env.num_envs=3", "env.transforms=[{frame_stack:2}]", "eval.every=0")
    interrupt([*overrides, "env.workers=3"], 200)
    assert outcome(train([*overrides, "env.workers=2"])) == outcome(train(overrides, "none"))
    assert not workers_of(os.getpid())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise_at", "raised RuntimeError: the simulator broke"),
        ("die_at", "was killed by SIGKILL"),
        ("hang_at", "hangs: no answer in 2 s"),
    ],
)
def test_a_faulty_worker_fails_the_run_with_its_cause_and_leaves_no_process(fault, cause):
    with pytest.raises(RlrunError, match=f"The worker of environment 0 {cause}"):
        train(small("ppo", *toy("Counter", **{fault: 20}), "env.workers=2", "env.worker_timeout_seconds=2"))
    assert cause in RunFolder(Path("run")).result().error
    assert not workers_of(os.getpid())


def test_an_environment_that_draws_from_a_global_generator_repeats_in_a_worker_and_its_resume_is_marked():
    class Drawing(Counter):
        def __init__(self):
            super().__init__(length=8)
            self.goal = np.random.rand(1)

        def step(self, action):
            return self.goal, np.random.rand(), *super().step(action)[2:]

    gym.register("Drawing-v0", Drawing)
    overrides = small("ppo", "env.id=Drawing-v0", "env.workers=1", "eval.every=0", "train.frames=96")
    assert outcome(train(overrides, "a")) == outcome(train(overrides, "b"))
    interrupt(overrides, 48)
    assert "global generator" in train(overrides).manifest().inexact_reasons[0]


def test_an_environment_that_no_module_defines_runs_in_a_worker():
    class Local(Counter):
        pass

    gym.register("Local-v0", Local, max_episode_steps=3)
    with batched(["env.id=Local-v0", "env.workers=1"]) as env:
        assert env.rollout(3, lambda _: 0)["next", "truncated"].flatten().tolist() == [False, False, True]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_whole_job_saves_it_and_a_killed_run_takes_even_hung_workers_along(number):
    environment = toy("Counter", hang_at=100) if number == signal.SIGKILL else toy("Counter", length=9)
    command = [*RLRUN, "train", *small("ppo", *environment, "env.workers=2", "train.frames=1e9", "eval.every=0")]
    variables = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    with subprocess.Popen([*command, "run_dir=run"], env=variables, start_new_session=True) as process:
        wait_for(lambda: (last_row(Path("run/metrics.jsonl")) or {}).get("frames", 0) >= 192)
        time.sleep(0.3)
        workers = workers_of(process.pid)
        process.kill() if number == signal.SIGKILL else os.killpg(process.pid, number)
    assert len(workers) == 2
    wait_for(lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in workers), 20)
    assert process.returncode == (3 if number == signal.SIGTERM else -number)
    assert number == signal.SIGKILL or list(Path("run/checkpoints").glob("state-*"))


def test_the_asynchronous_collector_learns_while_workers_step(monkeypatch):
    run = trainer(small("ppo", "train.asynchronous=true", "env.workers=1", "algo.epochs=4"))
    events = []
    for owner, name in ((run.env.simulator, "send"), (run.learner.parts[0], "run"), (run.env.simulator, "step")):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda name=name, original=original: events.append(name) or original())
    with run.env:
        run.step()
        assert "run" not in events  # there is nothing to learn from yet
        events.clear()
        run.step()
    assert events == ["send", "step", "send", "run", "step"] * 4


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_an_asynchronous_run_resumes_exactly(algo):
    overrides = small(algo, "train.asynchronous=true", "env.normalize_rewards=true")
    interrupt(overrides, 200)
    assert outcome(train(overrides)) == outcome(train(overrides, "whole")) != outcome(train(small(algo), "in turn"))
