"""The modules that are exported give exactly what the NumPy code of training gives."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlrun.config.transforms import read_transforms
from rlrun.envs.masks import as_mask
from rlrun.envs.observing import changes_of
from rlrun.envs.spaces import DiscreteActions, Observations, action_decoder, observation_encoder
from rlrun.errors import UsageError
from rlrun.export.actions import MaskEncoder, decoder_module
from rlrun.export.fields import fields_of
from rlrun.export.observations import ObservationEncoder
from rlrun.export.transforms import Transforms
from tests.export.toys import ACTIONS, OBSERVATIONS


@pytest.mark.filterwarnings("ignore:overflow")  # beyond float32's largest bound, which is then clipped to
@pytest.mark.parametrize("encoding", ["auto", "choices", "rounded", None])
@pytest.mark.parametrize("name", ACTIONS)
def test_actions_are_decoded_as_in_training(name, encoding):
    actions, decode = action_decoder(space := ACTIONS[name], encoding)
    if isinstance(actions, DiscreteActions):
        batch = np.arange(actions.size)
    else:  # beyond the bounds too, and in the first half with equal scores
        batch = np.random.default_rng(0).uniform(-1.3, 1.3, (20, actions.size)).astype(np.float32)
        batch[:10] = batch[:10].round().clip(-1, 1)
    outputs = decoder_module(space, encoding)(torch.from_numpy(batch))
    for field, output in zip(fields_of(space), outputs, strict=True):
        np.testing.assert_array_equal(output.numpy(), np.stack(list(map(field.read, decode(batch)))), strict=True)


def encoded_samples(name, count):
    (space := copy.deepcopy(OBSERVATIONS[name])).seed(0)
    observations, encode = observation_encoder(space, find_images=True)
    samples = [space.sample() for _ in range(count)]
    return samples, observations, np.stack(list(map(encode or np.asarray, samples)))


@pytest.mark.parametrize("name", [name for name in OBSERVATIONS if name != "far"])
def test_observations_are_encoded_as_in_training(name):
    (samples, observations, expected), fields = encoded_samples(name, 5), list(fields_of(OBSERVATIONS[name]))
    inputs = [torch.from_numpy(np.stack(list(map(field.read, samples)))).float() for field in fields]
    found = ObservationEncoder(fields, observations)(inputs)
    np.testing.assert_array_equal(found.numpy(), expected.astype(np.float32), strict=True)


def test_whole_numbers_that_float32_confuses_are_refused():
    with pytest.raises(UsageError, match="cannot tell whole numbers"):
        ObservationEncoder(list(fields_of(OBSERVATIONS["far"])), Observations((4,)))


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("box", [{"clip_observations": 0.7}, {"frame_stack": 1}]),
        ("box", [{"frame_stack": 2}, {"frame_stack": 3}]),
        ("grid", [{"frame_stack": 2}, {"clip_observations": 2}]),
        ("image", ["grayscale", {"frame_stack": 4}]),
        ("image", [{"frame_stack": 2}, "grayscale"]),
    ],
)
def test_transforms_are_those_of_training_from_a_memory_of_zeros(name, listed):
    _, observations, frames = encoded_samples(name, 30)
    module = Transforms(observations, read_transforms(listed))
    changes, state = changes_of(observations, read_transforms(listed), False)[1], torch.zeros(1, module.state_size)
    for step, frame in enumerate(frames):
        found, pieces = module(torch.from_numpy(frame)[None].float(), state)
        state = torch.cat(pieces, 1) if pieces else state
        for change in changes:
            frame = change(frame, 0, step == 0)
        np.testing.assert_array_equal(found[0].numpy(), frame.astype(np.float32), strict=True)


@pytest.mark.parametrize("flags", [[0, 1, 1, 0, 1], [0, 1, 0, 0, 1, 1]], ids=["of options", "of combinations"])
def test_a_mask_is_read_as_in_training(flags):
    found = MaskEncoder(spaces.MultiDiscrete([2, 3]), len(flags))([torch.tensor([flags]).float()])
    assert found[0].tolist() == as_mask(flags, [2, 3]).tolist()
