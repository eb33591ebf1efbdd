"""A seed ends the same alone, and in any company."""

import random
import signal
from pathlib import Path

import pytest
import torch

from rlrun.algorithms.ppo import PPO
from rlrun.config.compose import load_config
from rlrun.errors import NoAnswerError, RlrunError
from rlrun.runs.folder import RunFolder
from rlrun.training.resume.signals import StopRequest
from rlrun.training.run import TrainingRun
from rlrun.training.together import Member, train_together
from tests.support.training import interrupt, outcome, small, toy, train

pytestmark = pytest.mark.usefixtures("compiler")

# As in test_compiled.py, so that the two share compiled code.
COMPILED = ("env.normalize_observations=true", "env.normalize_rewards=true", "compile=true")


def folder(seed, name="together"):
    return RunFolder(Path(name, str(seed)))


def together(overrides, seeds, on_row=lambda run, row: None):
    """Each seed's result or error."""
    stop, ends, members = StopRequest(), {}, []
    for seed in seeds:
        run = TrainingRun(load_config([*overrides, f"seed={seed}", f"run_dir={folder(seed).path}"]), stop=stop)
        run.on_row = lambda row, run=run: on_row(run, row)
        members.append(Member(run, lambda end, seed=seed: ends.update({seed: end})))
    train_together(members)
    return ends


def assert_as_alone(overrides, *seeds):
    for seed in seeds:
        assert outcome(folder(seed)) == outcome(train([*overrides, f"seed={seed}"], folder(seed, "alone").path))


@pytest.mark.parametrize("algo", ["ppo", "dqn", "td3"])
def test_a_seed_gets_the_same_bits_as_alone(algo, caplog):
    caplog.set_level("INFO", "rlrun")
    overrides = small(algo, *COMPILED)
    ends = together(overrides, [4, 5, 6])
    assert [end.batched for end in ends.values()] == [3, 3, 3]
    assert len({end.fingerprint for end in ends.values()}) == 3
    assert_as_alone(overrides, 4, 6)
    assert folder(5).log_file.read_text().count("Training ") == 1


def test_seeds_with_changed_observations_train_together():
    overrides = small("dqn", "compile=true", "env.transforms=[{frame_stack:2}]")
    assert together(overrides, [0, 1])[1].batched == 2
    assert_as_alone(overrides, 1)


def test_seeds_resume_exactly_alone_or_with_others_at_any_step():
    def stop_at_200(run, row):
        if row["frames"] >= 200:
            run.stop.signal = signal.SIGTERM

    overrides = small("dqn", *COMPILED)
    assert all(isinstance(end, NoAnswerError) for end in together(overrides, [0, 1], stop_at_200).values())
    interrupt([*overrides, "seed=2"], 400, folder(2).path)
    train([*overrides, "seed=1"], folder(1).path)
    together(overrides, [0, 2, 3])
    assert all(folder(seed).manifest().exact for seed in range(4))
    assert_as_alone(overrides, 0, 1, 2, 3)


def test_one_seeds_nan_costs_the_others_nothing(monkeypatch):
    agents, begin = {}, TrainingRun._open_loop

    def noting_agent(run, trainer, *arguments):
        agents[run.config.seed] = trainer.agent
        return begin(run, trainer, *arguments)

    def poison(run, row):
        if run.config.seed == 1 and row["frames"] >= 100:
            next(agents[1].parameters()).detach().fill_(torch.nan)

    monkeypatch.setattr(TrainingRun, "_open_loop", noting_agent)
    overrides = small("td3", *COMPILED)
    ends = together(overrides, [0, 1, 2], poison)
    assert isinstance(ends[1], RlrunError) and folder(1).result().status == "failed"
    assert_as_alone(overrides, 0, 2)


def test_one_seeds_illegal_action_costs_the_others_nothing(monkeypatch):
    act, build = PPO.act, PPO.__init__

    def with_offset(algorithm, *arguments):
        build(algorithm, *arguments)
        algorithm.offset = torch.nn.Buffer(torch.zeros((), dtype=torch.int64))
        algorithms.append(algorithm)

    def shifted(algorithm, *arguments):
        outputs = act(algorithm, *arguments)
        return outputs | {"action": outputs["action"] + algorithm.offset}

    def spoil(run, row):
        if run.config.seed == 1:
            algorithms[1].offset.fill_(2)

    algorithms = []
    monkeypatch.setattr(PPO, "__init__", with_offset)
    monkeypatch.setattr(PPO, "act", shifted)
    overrides = small("ppo", *COMPILED, "eval.every=0")
    ends = together(overrides, [0, 1, 2], spoil)
    assert "is not one of the 2 that there are" in str(ends[1])
    assert_as_alone(overrides, 0, 2)


def test_python_in_a_users_prepare_sees_its_own_seeds_generators(monkeypatch):
    prepare = PPO.prepare

    def noisy(algorithm, rollout):
        return {name: value + random.random() + torch.rand(()) for name, value in prepare(algorithm, rollout).items()}

    monkeypatch.setattr(PPO, "prepare", noisy)
    overrides = small("ppo", *COMPILED)
    assert together(overrides, [0, 1])[1].batched == 2
    assert_as_alone(overrides, 1)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (small("ppo"), "it is not compiled"),
        (small("ppo", *toy("GlobalNoise", length=5), "compile=true"), "cannot be stepped as arrays"),
        (small("td3", *COMPILED, "env.kwargs.g=${seed}"), "differs from the other seeds (env.kwargs.g: 8 -> 9)"),
    ],
)
def test_what_cannot_be_batched_runs_singly_and_says_why(overrides, reason, caplog):
    caplog.set_level("INFO", "rlrun")
    assert together(overrides, [8, 9])[9].batched == 1
    assert reason in folder(9).log_file.read_text()
    assert_as_alone(overrides, 9)
