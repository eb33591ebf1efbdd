import gc
import tracemalloc

import numpy as np
import pytest
import torch

from rlrun.envs.recorder import VideoRecorder
from rlrun.envs.rendering import RenderTransform, rendering_problem
from rlrun.errors import UsageError
from rlrun.training.core.collector import Collector
from tests.support.program import lacking
from tests.support.training import batched, small, toy, trainer
from tests.support.video import decode


@pytest.mark.parametrize("workers", [0, 2])
def test_frames_enter_the_rollout_with_the_true_last_frame(workers):
    overrides = small("ppo", *toy("Painted", length=3))
    with batched(
        [*overrides, f"env.workers={workers}"], 2, transforms=[RenderTransform(("a", "b"))], render=True
    ) as env:
        collector = Collector(trainer(overrides).agent, env, np.random.default_rng(0))
        collector.collect()
    assert collector.rollout["a", "b"].shape == (8, 2, 33, 47, 3)
    assert collector.rollout["a", "b"][:5, 1, 0, 0, 0].tolist() == [0, 40, 80, 0, 40]
    assert collector.rollout["next", "a", "b"][:5, 1, 0, 0, 0].tolist() == [40, 80, 120, 40, 80]


def test_switched_off_it_never_renders():
    def switch(part):
        if isinstance(part, RenderTransform):
            part.switch()

    env = batched(toy("Painted", broken=True), transforms=[RenderTransform(enabled=False)], render=True)
    assert "pixels" not in env.rollout(2, lambda _: 0)
    env.simulator.envs[0].unwrapped.broken = False
    assert env.apply(switch).rollout(2, lambda _: 0)["pixels"][:, 0, 0, 0, 0].tolist() == [80, 120]
    env.simulator.envs[0].unwrapped.broken = True
    assert "pixels" not in env.apply(switch).rollout(2, lambda _: 0)


def test_a_rollout_calls_back_after_each_step_and_starts_from_a_saved_state():
    env, seen = batched(["env=cartpole"], 2), []

    def policy(present):
        return present.set("action", (present["observation"][:, 2] > 0).long())

    env.rollout(5, policy)
    saved = env.state()
    first = env.rollout(60, policy, callback=lambda given, transition: seen.append((given, transition)))
    assert first["next", "terminated"].any()
    assert all(given is env for given, _ in seen) and (torch.stack([each for _, each in seen]) == first).all()
    assert (env.rollout(60, policy, state=saved) == first).all()


def test_two_mujoco_environments_each_get_their_own_picture():
    def opened(name, count):
        small_frames = [f"env={name}", "env.kwargs.width=64", "env.kwargs.height=64"]
        return batched(small_frames, count, transforms=[RenderTransform()], render=True)

    if problem := rendering_problem(batched(["env=hopper"]).description):
        lacking(problem)
    with opened("hopper", 1) as alone:
        expected = alone.rollout(4, lambda _: 0.5)["pixels"][:, 0]
    with opened("hopper", 2) as pair:
        with opened("halfcheetah", 1):
            early = pair.rollout(2, lambda _: 0.5)
        gc.collect()
        late = pair.rollout(2, lambda _: 0.5)
    assert torch.equal(torch.cat([early, late])["pixels"][:, 0], expected) and expected.float().std() > 10


@pytest.mark.parametrize("name", ["clip.mp4", "clip.gif"])
def test_a_batch_is_tiled_and_skipped_frames_keep_real_time(name):
    with VideoRecorder(name, skip=2, max_frames=3) as recorder:
        env = batched(toy("Painted"), 3, transforms=[RenderTransform()], render=True)
        env.rollout(6, lambda _: 0, callback=recorder)
    frames, rate = decode(name)
    assert frames.shape == (3, 66, 94, 3) and rate == pytest.approx(6, rel=0.05)
    np.testing.assert_allclose(frames[:, 50, 20, 0], [0, 80, 160], atol=5)
    assert frames[-1, 50, 70, 0] < 5  # the fourth tile is empty


@pytest.mark.parametrize(
    "frame",
    [
        np.full((33, 47), 128, np.uint8),
        np.full((33, 47, 1), 0.5),
        np.full((33, 47, 4), 128.0, np.float32),
        torch.full((3, 33, 47), 0.5),
    ],
)
def test_grey_float_and_odd_sized_frames_are_taken(frame):
    with VideoRecorder("clip.mp4") as recorder:
        recorder.add(frame)
    frames, _ = decode("clip.mp4")
    assert frames.shape == (1, 34, 48, 3) and abs(frames.astype(int) - 128).max() < 4


def test_a_fast_gif_drops_frames_and_keeps_real_time():
    with VideoRecorder("clip.gif", fps=125) as recorder:
        for shade in range(125):
            recorder.add(np.full((9, 9), shade, np.uint8))
    frames, rate = decode("clip.gif")
    assert rate <= 50 and len(frames) / rate == pytest.approx(1, abs=0.05)


def test_a_gif_keeps_its_colours():
    with VideoRecorder("clip.gif") as recorder:
        for colour in ([250, 10, 100], [5, 200, 30]):
            recorder.add(np.full((9, 9, 3), colour, np.uint8))
    assert decode("clip.gif")[0][:, 4, 4].tolist() == [[250, 10, 100], [5, 200, 30]]


def test_the_recorder_holds_no_frames():
    with VideoRecorder("clip.mp4") as recorder:
        env = batched(toy("Painted", length=2), transforms=[RenderTransform(), recorder], render=True)
        tracemalloc.start()
        while len(env.finished) < 500:
            env.step()
            env.advance()
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
        tracemalloc.stop()
    assert sum(trace.size for trace in held.traces) < 10 * 33 * 47 * 3
    assert len(decode("clip.mp4")[0]) == 1001


def test_a_broken_off_recording_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="changed their size"), VideoRecorder("clip.mp4") as recorder:
        recorder.add(np.zeros((8, 8, 3)))
        recorder.add(np.zeros((6, 8, 3)))
    assert not list(tmp_path.iterdir())
    with pytest.raises(UsageError, match=r"ends in \.mp4 or \.gif"):
        VideoRecorder("clip.avi")


@pytest.mark.parametrize(
    ("overrides", "follows"),
    [
        (["env=hopper"], True),
        (["env=halfcheetah"], True),
        (["env=walker2d"], True),
        (["env=ant"], True),
        (["env=hopper", "env.kwargs.camera_id=-1"], False),
        (["env=hopper", "env.kwargs.default_camera_config={distance:4}"], False),
    ],
)
def test_a_robot_that_runs_off_stays_in_the_picture_unless_a_camera_is_chosen(overrides, follows):
    with batched([*overrides, "env.kwargs.width=64", "env.kwargs.height=64"], 1, render=True) as env:
        if problem := rendering_problem(env.description):
            lacking(problem)
        env.simulator.render(0)  # a fixed camera is aimed at its first frame
        robot = env.simulator.envs[0].unwrapped
        robot.set_state(robot.init_qpos + 10 * np.eye(robot.model.nq)[0], robot.init_qvel)
        red, _, blue = env.simulator.render(0).astype(int).transpose(2, 0, 1)
    assert ((red - blue > 25).sum() > 10) == follows  # the robots are brown, and nothing else is
