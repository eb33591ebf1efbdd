"""`rlrun probe`, run as a user would."""

import json
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from rlrun.errors import UsageError
from rlrun.probes.options import NAMES, ProbeOptions
from rlrun.probes.training import claimed_options, train_overrides
from tests.support import toy_learner
from tests.support.program import rlrun

PLACEHOLDERS = ["--env-id", "{env_id}", "--seed", "{seed}", "--steps", "{steps}"]
TOY = ["--", sys.executable, "train.py", *PLACEHOLDERS]
OPEN = "import gymnasium, sys, time\nenv = gymnasium.make(sys.argv[1]); env.reset()\n"


@pytest.fixture(autouse=True)
def _script():
    shutil.copy(toy_learner.__file__, "train.py")


def probes(*arguments, expect, **settings):
    return json.loads(rlrun("probe", "--json", *arguments, expect=expect, **settings).stdout)["probes"]


def test_a_script_with_one_bug_fails_one_probe_and_a_second_look_runs_nothing():
    arguments = ["--gamma", "0.99", "run_dir=it's here", *TOY, "--bug", "truncation_ends"]
    found = probes(*arguments, expect=1)
    expected = dict.fromkeys(NAMES, "pass") | {"time_limit": "fail", "entropy": "skipped", "memory": "skipped"}
    assert {name: it["verdict"] for name, it in found.items()} == expected
    assert found["time_limit"]["runs"] == 3

    logs = {log: log.read_text() for log in Path("it's here").rglob("job.log")}
    assert all("the probe has its answer" in text for text in logs.values())
    shown = rlrun("probe", "--only", "Time-Limit", *arguments, expect=1)
    assert shown.stdout.split() == ["time_limit:", "fail", *found["time_limit"]["reason"].split()]
    assert {log: log.read_text() for log in Path("it's here").rglob("job.log")} == logs


def test_workers_that_start_afresh_find_the_environment_and_are_ended():
    Path("sitecustomize.py").write_text("import os; os.environ['OWN'] = 'ran'")
    Path("vector.py").write_text("""
import functools, os, sys
import gymnasium as gym, numpy as np
if __name__ == "__main__":
    assert os.environ["OWN"] == "ran" and sys.argv[3] == "--debug" and gym.spec(sys.argv[1]).max_episode_steps
    envs = gym.vector.AsyncVectorEnv([functools.partial(gym.make, sys.argv[1])] * 2, context="spawn")
    print(*(worker.pid for worker in envs.processes), file=open(sys.argv[2], "w"), flush=True)
    q, rng, seen = np.zeros((7, 8)), np.random.default_rng(0), envs.reset(seed=0)[0].argmax(1)
    while True:
        actions = np.where(rng.random(2) < 0.2, rng.integers(8, size=2), q[seen].argmax(1))
        observations, q[seen, actions], *_ = envs.step(actions)
        seen = observations.argmax(1)
""")
    command = [sys.executable, "vector.py", "{env_id}", Path("workers").absolute(), "--debug"]
    found = probes("--actions", "discrete", "--only", "learns,seeding", "--", *command, expect=0)
    assert (found["learns"]["verdict"], found["seeding"]["reason"]) == ("pass", "The command has no {seed}.")
    assert [psutil.pid_exists(int(pid)) for pid in Path("workers").read_text().split()] == [False, False]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("import absent", "crashed before its first step: exit code 1: ModuleNotFoundError"),
        (OPEN + "env.step(float('nan'))", "does not belong to Discrete(8)"),
        (OPEN + "env.step(0); import os; os.abort()", "crashed after step 1: crashed (Aborted)"),
        (OPEN + "env.step(0); import traceback\ntry: 1/0\nexcept: traceback.print_exc()", "although it exited with 0"),
        ("print('usage: train')", "without opening the probe environment"),
        (OPEN, "ended without a step"),
        (OPEN + "env.step(0)", "ended after 1 of 150,000 steps"),
    ],
)
def test_a_script_that_goes_wrong_gets_its_cause_and_no_pass(script, words):
    found = probes("--actions", "discrete", "--", sys.executable, "-c", script, "{env_id}", expect=3)
    assert words in found["learns"]["reason"]
    assert {it["verdict"] for it in found.values()} == {"inconclusive", "skipped"}


def test_a_crash_behind_a_wrapper_is_no_pass_although_the_steps_before_it_were_right():
    wrapper = ["bash", "-c", '"$0" "$@" --steps 540; "$0" -c 1/0; true', *TOY[1:-2]]
    found = probes("--actions", "discrete", "--only", "learns", "--", *wrapper, expect=3)
    assert "although it exited with 0" in found["learns"]["reason"]


def test_a_script_that_hangs_is_ended():
    command = [sys.executable, "-c", "import time; time.sleep(500)", "{env_id}"]
    found = probes("--hang-seconds", "1", "--", *command, expect=3, timeout=400)
    assert found["learns"]["reason"].startswith("The script hung before its first step")


def test_an_algorithm_of_rlrun_is_held_to_the_discount_in_its_config():
    small = ["algo.hidden=[32]", "algo.lr=3e-3", "algo.warmup_frames=200", "algo.target_every=20"]
    found = probes("algo=dqn", "algo.gamma=0.5", *small, "--only", "discount,bounds", "--steps", "20000", expect=0)
    assert found["discount"]["reason"].endswith("which fits 0.5.")
    assert found["bounds"]["verdict"] == "skipped"


@pytest.mark.parametrize(
    ("algo", "entropy"),
    [({}, None), ({"target_entropy": None}, -1), ({"target_entropy": -2}, -0.5), ({"fixed_alpha": 0.2}, None)],
)
def test_the_entropy_target_comes_from_the_config(algo, entropy):
    algo = {"name": "sac", "gamma": 0.9} | ({"target_entropy": None} if algo else {}) | algo
    options = claimed_options(ProbeOptions(), {"algo": algo}, "bounded continuous", plans=False)
    assert (options.gamma, options.target_entropy, options.actions) == (0.9, entropy, "continuous")


def test_what_a_probe_cannot_judge_is_refused():
    with pytest.raises(UsageError, match="learns from a dataset"):
        claimed_options(ProbeOptions(), {"algo": {"name": "bc"}, "dataset": {"id": "x"}}, None, plans=False)
    assert "mappo trains a team" in rlrun("probe", "algo=mappo", expect=2).stderr
    with pytest.raises(UsageError, match="plans in a copy"):
        claimed_options(ProbeOptions(), {"algo": {"name": "mcts"}}, None, plans=True)
    with pytest.raises(UsageError, match="brings its own environment"):
        train_overrides(["algo=ppo", "env=cartpole"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name an algorithm"),
        (["python", "train.py"], "goes after two dashes"),
        (["--", sys.executable, "train.py"], "has no {env_id}"),
        (["--", "no-such-program", "{env_id}"], "no such program"),
        (["algo.lr=1", *TOY], "overrides do not reach a script"),
    ],
)
def test_bad_usage_starts_no_job(arguments, words):
    assert words in rlrun("probe", *arguments, expect=2).stderr
    assert not list(Path().rglob("job.json"))
