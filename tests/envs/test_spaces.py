import numpy as np
import pytest
from gymnasium import spaces

from rlrun.envs.spaces import ContinuousActions, DiscreteActions, action_decoder, observation_encoder
from rlrun.errors import UsageError
from rlrun.training.core.collector import uniform_actions
from tests.support.envs import ACTION_SPACES
from tests.support.training import small, toy, train


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("from_five", DiscreteActions(3)),
        ("multi", DiscreteActions(6)),
        ("binary", DiscreteActions(16)),
        ("integers", DiscreteActions(9)),
        ("tuple", DiscreteActions(12)),
        ("uneven", ContinuousActions(2)),
        ("mixed", ContinuousActions(5)),
        ("many", ContinuousActions(50)),
    ],
)
def test_every_action_is_in_its_space_and_training_takes_it(name, expected):
    space = ACTION_SPACES[name]
    actions, decode = action_decoder(space)
    assert actions == expected
    decoded = decode(uniform_actions(np.random.default_rng(0), actions, 300))
    assert len(decoded) == 300 and all(space.contains(action) for action in decoded)
    distinct = len({spaces.flatten(space, action).tobytes() for action in decoded})
    assert distinct == actions.size if isinstance(actions, DiscreteActions) else distinct > 290
    assert train(small("ppo", *toy("Counter", actions=name), "train.frames=16")).result().score == 20


def test_in_a_vector_the_highest_score_wins():
    (action,) = action_decoder(ACTION_SPACES["mixed"])[1](np.array([[0.1, 0.9, -1, 0.5, 9]], np.float32))
    assert (action["gear"], action["pedals"][0].tolist()) == (6, [[7.5, -1]])


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (spaces.Box(0, 255, (40, 50, 3), np.uint8), (3, 40, 50)),
        (spaces.Box(0, 255, (4, 40, 50), np.uint8), (4, 40, 50)),
        (spaces.Box(0, 255, (4, 40, 50, 3), np.uint8), (12, 40, 50)),
        (spaces.Box(0, 255, (40, 50), np.uint8), (1, 40, 50)),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), (147,)),
        (spaces.Box(0, 1, (2, 3), np.float64), (6,)),
        (spaces.Discrete(3, start=-1), (3,)),
        (ACTION_SPACES["tuple"], (7,)),
        (ACTION_SPACES["mixed"], (5,)),
    ],
)
def test_observations_become_an_image_or_a_vector(space, shape):
    observations, encode = observation_encoder(space)
    space.seed(0)
    stored = np.zeros(observations.shape)
    stored[...] = encode(space.sample()) if encode else space.sample()
    assert observations.shape == shape and stored.any()


@pytest.mark.parametrize("translate", [action_decoder, observation_encoder])
@pytest.mark.parametrize(
    "odd", [spaces.Text(3), spaces.Sequence(spaces.Discrete(2)), spaces.OneOf([spaces.Discrete(2)])]
)
def test_any_other_space_is_refused_by_name(translate, odd):
    with pytest.raises(UsageError, match=f"the space {type(odd).__name__} are not"):
        translate(spaces.Dict({"inner": spaces.Tuple([odd])}))
