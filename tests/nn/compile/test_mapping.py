"""The batched model that a GPU runs, tried on the CPU."""

import pytest
import torch
from torch.testing import assert_close

from rlrun.nn.compile import programs
from rlrun.nn.compile.tracing import NotCompilableError
from rlrun.training.core.actor import Actor
from rlrun.training.seeds.joint_learner import JointLearner
from tests.support.training import LEARNERS, batched, small, trainer

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(programs, "maps_seeds", lambda device: True)


def step_together(joint, trainers):
    joint.learn([each.experience(each.begin_step()) for each in trainers])
    for each in trainers:
        each.end_step()


@pytest.mark.parametrize("case", [*LEARNERS, "dqn algo.n_step=3 algo.sampler=prioritized algo.double=true"])
def test_seeds_that_are_mapped_learn_as_they_do_alone(case):
    overrides = small(*case.split(), "env.normalize_observations=true")
    mapped, alone = ([trainer([*overrides, f"seed={seed}"]) for seed in (1, 2)] for _ in range(2))
    joint = JointLearner([each.learner for each in mapped])
    while alone[0].learner.updates < 4:
        step_together(joint, mapped)
        for each in alone:
            each.step()
    for own, expected in zip(mapped, alone, strict=True):
        assert_close(own.tensors(), expected.tensors(), atol=1e-4, rtol=1e-4)


def test_seeds_that_are_out_of_turn_take_their_own_updates():
    mapped, alone = (
        [trainer(small("td3", "algo.gradient_steps=1", f"seed={seed}")) for seed in (1, 2)] for _ in range(2)
    )
    for ahead in (mapped[0], alone[0]):
        while not ahead.learner.updates:
            ahead.step()
    joint = JointLearner([each.learner for each in mapped])
    for _ in range(6):
        step_together(joint, mapped)
        for each in alone:
            each.step()
    assert [each.learner.updates for each in mapped] == [7, 4]
    assert_close([each.tensors() for each in mapped], [each.tensors() for each in alone], atol=1e-4, rtol=1e-4)


def test_each_seed_acts_in_its_own_environments():
    agents = [trainer(small("sac", f"seed={seed}")).agent for seed in (1, 2)]
    env = batched(["env=pendulum"], 6)
    actor = Actor(agents, env, explore=False)
    actor.accelerate()
    actor.act()
    for agent, rows in zip(agents, env.transition.chunk(2), strict=True):
        assert_close(rows["action"], agent.act(rows, explore=False)["action"])


def test_a_nan_stays_in_its_seed():
    tensors = [torch.tensor([1.0, 2.0]), torch.tensor([torch.nan, 2.0])]
    programs.accelerate_together("it", [lambda x=x: x.div_(x.norm()) for x in tensors], tensors, CPU)()
    assert_close(tensors[0], torch.tensor([1.0, 2.0]) / 5**0.5)
    assert tensors[1].isnan().all()


def test_functions_that_differ_are_not_mapped():
    x, y = torch.ones(2), torch.ones(2)
    with pytest.raises(NotCompilableError, match="differ from seed to seed"):
        programs.accelerate_together("it", [lambda: x.mul_(2), lambda: y.mul_(3)], [x, y], CPU)
