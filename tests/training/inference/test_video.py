import numpy as np
import pytest

from rlrun.envs import gl
from rlrun.envs.rendering import rendering_problem
from rlrun.errors import UsageError
from rlrun.training.inference.load import evaluate_run
from tests.support.program import lacking
from tests.support.training import batched, interrupt, outcome, small, toy, train
from tests.support.video import decode


def test_a_run_films_one_whole_episode_at_its_own_frame_rate():
    folder = train(small("ppo", *toy("Painted", length=4), "video.enabled=auto"))
    frames, rate = decode(folder.videos / "final.mp4")
    assert (frames.shape, rate) == ((5, 34, 48, 3), pytest.approx(12))
    np.testing.assert_allclose(frames.mean((1, 2, 3)), [0, 40, 80, 120, 160], atol=3)


def test_episodes_are_filmed_side_by_side_and_one_that_has_ended_stands_still(tmp_path):
    folder = train(small("ppo", *toy("PaintedUneven"), "train.frames=16"))
    evaluate_run(folder, video=tmp_path / "clip.gif", overrides=["video.episodes=4"])
    frames, _ = decode("clip.gif")
    assert frames[:, ::33, ::47, 0].reshape(5, 4).T.tolist() == [
        [40 * min(t, n) for t in range(5)] for n in range(1, 5)
    ]


@pytest.mark.parametrize("env", ["cartpole", "halfcheetah", "pong", "brax_inverted_pendulum"])
def test_the_second_clip_of_a_real_environment_moves_too(env):
    short = ("train.frames=32", "eval.every=0", "env.max_episode_steps=20", "video.max_frames=6", "video.skip=3")
    overrides = small("ppo", f"env={env}", *short, "video.enabled=true", "video.every=16")
    with batched(overrides, 2) as opened:
        if problem := rendering_problem(opened.description):
            lacking(problem)
    clips = sorted(train(overrides).videos.iterdir())
    assert [clip.name for clip in clips] == ["at-000000000016.mp4", "final.mp4"]
    for clip in clips:
        frames, _ = decode(clip)
        assert 1 < len(frames) <= 6 and frames[0].std() > 10
        assert (np.abs(frames[0].astype(int) - frames[-1]) > 50).any()


def test_filming_on_the_way_changes_no_result_and_survives_a_stop():
    overrides = small("dqn", *toy("Speckled", length=5))
    filmed = [*overrides, "video.enabled=true", "video.every=250"]
    interrupt(filmed, 300)
    assert outcome(folder := train(filmed)) == outcome(train(overrides, "unfilmed"))
    assert sorted(clip.stem for clip in folder.videos.iterdir()) == ["at-000000000256", "at-000000000512", "final"]


@pytest.mark.parametrize(("broken", "cause"), [("true", "no screen"), ("crash", "killed by SIGSEGV")])
def test_a_renderer_that_fails_or_crashes_costs_only_the_video(broken, cause, caplog):
    folder = train(small("ppo", *toy("Painted", length=4, broken=broken), "video.enabled=auto"))
    assert folder.result().status == "finished"
    assert cause in caplog.text
    assert not list(folder.videos.glob("*"))


def test_asking_for_a_video_that_cannot_be_made_is_refused():
    with pytest.raises(UsageError, match="no rgb_array render mode"):
        train(small("ppo", *toy("Counter"), "video.enabled=true"))


def test_without_egl_osmesa_is_chosen_and_renders(monkeypatch):
    for name in ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "/nonexistent")  # the library is there, but has no driver
    monkeypatch.setattr(gl, "_works", gl._works.__wrapped__)
    if not gl._works("osmesa"):
        lacking("no OSMesa")
    assert gl.backend() == "osmesa"
    folder = train(small("ppo", "env=hopper", "train.frames=16", "video.enabled=auto", "video.max_frames=2"))
    assert decode(folder.videos / "final.mp4")[0].std() > 10
