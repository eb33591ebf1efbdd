"""What multi-agent algorithms do that TorchRL's scripts do not: agents that leave, padding, and rivals."""

import pytest
import torch
from torch.testing import assert_close

from rlrun.nn.losses import standardize, standardize_columns
from rlrun.nn.normalizers import RewardNormalizer
from tests.support.oracle import AGENTS, ROWS, SIZE, batch_for, ours
from tests.support.relay import relay
from tests.support.training import small, train, trainer

DISCRETE = ["ippo", "isac", "idqn", "vdn"]
CONTINUOUS = ["ippo", "iddpg", "isac"]


def stepped(name, discrete, change, *overrides, **options):
    """The metrics and gradients of one update, on a batch that `change` has altered."""
    algorithm = ours(name, *overrides, discrete=discrete, **options)
    batch = batch_for(algorithm).update(
        {key: torch.randn(ROWS, AGENTS) for key in ("log_prob", "advantage", "value_target")}
    )
    change(batch)
    metrics = algorithm.update(batch)
    return metrics, [value for key, value in algorithm.state_dict().items() if key.endswith("optimizer.mean")]


@pytest.mark.parametrize(("name", "discrete"), [*((it, True) for it in DISCRETE), *((it, False) for it in CONTINUOUS)])
def test_the_rows_of_an_absent_agent_count_for_nothing(name, discrete):
    def absent(batch, junk=0):
        batch["alive"][::2, 1], batch["next", "agent_terminated"][::2, 1] = False, True
        for key in ("observation", ("next", "observation"), "log_prob", "advantage", "value_target"):
            batch[key][::2, 1] += junk
        batch["action"][::2, 1] = junk

    assert_close(stepped(name, discrete, absent), stepped(name, discrete, lambda batch: absent(batch, 1)))


@pytest.mark.parametrize("name", ["mappo", "maddpg", "masac"])
def test_padded_and_absent_actions_reach_no_density_and_no_critic(name):
    def padded(batch, junk=0.0):
        batch["alive"][::2, 1] = False
        batch["action"][::2, 1] = batch["action"][:, 0, 1:] = junk
        if batch["noise"].numel():
            batch["noise"][..., 0, 1:] = junk

    sizes = {"action_sizes": (1, *[SIZE] * (AGENTS - 1))}
    assert_close(stepped(name, False, padded, **sizes), stepped(name, False, lambda batch: padded(batch, 0.5), **sizes))


def test_the_target_entropy_counts_no_padding():
    assert ours("masac", action_sizes=(1, 1, 3, 3)).derived() == {"target_entropy": -2}


@pytest.mark.parametrize("cooperative", [False, True])
@pytest.mark.parametrize("name", ["maddpg", "masac"])
def test_an_actor_follows_only_its_own_critic_unless_the_team_is_cooperative(name, cooperative):
    def first_actors_gradient(others):
        algorithm = ours(name, "algo.share_parameters=false", f"algo.cooperative={cooperative}")
        with torch.no_grad():
            for critic in [algorithm.critic] if name == "maddpg" else algorithm.critics:
                critic.mlp.weight2[1:] *= others
        algorithm.update(batch_for(algorithm))
        return algorithm.actor_optimizer.mean[: algorithm.actor.mlp.weight0[0].numel()]

    assert torch.allclose(first_actors_gradient(1), first_actors_gradient(-1)) != cooperative


def test_each_agents_advantage_stops_at_its_own_end():
    run = trainer(small("ippo", *relay(), "algo.gamma=0.5", "algo.gae_lambda=1", "env.normalize_rewards=false"))
    with torch.no_grad():
        run.agent.algorithm.critic.mlp.weight2.zero_()
        run.agent.algorithm.critic.mlp.bias2.fill_(64)
    run.collector.collect()
    rollout = run.collector.rollout.clone().set(("next", "reward"), run.collector.rollout["alive"].float())
    target = run.agent.algorithm.prepare(rollout)["value_target"][:, 0]
    assert target[0, :3].tolist() == [1.9375 + 2, 1.5, 1.75 + 8]  # 5 steps, 2 and a termination, and 3
    assert target[3, 3] == 1.5 + 16


def test_a_sum_over_several_steps_stops_where_an_agent_comes_or_goes():
    overrides = [
        "algo.n_step=3",
        "algo.gamma=0.5",
        "env.num_envs=1",
        "algo.batch_size=5",
        "env.normalize_rewards=false",
    ]
    run = trainer(small("idqn", *relay(), *overrides))
    run.step()
    batches, reward = run.learner.batches, run.collector.rollout["next", "reward"][:, 0]
    batches.index.copy_(torch.arange(5))
    batch = batches.batch()
    assert batch["discount"].flatten().tolist() == [0.25, 0.5, 0.5, 0.25, 0.5]
    assert_close(batch["next", "reward"][0], reward[0] + reward[1] / 2)
    target = run.agent.algorithm.bootstrap(batch, torch.full((5, 4), 8.0)) - batch["next", "reward"]
    assert target[0].tolist() == [2, 0, 2, 0] and target[2].tolist() == [4, 0, 4, 4]


def test_a_mixer_values_only_the_agents_that_go_on():
    def loss(bias):
        vdn = ours("vdn", "algo.share_parameters=false", "algo.double=false", discrete=True)
        batch = batch_for(vdn)
        batch["next", "agent_terminated"][:, 2] = True
        vdn.q_target.mlp.bias2[2] += bias[0]
        vdn.q_target.mlp.bias2[0] += bias[1]
        return vdn.update(batch)["loss/q"]

    assert loss((0, 0)) == loss((5, 0)) != loss((0, 5))


def test_advantages_are_standardised_over_each_agents_own_rows():
    advantage, counts = torch.randn(9, 3), torch.arange(9)[:, None] < torch.tensor([9, 4, 1])
    found = standardize_columns(advantage, counts)
    for agent, rows in enumerate([9, 4, 1]):
        assert_close(found[:rows, agent], standardize(advantage[:rows, agent]))


def test_rewards_that_cancel_out_are_scaled_by_their_own_size():
    normalizer = RewardNormalizer((1, 2), gamma=0.0)
    normalizer.observe(torch.tensor([4.0, -4]).expand(50, 1, 2), torch.zeros(50, 1, dtype=torch.bool))
    assert_close(normalizer(torch.tensor([4.0, -4])), torch.tensor([1.0, -1]))


@pytest.mark.parametrize(("algo", "score"), [("qmix", 8), ("vdn", 7)])
def test_only_a_mixing_network_finds_the_best_play_of_the_two_step_game(algo, score, compiler):
    quiet = [f"algo={algo}", "env=two_step_game", "logger=none", "eval.every=0"]
    scores = [train([*quiet, f"seed={seed}"], f"run{seed}").result().score for seed in range(3)]
    assert scores.count(score) >= 2, scores
