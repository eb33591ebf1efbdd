"""Environments of several agents: PettingZoo's and VMAS's."""

from pathlib import Path

import numpy as np
import pytest
import torch
import vmas
from mpe2 import simple_speaker_listener_v4
from torch.testing import assert_close

import rlrun
from rlrun.envs.batched import training_seeds
from rlrun.envs.masks import legal_actions
from rlrun.errors import UsageError
from rlrun.export.run import export_run
from rlrun.runs.metrics import read_rows
from rlrun.training.core.collector import uniform_actions
from rlrun.training.inference.collect_dataset import Recording, collect_dataset
from rlrun.training.inference.rollout_tree import build_rollout_tree
from tests.support import noisy_scenario
from tests.support.relay import AGENTS, Relay, relay
from tests.support.training import batched, interrupt, outcome, small, train, trainer
from tests.support.video import decode

SPEAKER = "env.id=pettingzoo/mpe2.simple_speaker_listener_v4"


def walk(env, steps):
    rng = np.random.default_rng(0)

    def policy(step):
        if env.masked:
            return legal_actions(step["action_mask"].numpy(), rng.random(env.actors))
        return uniform_actions(rng, env.actions, *env.actors)

    return env.rollout(steps, policy)


def flags(text):
    return torch.tensor([[it == "x" for it in row] for row in text.split()])


@pytest.mark.parametrize(("ending", "last"), [("truncated", ".xx."), ("terminated", "xxxx")])
def test_each_agent_has_its_own_start_and_end(ending, last):
    with batched(relay(ending=ending)) as env:
        steps = env.rollout(6, lambda _: torch.ones(1, 4))[:, 0]
        assert env.finished == [(0, (5 * 2 + 2 * 3 + 3 * 4 + 2 * 5) / 4, 5)] and env.successes == [True]
    after = steps["next"]
    assert_close(steps["alive"], flags("xxx. xxx. x.x. x..x x..x xxx."))
    assert_close(after["alive"], flags("xxx. x.x. x..x x..x .... xxx."))
    assert_close(after["agent_terminated"], flags(f"...x .x.x .x.. .xx. {last} ...x"))
    assert_close(after["reward"], steps["alive"] * torch.tensor([2.0, 3, 4, 5]))
    assert (
        after[ending].tolist() == [False] * 4 + [True, False] and (after["terminated"] | after["truncated"]).sum() == 1
    )
    own = torch.arange(4) < torch.tensor([4, 2, 3, 4])[:, None]
    assert_close(after["observation"] != 0, ~after["agent_terminated"][..., None] & own)
    assert steps["global_state"][:, 0].tolist() == [0, 1, 2, 3, 4, 0] and after["global_state"][3, 0] == 4


@pytest.mark.parametrize("masks", ["info", "observation", "null"])
def test_a_mask_forbids_the_padding_and_what_the_environment_forbids(masks):
    with batched(relay(masks=masks), 2) as env:
        mask = walk(env, 12)["action_mask"][:, 1]
    assert_close(mask[0], flags("xxxx xx.. xxx. xxxx"))
    assert_close(mask[1], flags("xxxx xx.. xxx. xxxx" if masks == "null" else ".xxx .x.. .xx. xxxx"))


