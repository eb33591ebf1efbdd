"""Images inside a Dict, and small grids."""

import json

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlrun
from rlrun.envs.spaces import observation_encoder
from rlrun.nn.encoders import Encoder, _unpacked
from tests.support.training import batched, interrupt, outcome, small, toy, train, trainer


@pytest.mark.parametrize(
    ("shape", "dtype", "planes"),
    [
        ((7, 7, 3), np.uint8, (3, 7, 7)),
        ((8, 8, 12), np.int8, (12, 8, 8)),
        ((17, 9, 9), np.float32, (17, 9, 9)),
        ((6, 7, 2), np.int8, (2, 6, 7)),
        ((2, 6, 7), np.int8, (2, 6, 7)),
        ((4, 5, 5, 3), np.uint8, (12, 5, 5)),
        ((6, 7), np.int8, (1, 6, 7)),
        ((4, 128), np.uint8, None),
        ((4, 11), np.float32, None),
        ((2, 2, 3), np.uint8, None),
    ],
)
def test_a_grid_reaches_its_convolutions_as_planes_in_which_cells_keep_their_places(shape, dtype, planes):
    space = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 9, shape, dtype)])
    observations, encode = observation_encoder(space, find_images=True)
    assert [(it.channels, it.height, it.width) for it in observations.images] == [planes] * bool(planes)
    for image in observations.images:
        rows = np.arange(image.height).reshape(-1, 1, *[1] * (image.last_channels > 1))
        vector = torch.tensor(encode((0, np.broadcast_to(rows, shape)))).float()
        found = _unpacked(vector[None, image.start : image.stop], image)
        assert found.shape == planes
        assert ((found - found.min()).expm1().round() == torch.arange(image.height)[:, None]).all()
        assert Encoder(observations.shape)(vector.expand(2, 5, -1)).shape == (2, 5, 3 + 128)


@pytest.mark.parametrize("kwargs", [{}, {"in_dict": True}, {"side": 12}])
def test_ppo_learns_from_pixels(kwargs):
    settings = "env.num_envs=16 algo.rollout_steps=4 algo.batch_size=32 algo.lr=5e-4 train.frames=960 eval.episodes=48"
    overrides = small("ppo", *toy("Spot", **kwargs), *settings.split(), "eval.every=0")
    assert any(isinstance(it, torch.nn.Conv2d) for it in trainer(overrides).agent.modules())
    assert train(overrides).result().score > 0.9  # guessing gives 0.5


def test_stacking_clipping_and_normalising_leave_an_image_in_a_dict_whole():
    overrides = [*toy("Spot", in_dict=True, side=8), "env.transforms=[{clip_observations:2},{frame_stack:2}]"]
    overrides = small("dqn", *overrides, "env.normalize_observations=true", "train.frames=96")
    run = trainer(overrides)
    run.step()
    seen = run.agent.observations(run.env.transition["observation"]).view(2, 2, -1)
    assert (seen[..., 2:-1].amax(-1) == 255).all() and seen[..., -1].abs().max() < 0.1
    assert run.agent.algorithm.q.encoder.parts[0][0].in_channels == 6
    interrupt(overrides, 48)
    assert outcome(train(overrides)) == outcome(train(overrides, "whole"))


def test_a_run_that_was_stored_without_the_new_keys_keeps_its_flat_network_and_ignores_masks():
    for name, task in {"image": toy("Spot", in_dict=True, side=8), "mask": toy("Doors", strict=False)}.items():
        overrides = small("ppo", *task, "train.frames=32")
        folder = train([*overrides, "env.find_images=false", "env.action_mask=false"], name)
        stored = json.loads(folder.manifest_file.read_text())
        later = {"env": ["find_images", "action_mask"], "eval": ["greedy"], "algo": ["memory", "memory_size"]}
        for group, key in ((group, key) for group, keys in later.items() for key in keys):
            del stored["config"][group][key]
        folder.manifest_file.write_text(json.dumps(stored))
        assert rlrun.load_run(name).evaluate() == folder.result().score
        assert outcome(train(overrides, name, accept_finished=True)) == outcome(folder)


def test_minigrid_shows_its_grid_and_says_when_the_mission_matters(caplog):
    with batched(["env=minigrid_doorkey"]) as env:
        assert [(it.channels, it.height) for it in env.observations.images] == [(3, 7)] and not caplog.text
    batched(["env.id=MiniGrid-Fetch-5x5-N2-v0"]).close()
    assert "DictObservationSpaceWrapper" in caplog.text


def test_every_task_of_dm_control_has_a_name_and_its_time_limit_is_a_truncation():
    with batched(["env=dmc_ball_in_cup_catch", "env.kwargs.time_limit=0.1"]) as env:
        after = env.rollout(5, lambda _: 0.0)["next"]
    assert after["truncated"].flatten().tolist() == [False] * 4 + [True] and not after["terminated"].any()
    with pytest.raises(rlrun.UsageError, match="Did you mean 'cheetah_run'"):
        batched(["env=dmc_cheeta_run"])


def test_an_environment_without_a_space_is_left_to_the_usual_check():
    from rlrun.envs.adapters.minigrid import without_mission

    assert without_mission(bare := object()) is bare
