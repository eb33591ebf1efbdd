"""Replay as the config chooses it."""

import pytest
import torch
from torch.testing import assert_close

from rlrun.data.storage import bytes_per_row
from rlrun.errors import UsageError
from rlrun.nn.estimators import n_step
from rlrun.training.setup.preflight import preflight
from tests.support.training import interrupt, outcome, small, toy, train, trainer

RAINBOW = ("algo.double=true", "algo.dueling=true", "algo.n_step=3", "algo.sampler=prioritized")
FROM_PIXELS = ("env.from_pixels=true", "env.transforms=[{resize:[36,36]},grayscale,{frame_stack:3}]")


def every_row(overrides, phases):
    """All that a run collected, [steps, envs]; and what replay gives for each row that it still has, oldest first."""
    run, rollouts = trainer([*overrides, "algo.warmup_frames=99999", "algo.batch_size=1"]), []
    for _ in range(phases):
        run.step()
        rollouts.append(run.collector.rollout.clone())
    replay, batches = run.learner.batches, []
    for number in range(replay.sampler.oldest, replay.sampler.written):
        replay.index.fill_(number % replay.capacity)
        batches.append(replay.batch())
    return torch.cat(rollouts), torch.cat(batches), run


@pytest.mark.parametrize("ending", ["env.max_episode_steps=999", "env.max_episode_steps=7"])
def test_n_step_rows_give_the_estimators_return_across_ends_and_the_wrap(ending):
    collected, replayed, run = every_row(small("dqn", ending, "algo.n_step=4", "algo.buffer_size=51"), 9)
    after = collected["next"]
    flags = after["terminated"], after["truncated"]
    expected = n_step(after["reward"], after["observation"].sum(-1), *flags, 0.99, 4)
    assert (flags[0] | flags[1])[-25:].any()
    found = run.agent.algorithm.bootstrap(replayed, replayed["next", "observation"].sum(-1))
    assert_close(found, expected.flatten()[-51:])
    assert torch.equal(replayed["observation"], collected["observation"].flatten(0, 1)[-51:])


@pytest.mark.parametrize(("length", "whole"), [(40, True), (1, False)])
def test_frames_are_stored_once_and_stacked_again_exactly(length, whole):
    overrides = small("dqn", *toy("Speckled", length=length), *FROM_PIXELS, "algo.buffer_size=300")
    collected, replayed, run = every_row(overrides, 50)
    assert (len(replayed) == 300) if whole else (200 < len(replayed) < 300)
    for key in ("observation", ("next", "observation")):
        assert torch.equal(replayed[key], collected[key].flatten(0, 1)[-len(replayed) :])
    frames = run.learner.batches.storages["frames"]
    assert frames.written <= 800 + 800 // length + 2
    assert bytes_per_row(frames[torch.arange(1)]) == 36 * 36


def test_a_hundred_thousand_atari_transitions_take_under_a_gigabyte():
    replay = trainer(small("dqn", "env=pong", "env.num_envs=1", "algo.buffer_size=100_000")).learner.batches
    stored = sum(column.nbytes for storage in replay.storages.values() for column in storage.columns.values())
    assert 100_000 * 84 * 84 < stored + sum(array.nbytes for array in replay.state().values()) < 0.8e9


@pytest.mark.parametrize("extra", [RAINBOW, (*toy("Speckled", length=2), *FROM_PIXELS, *RAINBOW, "train.frames=400")])
def test_every_storage_trains_alike_and_resumes_exactly(extra):
    overrides = small("dqn", *extra, "algo.batch_size=4")
    expected = outcome(train(overrides, "whole"))
    for storage in ("tensor", "memmap", "list"):
        interrupt([*overrides, f"algo.storage={storage}"], 280, storage)
        assert outcome(train([*overrides, f"algo.storage={storage}"], storage)) == expected


def test_every_sampler_trains_differently_and_resumes_exactly():
    fingerprints = set()
    for sampler in ("uniform", "without_replacement", "prioritized", "slices"):
        overrides = small("td3", f"algo.sampler={sampler}", "env.max_episode_steps=11", "train.frames=400")
        overrides.append("algo.warmup_frames=100")
        for at in (48, 280):
            interrupt(overrides, at, sampler)
        expected = outcome(train(overrides, f"whole-{sampler}"))
        assert outcome(train(overrides, sampler)) == expected
        fingerprints.add(expected[0])
    assert len(fingerprints) == 4


def test_an_episode_that_a_resume_loses_is_not_joined_to_the_fresh_one():
    overrides = small("dqn", *toy("Speckled"), *FROM_PIXELS, "algo.sampler=slices", "algo.warmup_frames=999")
    (run := trainer(overrides)).step()
    state = run.state()
    state.values["envs"][1]["outcome"][2] = "another observation"
    assert "fresh episodes" in run.restore(state)
    run.step()
    replay = run.learner.batches
    replay.index.copy_(torch.arange(16, 32))
    assert torch.equal(replay.batch()["observation"], run.collector.rollout["observation"].flatten(0, 1))
    assert replay.storage[torch.arange(32)]["next", "truncated"].nonzero().tolist() == [[15]]
    assert replay.sampler.ends.nonzero()[0].tolist() == [15]


def test_what_replay_could_not_go_on_with_is_refused():
    with pytest.raises(UsageError, match=r"only 2 steps stored. Raise algo.warmup_frames"):
        trainer(small("dqn", "algo.sampler=slices", "env.num_envs=20", "algo.rollout_steps=1"))
    interrupt(overrides := small("sac"), 48)
    with pytest.raises(UsageError, match=r"env.num_envs cannot change"):
        train([*overrides, "env.num_envs=4"], force=True)


def test_an_update_sets_the_priorities_of_its_rows():
    run = trainer(small("dqn", *RAINBOW, "algo.gradient_steps=1", "algo.warmup_frames=0", "algo.priority_exponent=1"))
    run.step()
    replay = run.learner.batches
    assert_close(torch.from_numpy(replay.state()["mass"][replay.index]).float(), replay.priority + 1e-6)
    assert replay.priority.std() > 0


@pytest.mark.parametrize("storage", ["tensor", "list"])
def test_compiled_code_reads_the_present_weights_and_write_head(storage, compiler):
    fast, eager = (trainer(small("dqn", *RAINBOW, f"algo.storage={storage}")) for _ in range(2))
    fast.accelerate()
    for _ in range(16):
        fast.step()
        eager.step()
    assert_close(fast.tensors(), eager.tensors(), atol=1e-4, rtol=1e-4)


def test_for_a_cluster_the_buffer_is_held_against_the_jobs_memory_and_not_this_machines():
    def error(*overrides):
        run = {"overrides": ["algo=dqn", "algo.buffer_size=1e10", "launcher=slurm", "launcher.gpus=0", *overrides]}
        return preflight([run], [])[0]["error"]

    assert error("launcher.mem_gb=500") is None
    assert "needs 460.0 GB, and launcher.mem_gb" in error("launcher.mem_gb=8")
    assert error("launcher.mem_gb=8", "algo.storage=memmap") is None
