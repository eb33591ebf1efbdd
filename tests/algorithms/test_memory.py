"""What an algorithm remembers while learning is what it remembered while acting."""

import gymnasium as gym
import pytest
import torch
from torch.testing import assert_close

import rlrun
from tests.support.training import small, toy, train, trainer

FROZEN = ("algo.lr=1e-30", "env=cartpole_no_velocity", "env.max_episode_steps=11", "algo.sequence_steps=4")
FROZEN += ("env.normalize_observations=false",)  # a normaliser would go on learning


@pytest.mark.parametrize("memory", ["gru", "lstm"])
@pytest.mark.parametrize("algo", ["ppo", "a2c", "impala", "dqn algo.burn_in=3 algo.buffer_size=50"])
def test_unrolling_a_batch_gives_the_states_that_acting_had_across_resets(algo, memory):
    run, ends = trainer(small(*algo.split(), *FROZEN, f"algo.memory={memory}")), 0
    rnn = run.agent.algorithm.rnn
    for _ in range(8):
        run.step()
        rollout = run.collector.rollout
        over = (rollout["next", "terminated"] | rollout["next", "truncated"])[:-1]
        assert_close(rollout["state"][1:], rollout["next_state"][:-1] * ~over[..., None])
        for _ in run.learner.batches.draws(run.learner.rng) if run.learner.updates else ():
            batch = run.learner.batch()
            features, remembered = rnn.step(batch)
            successor = rnn.step({"observation": batch["next", "observation"], "state": remembered["next_state"]})[0]
            seen, ends = rnn.transitions(batch), ends + batch["next", "truncated"].sum()
            assert_close((seen["observation"], seen["next", "observation"]), (features[-16:], successor[-16:]))
    assert ends and features[:, 2:].std() > 0


def test_a_rollout_is_valued_with_the_memory_that_acting_had():
    run = trainer(small("ppo", *FROZEN, "algo.memory=lstm"))
    run.step()
    run.step()
    rnn, rollout = run.agent.algorithm.rnn, run.collector.rollout
    assert_close(rnn(rollout), rnn.step(rollout)[0])


def test_n_step_returns_stay_inside_a_sequence_and_its_episode():
    memory = ("algo.memory=gru", "algo.sequence_steps=4", "algo.burn_in=0", "algo.n_step=3", "algo.gamma=0.5")
    run = trainer(small("dqn", *toy("Counter", length=99), *memory, "algo.batch_size=8"))
    run.step()
    batch = run.learner.batch().clone()
    batch["next", "terminated"][3] = True  # the second sequence's second row
    found = run.agent.algorithm.bootstrap(batch, torch.full((8,), 8.0)).view(4, 2).T
    assert found.tolist() == [[2.75, 2.75, 3.5, 5], [1.5, 1, 3.5, 5]]


@pytest.mark.parametrize(
    "more",
    ["algo.sampler=prioritized algo.storage=memmap", "env.from_pixels=true " + " ".join(toy("Speckled", length=5))],
)
def test_dqn_learns_sequences_from_any_buffer(more):
    run = trainer(small("dqn", "algo.memory=lstm", "algo.sequence_steps=4", "algo.burn_in=2", *more.split()))
    before = run.agent.algorithm.rnn.hidden_weight.clone()
    while not run.learner.updates:
        run.step()
    assert not torch.equal(before, run.agent.algorithm.rnn.hidden_weight)


def test_a_loaded_policy_remembers_and_earns_its_score():
    folder = train(small("ppo", "env=cartpole_no_velocity", "algo.memory=gru", "algo.lr=0.01", "eval.episodes=3"))
    policy, env, total = rlrun.load_policy(folder.path), gym.make("CartPoleNoVelocity-v1"), 0
    for seed in range(3):
        policy.reset()
        (observation, _), over = env.reset(seed=seed), False
        while not over:
            observation, reward, *ends, _ = env.step(policy(observation))
            total, over = total + reward, any(ends)
    assert total / 3 == folder.result().score


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (
            "ppo algo.sequence_steps=3",
            "algo.sequence_steps=3 has to divide algo.batch_size=16 and algo.rollout_steps=8",
        ),
        ("ppo algo.batch_size=7", "a length from 2 to 16 has to divide"),
        ("dqn algo.warmup_frames=0", "Raise algo.warmup_frames"),
        ("dqn algo.sampler=slices", "another algo.sampler"),
        ("sac", "Unknown key 'algo.memory'"),
    ],
)
def test_settings_that_make_no_sequences_are_refused(case, cause):
    with pytest.raises(rlrun.UsageError, match=cause):
        train(small(*case.split(), "algo.memory=gru"))
