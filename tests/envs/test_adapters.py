"""What every adapter must do: exact episode boundaries, seeding, and restoring."""

import json

import numpy as np
import pytest
import torch

from rlrun.config.compose import load_config
from rlrun.envs.batched import BatchedEnv, EnvState, training_seeds
from rlrun.training.core.collector import uniform_actions
from tests.support.training import batched, interrupt, outcome, small, toy, train

ADAPTERS = {
    "classic": ["env=cartpole"],
    "mujoco": ["env=hopper"],
    "box2d": ["env=lunarlander"],
    "atari": ["env=breakout"],
    "brax": ["env=brax_inverted_pendulum"],
    "minigrid": ["env=minigrid_doorkey"],
    "dm_control": ["env=dmc_cartpole_swingup"],
    "workers": ["env=hopper", "env.workers=2"],
    "pixels": [*toy("Speckled"), "env.from_pixels=true", "env.transforms=[{frame_stack:2}]"],
}
LIMIT = 30


def walk(env, steps, seed=0):
    source = np.random.default_rng(seed)
    return env.rollout(steps, lambda _: uniform_actions(source, env.actions, env.num_envs))


def opened(adapter, seeds):
    config = load_config([*ADAPTERS[adapter], "env.num_envs=2", f"env.max_episode_steps={LIMIT}"])
    return BatchedEnv(config.env, 2, seeds)


@pytest.fixture(params=ADAPTERS, scope="module")
def walked(request):
    """An adapter's first 45 steps, its state after them, and its next 20."""
    with opened(request.param, training_seeds(0)) as env:
        first, episodes, state = walk(env, 45), list(env.finished), env.state()
        return request.param, first, episodes, state, walk(env, 20, seed=1)


def test_episodes_are_bounded_exactly(walked):
    adapter, steps, episodes, *_ = walked
    for index in range(2):
        own, start = steps[:, index], 0
        finished = [episode for episode in episodes if episode.env == index]
        assert finished
        for episode in finished:
            part = own[start : (start := start + episode.length)]
            after = part["next"]
            assert torch.equal(part["observation"][1:], after["observation"][:-1])
            assert not after["truncated"][:-1].any() and after["truncated"][-1] == (episode.length == LIMIT)
            assert after["terminated"][-1] or episode.length == LIMIT
            assert adapter == "atari" or not after["terminated"][:-1].any()  # there, a lost life is marked too
            assert episode.total_reward == pytest.approx(after["reward"].sum().item(), abs=1e-3)
            if start < len(own):  # the last observation is the episode's own, not the next one's first
                assert not torch.equal(after["observation"][-1], own["observation"][start])


def test_an_episode_depends_on_its_own_seed_and_actions_alone(walked):
    adapter, steps, episodes, *_ = walked
    length = next(episode.length for episode in episodes if episode.env == 1)
    second = steps[length : length + 5, 1]
    seeds = training_seeds(0)
    with opened(adapter, lambda index, episode: seeds(1, 1) + index) as env:
        actions = iter(second["action"])
        again = env.rollout(5, lambda _: next(actions))
    assert (again[:, 0] == second).all()
    assert not torch.equal(again["next", "observation"][:, 0], again["next", "observation"][:, 1])


def test_a_saved_state_goes_on_alike_in_another_environment(walked):
    adapter, _, _, state, expected = walked
    with opened(adapter, training_seeds(0)) as env:
        assert env.restore(EnvState(state.actions, json.loads(json.dumps(state.episodes)))) is None
        assert (walk(env, 20, seed=1) == expected).all()


@pytest.mark.parametrize("case", ["ppo box2d", "ppo brax", "sac workers", "ppo atari", "dqn atari"])
def test_a_run_resumes_exactly(case):
    algo, adapter = case.split()
    short = ("train.frames=96", "eval.every=0", "eval.episodes=2", "env.max_episode_steps=40", "algo.batch_size=8")
    overrides = small(algo, *ADAPTERS[adapter], *short)
    interrupt(overrides, 48)
    assert outcome(folder := train(overrides)) == outcome(train(overrides, "whole"))
    assert folder.manifest().exact


def test_atari_scores_whole_games_raw_while_the_learner_sees_lives_and_clipped_rewards():
    with batched(["env.id=ALE/SpaceInvaders-v5", "env.transforms=[{clip_rewards:1}]"]) as env:
        assert (env.observations.shape, env.transition["observation"].dtype) == ((4, 84, 84), torch.uint8)
        source, rewards, lives = np.random.default_rng(0), [], 0
        while not env.finished:
            after = env.rollout(1, lambda _: uniform_actions(source, env.actions, 1))["next"]
            rewards.append(after["reward"].item())
            lives += after["terminated"].item()
    assert (lives, max(rewards), env.finished[0].length) == (3, 1, len(rewards))
    assert env.finished[0].total_reward >= 5 * sum(rewards)  # no alien is worth less


@pytest.mark.parametrize(("fire", "games"), [(True, 2), (False, 0)])
def test_breakout_serves_each_ball_to_a_policy_that_never_fires(fire, games):
    with batched(["env=breakout", f"env.kwargs.use_fire_reset={fire}"], 2) as env:
        env.rollout(200, lambda _: 0)
        assert len(env.finished) == games


def test_brax_is_not_changed_by_writing_to_its_observations_and_compiles_its_step_once():
    first, second = (batched(ADAPTERS["brax"], 2) for _ in range(2))
    for _ in range(30):
        for env in (first, second):
            env.transition["action"].fill_(1)
            env.step()
            env.advance()
        first.transition["next", "observation"].zero_()
    assert torch.equal(first.transition["observation"], second.transition["observation"]) and first.finished
    compiled = first.simulator._programs.step._cache_size()
    batched(ADAPTERS["brax"], 2).rollout(30, lambda _: 1.0)
    assert first.simulator._programs.step._cache_size() == compiled <= 2  # other tests film with a batch of 1
