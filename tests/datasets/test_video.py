import gymnasium as gym
import h5py
import numpy as np
import pytest

from rlrun.config.compose import load_config
from rlrun.config.dataset import minari_folder
from rlrun.datasets.opening import open_dataset
from rlrun.datasets.video import Clip, frames_key, record_dataset_video, sampled_slices
from rlrun.errors import UsageError
from tests.support.datasets import by_minari, collected, d4rl_file
from tests.support.program import rlrun
from tests.support.training import toy
from tests.support.video import decode


def steps_shown(path, x=0, y=0):
    """A Painted frame's brightness tells its step."""
    return (decode(path)[0][:, y + 5, x + 5, 0] / 40).round().tolist()


@pytest.mark.parametrize("stored", [True, False])
def test_episodes_and_slices_are_shown_in_turn_or_tiled(stored, tmp_path):
    dataset = open_dataset(name := collected(*toy("Painted", length=4), frame_size=99 if stored else None))
    options = {"key": frames_key(dataset, 0, None), "env": load_config([f"dataset.id={name}"]).env}
    assert options["key"] == ("infos/pixels" if stored else None)
    clips = [Clip(0), Clip(1, 1, 2)]
    assert record_dataset_video(dataset, clips, tmp_path / "a.mp4", **options).drifts == {}
    assert steps_shown("a.mp4") == [0, 1, 2, 3, 4, 1, 2] and decode("a.mp4")[1] == pytest.approx(12)
    record_dataset_video(dataset, clips, tmp_path / "b.mp4", tile=True, **options)
    assert (steps_shown("b.mp4"), steps_shown("b.mp4", x=47)) == ([0, 1, 2, 3, 4], [1, 2, 2, 2, 2])


def test_frames_are_found_under_any_nested_key():
    env = gym.make("tests.support.envs:Painted-v0", length=3, render_mode="rgb_array")
    name = by_minari(gym.wrappers.AddRenderObservation(env, render_only=False, render_key="camera"))
    dataset = open_dataset(name)
    assert {frames_key(dataset, 0, key) for key in (None, "camera", "observations.camera")} == {"observations/camera"}
    with pytest.raises(UsageError, match="observations/camera"):
        frames_key(dataset, 0, "kamera")
    rlrun("dataset", "render", name, "--out", "a.mp4", "--episodes", "0-1", "--key", "camera")
    assert steps_shown("a.mp4") == [0, 1, 2, 3] * 2
    deep = d4rl_file(**{"infos/rig/left": np.zeros((12, 16, 16, 3), np.uint8)})
    assert frames_key(open_dataset(deep), 0, "left") == "infos/rig/left"


def test_a_replay_that_drifts_says_where():
    name = by_minari(gym.make("Pendulum-v1", max_episode_steps=8))
    with h5py.File(minari_folder(name) / "data/main_data.hdf5", "a") as file:
        file["episode_1/actions"][3] += 1
    done = rlrun("dataset", "render", name, "--out", "a.mp4", "--episodes", "0,1")
    assert "episode 1 drifts from the stored observations at step 4" in done.stderr and "episode 0" not in done.stderr
    assert "with drift" in done.stdout and len(decode("a.mp4")[0]) == 18


def test_slices_stay_inside_the_chosen_episodes():
    clips = sampled_slices(open_dataset(d4rl_file()), [0, 2], count=200, steps=3, seed=0)
    lengths = {0: 5, 2: 4}
    assert set(clips) == {Clip(e, start, min(3, n - start)) for e, n in lengths.items() for start in range(n)}


def test_a_dataset_without_frames_or_environment_says_what_to_add():
    assert "env=" in rlrun("dataset", "render", d4rl_file(), "--out", "a.mp4", expect=2).stderr