def test_a_real_environment_is_seen_as_it_is():
    own = simple_speaker_listener_v4.parallel_env()
    with batched([SPEAKER], 2) as env:
        steps = walk(env, 25)[:, 1]
        assert env.team.names == ("speaker_0", "listener_0") and env.team.action_sizes == (3, 5)
    seen, total = own.reset(seed=training_seeds(0)(1, 0))[0], 0
    for step in steps:
        assert step["observation"].tolist() == [[*seen["speaker_0"], *[0] * 8], list(seen["listener_0"])]
        assert step["global_state"].tolist() == own.state().tolist()
        seen, rewards, *_ = own.step(dict(zip(own.agents, step["action"].tolist(), strict=True)))
        total += sum(rewards.values()) / 2
    assert env.finished[1] == (1, pytest.approx(total), 25) and not own.agents


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (relay(fault="mixed"), r"actions of 'steady' are Discrete\(4\), and those of 'tired' are Box.* All must be"),
        (relay(fault="one image"), "observations of 'tired' .* those of 'steady' .* Only vectors are padded"),
        (relay(fault="text"), "agent 'tired': Observations of the space Text"),
        (relay(fault="anonymous"), "has no `possible_agents`"),
        (relay(fault="stuck"), "agent 'steady': the action mask .* allows no action"),
        (relay(fault="stranger"), "the agent 'stranger' is not in `possible_agents`"),
        (relay(fault="blind"), "agent 'steady': it has no observation"),
        (relay(fault="lingers"), "'early' has ended, and is still in `agents`"),
        (relay(fault="old"), "step returned .* terminations, truncations"),
        (relay(nonsense=1), "Cannot create .* 'nonsense'"),
        ([*relay(masks="null"), "env.action_mask=true"], "gives no mask"),
        ([*relay(), "env.from_pixels=true"], "from_pixels=true is for one agent"),
        (["env.id=pettingzoo/simple_spread_v4"], "whole name, as in pettingzoo/mpe2"),
        (["env.id=pettingzoo/pettingzoo.classic.tictactoe_v3"], "agents that take turns"),
        (["env.id=mpe2.simple_spread_v4"], "write env.id=pettingzoo/mpe2.simple_spread_v4"),
        (
            ["env.id=pettingzoo/mpe2.simple_spread_v0"],
            "cannot import .*_v0'$",
        ),
        (relay(fault="stateless"), r"`state\(\)` raised ZeroDivisionError.* env.global_state=false"),
        (["env.id=vmas/simple_reference"], "keeps one goal .*=pettingzoo/mpe2.simple_reference_v3"),
        ([noisy_scenario.ID, "env.kwargs.second=quiet"], "two agents have the same name"),
        (["env.id=vmas/balanse"], "Did you mean 'balance'"),
        (["env=vmas_balance", "env.kwargs.n_agent=4"], "n_agent.* not used"),
        (["env=vmas_balance", "env.kwargs.max_steps=4"], "set env.max_episode_steps instead"),
        (["env=vmas_balance", "env.global_state=true"], "has no `state"),
        (["env=vmas_balance", "env.workers=1"], "whole batch in one call"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(overrides, message):
    with pytest.raises(UsageError, match=message), batched(overrides) as env:
        walk(env, 5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["ppo", *relay()], "ppo trains one agent, and .* has a team of 4. Try algo=mappo"),
        (["mappo", "env=cartpole"], "mappo trains a team of agents, and CartPole-v1 has one"),
        (["qmix", *relay(continuous=True)], "qmix needs discrete actions.* mappo takes any"),
    ],
)
def test_an_algorithm_that_does_not_fit_is_refused(overrides, message):
    with pytest.raises(UsageError, match=message):
        train(small(*overrides))


def test_vmas_steps_as_it_does_alone_and_an_episode_depends_on_its_own_seed():
    with batched(["env=vmas_navigation", "env.max_episode_steps=4"], 3) as env:
        steps = walk(env, 5)
    own = vmas.make_env("navigation", 1)
    own.seed(training_seeds(0)(2, 0))
    assert_close(torch.stack(own.reset_at(0), 1), steps[0, 2:]["observation"])
    for step in steps[:4, 2:]:
        observations, rewards, *_ = own.step(list(step["action"].unbind(1)))
        assert_close(torch.stack(observations, 1), step["next", "observation"])
        assert_close(torch.stack(rewards, 1), step["next", "reward"])
    assert steps["next", "truncated"][:, 2].tolist() == [False, False, False, True, False]
    assert env.finished[2].total_reward == pytest.approx(steps[:4, 2]["next", "reward"].mean(1).sum().item(), abs=1e-6)


def test_a_vmas_episode_that_terminates_leaves_no_agent_a_future():
    with batched(["env=vmas_balance"]) as env:
        tilt = torch.tensor([[[-1.0, 0.0], [-1.0, 0.0], [-1.0, 0.0]]])
        after = env.rollout(60, lambda _: tilt)["next"]
    assert after["terminated"].any() and (after["agent_terminated"] == after["terminated"][..., None]).all()


def test_vmas_actions_are_scaled_to_each_agents_own_bounds():
    with batched([noisy_scenario.ID]) as env:
        step = env.rollout(1, lambda _: torch.tensor([[[9.0, -0.5, 1, 1], [0.5, -1, -1, 0]]]))[0, 0]
        quiet, talking = env.simulator.env.agents
    assert (quiet.action.u.tolist(), talking.action.u.tolist()) == ([[0.5, -0.25]], [[0.5, -1]])
    assert talking.action.c.tolist() == [[0, 0.5]]
    assert_close(
        step["next", "observation"][:, 1:],
        torch.cat([quiet.state.pos, talking.state.pos.roll(-1) * torch.tensor([1, 0])]),
    )


