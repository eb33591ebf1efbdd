import re

import pytest

from rlrun.config.compose import load_config
from rlrun.errors import UsageError
from rlrun.training.inference.evaluation import evaluate
from tests.support.training import batched, interrupt, outcome, small, toy, train, trainer


def steps(count, *overrides):
    with batched(list(overrides)) as env:
        return env.rollout(count, lambda _: 0)[:, 0], env.finished


def test_a_stack_starts_afresh_in_each_episode_and_keeps_the_true_last_frame():
    rollout, _ = steps(4, *toy("Counter", length=3), "env.transforms=[{frame_stack:3},{clip_observations:2.5}]")
    assert rollout["observation"].tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [0, 0, 0]]
    assert rollout["next", "observation"][2].tolist() == [1, 2, 2.5]


def test_the_step_limit_truncates_and_clipping_leaves_returns_raw():
    rollout, finished = steps(5, *toy("Counter"), "env.transforms=[{step_limit:2},{clip_rewards:0.25}]")
    assert rollout["next", "truncated"].tolist() == [False, True, False, True, False]
    assert rollout["next", "reward"].unique().tolist() == [0.25]
    assert [episode[1:] for episode in finished] == [(2.0, 2)] * 2


@pytest.mark.parametrize(
    ("listed", "shape"), [("[]", (3, 84, 84)), ("[{frame_stack:2},grayscale,{resize:[40,36]}]", (2, 40, 36))]
)
def test_from_pixels_observes_rendered_frames(listed, shape):
    rollout, _ = steps(3, *toy("Painted", length=2), "env.from_pixels=true", f"env.transforms={listed}")
    assert rollout["observation"].shape[1:] == shape
    assert rollout["observation"][:, -1].flatten(1).unique(dim=1).flatten().tolist() == [0, 40, 0]
    assert rollout["next", "observation"][1, -1].unique().tolist() == [80]


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_an_algorithm_trains_its_convolutions_on_rendered_frames(algo):
    pixels = ("env=pendulum", "env.from_pixels=true", "env.transforms=[{resize:[36,36]}]", "algo.rollout_steps=12")
    run = trainer(small(algo, *pixels))
    weights = [weight for weight in run.agent.parameters() if weight.ndim == 4 and weight.requires_grad]
    before = [weight.clone() for weight in weights]
    run.step(), run.step()
    assert len(weights) >= 3 and all((old != new).any() for old, new in zip(before, weights, strict=True))


def test_a_users_wrapper_gets_its_arguments():
    listed = "[{wrapper:gymnasium.wrappers.DelayObservation,delay:2}]"
    assert steps(4, *toy("Counter"), f"env.transforms={listed}")[0]["observation"].flatten().tolist() == [0, 0, 0, 1]


def test_transforms_resume_exactly_and_evaluation_leaves_them_as_they_are():
    listed = (
        "[{wrapper:gymnasium.wrappers.TimeAwareObservation},{frame_stack:3},normalize_observations,normalize_rewards]"
    )
    overrides = small("dqn", "~tuned", f"env.transforms={listed}")
    interrupt(overrides, 200)
    assert outcome(folder := train(overrides)) == outcome(train(overrides, "whole"))
    assert folder.manifest().exact

    run = trainer(overrides)
    run.step()
    before = {name: tensor.clone() for name, tensor in run.tensors().items()}
    evaluate(run.agent, load_config(overrides), 2)
    assert before["agent.observations.count"] > 1 and before["agent.rewards.moments.count"] > 1
    assert all(tensor.equal(before[name]) for name, tensor in run.tensors().items())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env.transforms=[framestack]", "Did you mean 'frame_stack'"),
        ("env.transforms=[frame_stack]", "write frame_stack as {frame_stack: 4}"),
        ("env.transforms=[{resize:[8,8]}]", "each at least 36"),
        ("env.transforms=[3]", "should be a name"),
        ("env.transforms=[normalize_rewards,{clip_rewards:1}]", "clip_rewards should come before normalize_rewards"),
        ("env.transforms=[grayscale]", "needs RGB images"),
        ("env.transforms=[{wrapper:gymnasium.Nothing}]", "there is no wrapper 'gymnasium.Nothing'"),
        ("env.transforms=[{wrapper:gymnasium.wrappers.TimeLimit}] env.workers=1", "max_episode_steps"),
        ("env.id=tests.support.envs:Counter-v0 env.from_pixels=true", "rgb_array"),
        ("env.workers=99", "needs env.num_envs to be as large"),
        ("env=pong env.kwargs.frameskp=2", "Did you mean 'env.kwargs.frameskip'"),
        ("env=pong env.num_envs=2 env.normalize_observations=true", "Images are scaled"),
        ("env=pong env.transforms=[{wrapper:gymnasium.Wrapper}]", "takes no Gymnasium wrapper"),
        ("env=brax_ant env.workers=1", "Use env.workers=0"),
        ("env.id=brax/antt", "Did you mean 'ant'"),
    ],
)
def test_what_cannot_be_done_is_refused(overrides, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        train(overrides.split())
