import json

import numpy as np
import pytest
from gymnasium import spaces

import rlrun
from rlrun.cli.single_run import resume_here
from rlrun.envs.spaces import ContinuousActions, action_decoder, action_encoder
from rlrun.errors import UsageError
from tests.support.datasets import collected
from tests.support.training import interrupt, outcome, small, toy, train

SINGLE, DOUBLE = np.finfo(np.float32).max, np.finfo(np.float64).max


@pytest.mark.parametrize(
    ("low", "high", "dtype", "expected"),
    [
        (-SINGLE, SINGLE, np.float32, [-2, 0, 2]),
        (-float(SINGLE), float(SINGLE), np.float64, [-2, 0, 2]),
        (-DOUBLE, DOUBLE, np.float64, [-2, 0, 2]),
        (-1e20, 1e20, np.float32, [-2, 0, 2]),
        (-65504, 65504, np.float16, [-2, 0, 2]),
        (0, SINGLE, np.float32, [0, 0, 2]),
        (5, np.inf, np.float32, [5, 5, 7]),
        (-DOUBLE, -5, np.float64, [-7, -5, -5]),
        (-np.inf, np.inf, np.int64, [-2, 0, 2]),
        (1, 2**31 - 1, np.int32, [1, 1, 3]),
    ],
)
def test_a_huge_bound_counts_as_none_and_actions_start_near_the_other(low, high, dtype, expected):
    actions, decode = action_decoder(spaces.Box(low, high, (1,), dtype))
    assert actions == ContinuousActions(1, bounded=False)
    assert decode(np.array([[-2], [0], [2]], np.float32)).ravel().tolist() == expected


def test_huge_bounds_are_refused_by_an_algorithm_that_needs_bounds_and_wide_ones_are_warned_of(caplog):
    with pytest.raises(UsageError, match=r"unbounded continuous: Box\(-3.40.*a huge one counts as none"):
        train(small("sac", *toy("Counter", actions="huge")))
    train(small("ppo", *toy("Counter", actions="wide", length=2), "train.frames=96"))
    assert caplog.text.count("so they start out at a size of about 1e+08") == 1


def test_rounding_gives_every_whole_number_an_equal_share_and_can_be_undone():
    space = spaces.Box(3, 7, (1,), np.uint8)
    decode = action_decoder(space, "rounded")[1]
    decoded = decode(np.linspace(-0.999, 0.999, 500, dtype=np.float32)[:, None])
    assert decoded.dtype == np.uint8 and np.bincount(decoded.ravel()).tolist() == [0, 0, 0, *[100] * 5]
    assert (decode(action_encoder(space, "rounded")(decoded)) == decoded).all()


def test_whole_numbers_are_learned_as_quantities():
    settings = "algo.rollout_steps=128 algo.batch_size=64 algo.epochs=4 algo.lr=3e-3 train.frames=4096"
    whole, floats = (
        train(small("ppo", *toy("Aim", actions=space), *settings.split()), space).result().score
        for space in ("counts", "amounts")
    )
    assert whole == pytest.approx(floats, abs=0.01) and whole > -0.2  # what the middle of the range gets


@pytest.mark.parametrize(
    ("algo", "space", "size"),
    [
        ("ppo", "integers", 9),
        ("ppo", "count", 1),
        ("dqn", "count", 101),
        ("mcts", "count", 101),
        ("sac", "integers", 2),
        ("td3", "counts", 4),
    ],
)
def test_each_algorithm_gets_an_integer_box_in_the_form_that_it_can_learn(algo, space, size):
    overrides = small(algo, *toy("Counter", actions=space, length=3), "train.frames=96")
    interrupt(overrides, 48)
    folder = train(overrides)
    assert folder.manifest().derived["action_size"] == size
    policy = rlrun.load_run(folder.path).policy() if algo != "mcts" else None
    assert policy is None or policy.action_space.contains(policy(np.zeros(1)))
    assert rlrun.load_run(folder.path).evaluate() == 3


@pytest.mark.parametrize("algo", ["bc", "td3_bc"])
def test_an_integer_box_is_learned_from_a_dataset(algo):
    name = collected(*toy("Aim", actions="counts"), episodes=4)
    folder = train(small(algo, f"dataset.id={name}", "train.updates=4"))
    assert folder.manifest().derived["action_size"] == 4


@pytest.mark.parametrize(("space", "count"), [("switches", "2,048"), ("counts", "1,004,006,004,001")])
def test_too_many_combinations_are_given_as_the_reason(space, count):
    with pytest.raises(UsageError, match=f"has {count} combinations, over the limit of 1,024"):
        train(small("dqn", *toy("Counter", actions=space)))


@pytest.mark.parametrize(("algo", "space", "size"), [("ppo", "counts", 4004), ("sac", "huge", 1)])
def test_a_run_stored_without_an_action_encoding_keeps_the_one_that_it_had(algo, space, size):
    overrides = small(algo, *toy("Counter", actions=space, length=3), "train.frames=144")
    whole = train([*overrides, "env.action_encoding=null"], "whole")
    folder = interrupt([*overrides, "env.action_encoding=null"], 48)
    stored = json.loads(folder.manifest_file.read_text())
    del stored["config"]["env"]["action_encoding"]
    folder.manifest_file.write_text(json.dumps(stored))
    interrupt(overrides, 96)
    resume_here(folder)
    assert outcome(folder) == outcome(whole) and folder.manifest().derived["action_size"] == size
    first, second = (rlrun.load_policy(each.path)(np.ones(1)) for each in (folder, whole))
    assert first.tolist() == second.tolist() and abs(first).max() > 100