@pytest.mark.parametrize("case", ["mappo", "qmix env.transforms=[{frame_stack:3},{clip_observations:0.9}]"])
def test_a_noisy_vmas_scenario_resumes_exactly_whatever_is_evaluated_meanwhile(case):
    overrides = small(*case.split(), noisy_scenario.ID, "env.max_episode_steps=7", "train.frames=96", "eval.every=32")
    interrupt(overrides, 48)
    assert outcome(folder := train(overrides)) == outcome(train(overrides, "whole")) and folder.manifest().exact
    assert train([*overrides, "eval.every=0"], "unwatched").result().fingerprint == folder.result().fingerprint


def test_workers_stacks_and_images_change_nothing_about_resuming():
    overrides = small("qmix", *relay(images=True), "env.transforms=[{frame_stack:2}]", "train.frames=64")
    interrupt([*overrides, "env.workers=2"], 48)
    assert outcome(train(overrides)) == outcome(train(overrides, "whole"))


def test_each_agent_has_a_stack_of_its_own():
    with batched([*relay(), "env.transforms=[{frame_stack:2}]"], 2) as env, batched(relay(), 2) as plain:
        stacked, frames = (walk(each, 3)["observation"] for each in (env, plain))
    assert_close(stacked[1:], torch.cat([frames[:-1], frames[1:]], -1))


def test_the_state_is_stored_only_for_an_algorithm_that_reads_it():
    def stored(algo, *more):
        return "global_state" in trainer(small(algo, *relay(), *more)).collector.rollout

    assert [stored(algo) for algo in ("mappo", "ippo", "qmix", "vdn")] == [True, False, True, False]
    assert not stored("mappo", "env.global_state=false")
    assert not stored("ippo", "env.kwargs.fault=stateless")


def test_an_attribute_that_is_merely_called_state_is_no_global_state():
    with batched(["env.id=pettingzoo/pettingzoo.classic.rps_v2"]) as env:
        assert env.team.global_state is None and walk(env, 20)["next", "truncated"].any()


def test_a_state_too_large_to_store_is_named():
    with pytest.raises(UsageError, match="Most of it is the team's state"):
        trainer(small("qmix", *relay(fault="vast"), "algo.buffer_size=10_000_000_000"))


@pytest.mark.parametrize("env", ["simple_spread", "vmas_balance"])
def test_a_team_is_filmed(env):
    overrides = f"env={env} env.max_episode_steps=5 train.frames=16 video.enabled=true video.episodes=2".split()
    frames, _ = decode(train(small("ippo", *overrides)).videos / "final.mp4")
    left, right = np.split(frames.astype(int), 2, 2)
    assert len(frames) == 6 and all(np.abs(a - b).max() > 50 for a, b in [(left[0], left[-1]), (left[0], right[0])])


@pytest.mark.parametrize(
    ("algo", "options", "more"),
    [("qmix", {}, "env.transforms=[{frame_stack:2}]"), ("maddpg", {"continuous": True}, "seed=1")],
)
def test_a_loaded_policy_plays_the_environment_itself_for_the_runs_score(algo, options, more):
    folder = train(small(algo, *relay(**options), more, "env.normalize_observations=true", "eval.episodes=1"))
    policy, env, total = rlrun.load_policy(folder.path), Relay(**options), 0
    seen, infos = env.reset(seed=0)
    while env.agents:
        masks = {agent: info.get("action_mask") for agent, info in infos.items()}
        seen, rewards, *_, infos = env.step(policy({it: seen[it] for it in env.agents}, action_mask=masks))
        total += sum(rewards.values())
    assert total / 4 == folder.result().score and list(policy.action_space) == AGENTS
    assert read_rows(folder.metrics_file)[-1]["eval/success_rate"] == 1
    with pytest.raises(UsageError, match="a dict of observations"):
        policy(np.zeros(4))
    with pytest.raises(UsageError, match=r"Agent 'early': the observation .* has the shape"):
        policy({"early": np.zeros(4)})


def test_commands_for_one_agent_say_so():
    folder = train(small("ippo", *relay(), "train.frames=16"))
    for command in (
        lambda: export_run(folder, Path("policy.onnx")),
        lambda: collect_dataset(folder, "mine/team-v0", Recording(episodes=1)),
        lambda: build_rollout_tree([folder], 1),
    ):
        with pytest.raises(UsageError, match=r"is for one agent, and pettingzoo/\S+ has a team"):
            command()
