import av
import numpy as np
import pytest
import torch

from rlrun.config.compose import load_config
from rlrun.envs.recorder import recording
from rlrun.envs.rendering import RenderTransform, prepare_rendering
from rlrun.errors import UsageError
from rlrun.training.collector import Collector
from tests.support.program import lacking
from tests.support.training import batched, small, toy, train, trainer


def decode(path):
    with av.open(str(path)) as file:
        stream = file.streams.video[0]
        assert stream.codec_context.name == "h264"
        return np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(stream)]), stream.average_rate


def test_frames_enter_the_rollout_with_the_true_last_frame():
    overrides = small("ppo", *toy("Painted", length=3))
    env = batched(overrides, 2, transforms=[RenderTransform()], render=True)
    collector = Collector(trainer(overrides).agent, env, np.random.default_rng(0))
    collector.collect()
    assert collector.rollout["pixels"].shape == (8, 2, 33, 47, 3)
    assert collector.rollout["pixels"][:5, 1, 0, 0, 0].tolist() == [0, 40, 80, 0, 40]
    assert collector.rollout["next", "pixels"][:5, 1, 0, 0, 0].tolist() == [40, 80, 120, 40, 80]


def test_a_run_films_one_whole_episode_at_its_own_frame_rate():
    folder = train(small("ppo", *toy("Painted", length=4), "video.enabled=auto"))
    frames, rate = decode(folder.videos / "final.mp4")
    assert (frames.shape, rate) == ((5, 34, 48, 3), 12)
    np.testing.assert_allclose(frames.mean((1, 2, 3)), [0, 40, 80, 120, 160], atol=3)


@pytest.mark.parametrize("env", ["cartpole", "halfcheetah"])
def test_real_environments_give_moving_pictures(env):
    overrides = small("ppo", f"env={env}", "env.max_episode_steps=20", "video.enabled=true", "video.max_frames=8")
    if problem := prepare_rendering(load_config(overrides).env):
        lacking(problem)
    frames, _ = decode(train(overrides).videos / "final.mp4")
    assert len(frames) == 8
    assert frames[0].std() > 10
    assert (np.abs(frames[0].astype(int) - frames[-1]) > 50).any()


def test_a_failing_renderer_costs_only_the_video(caplog):
    folder = train(small("ppo", *toy("Painted", length=4, broken=True), "video.enabled=auto"))
    assert folder.result().status == "finished"
    assert "no screen" in caplog.text
    assert not list(folder.videos.glob("*"))


def test_asking_for_a_video_that_cannot_be_made_is_refused():
    with pytest.raises(UsageError, match="no rgb_array render mode"):
        train(small("ppo", *toy("Counter"), "video.enabled=true"))


def test_a_broken_off_recording_leaves_no_file(tmp_path):
    with pytest.raises(KeyError), recording(tmp_path / "clip.mp4", 30) as append:
        append(torch.zeros(8, 8, 3, dtype=torch.uint8))
        raise KeyError
    assert not list(tmp_path.iterdir())
