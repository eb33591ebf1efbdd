"""Record a video of a dataset's episodes or slices of them, from stored frames or by replaying them."""

import contextlib
import dataclasses
import logging
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlrun.config.schema import EnvSettings
from rlrun.datasets.episodes import Dataset, Episode, leaves
from rlrun.datasets.translation import Reader
from rlrun.envs.batched import BatchedEnv
from rlrun.envs.images import as_rgb
from rlrun.envs.recorder import VideoRecorder
from rlrun.envs.rendering import rendering_problem
from rlrun.errors import UsageError, unknown

log = logging.getLogger(__name__)

MAX_TILES = 16
_MIN_SIDE = 8  # of an array that is taken for an image unasked
_DRIFT = 1e-3  # of an observation's size, or of 1 if that is larger
_IMAGE_DRIFT = 8  # mean difference in grey levels, which JPEG stays under

Frames = Generator[NDArray[np.uint8], None, None]


class Clip(NamedTuple):
    episode: int
    start: int = 0
    steps: int | None = None  # None: to the episode's end, with its last observation


def sampled_slices(dataset: Dataset, episodes: Sequence[int], count: int, steps: int, seed: int) -> list[Clip]:
    """Every step of these episodes is as likely to start one. A slice is cut short by its episode's end."""
    lengths = np.array([len(episode) for episode in dataset.read(episodes, infos=False)])
    ends = lengths.cumsum()
    starts = np.random.default_rng(seed).integers(ends[-1], size=count)
    owners = np.searchsorted(ends, starts, side="right")
    placed = zip(owners.tolist(), (starts - (ends - lengths)[owners]).tolist(), strict=True)
    return [Clip(episodes[owner], start, min(steps, int(lengths[owner]) - start)) for owner, start in placed]


def _images(episode: Episode) -> dict[str, NDArray[Any]]:
    columns = leaves({"infos": episode.infos, "observations": episode.observations})
    return {"/".join(path): column for path, column in columns if column.ndim in (3, 4)}


def frames_key(dataset: Dataset, episode: int, asked: str | None) -> str | None:
    """Where the frames are, as a path such as infos/pixels. The start of the path may be left out."""
    found = _images(next(dataset.read([episode])))
    if asked is None:
        return next((name for name, it in found.items() if sorted(it.shape[1:])[-2] >= _MIN_SIDE), None)
    for wanted in (asked, asked.replace(".", "/")):
        for name in found:
            if name == wanted or name.endswith(f"/{wanted}"):
                return name
    raise unknown("key of frames", asked, found) if found else UsageError(f"{dataset.id} stores no frames.")


def _stored(episode: Episode, clip: Clip, key: str) -> Frames:
    if (column := _images(episode).get(key)) is None:
        raise UsageError(f"Episode {clip.episode} has no frames under {key}.")
    for frame in column[clip.start :][: clip.steps]:
        stacked = frame.ndim == 3 and frame.shape[2] > 4  # channels first, with the newest frame last
        try:
            yield as_rgb(frame[-1 if len(frame) % 3 else -3 :] if stacked else frame)
        except ValueError as error:
            raise UsageError(f"Cannot show {key}: {error}.") from None


class _Replay:
    def __init__(self, dataset: Dataset, settings: EnvSettings, recorder: VideoRecorder) -> None:
        self._dataset, self._settings, self._recorder = dataset, dataclasses.replace(settings, workers=0), recorder
        self.drifts: dict[int, int] = {}  # episode -> the first step that differs

    def frames(self, episode: Episode, clip: Clip) -> Frames:
        with BatchedEnv(self._settings, 1, lambda *_: episode.seed or 0, render=True) as env:
            if problem := rendering_problem(env.description):
                raise UsageError(f"{self._dataset.id} stores no frames, and it cannot be replayed: {problem}.")
            self._recorder.fps = self._recorder.fps or env.description.fps
            reader, arrays = Reader(self._dataset, env, self._settings), env.simulator.arrays
            stored, actions, observed = reader.observations(episode), reader.actions(episode), arrays.observation
            for step in range(len(episode) + 1 if clip.steps is None else clip.start + clip.steps):
                if step:
                    arrays.action[0] = actions[step - 1]
                    env.step()  # without `advance`, which would reset an episode that has drifted to an end
                    observed = arrays.next_observation
                known = episode.knows_last or step < len(episode)
                if known and clip.episode not in self.drifts and _differ(observed[0], stored[step]):
                    self.drifts[clip.episode] = step
                    cause = "It has no seed. " if episode.seed is None else ""
                    log.warning(
                        "The replay of episode %d drifts from the stored observations at step %d. %s"
                        "From there on, the video is not what was recorded.", clip.episode, step, cause
                    )  # fmt: skip
                if step >= clip.start:
                    yield env.simulator.render(0)


def _differ(replayed: NDArray[Any], stored: NDArray[Any]) -> bool:
    if stored.dtype == np.uint8:
        return bool(np.abs(replayed.astype(np.int16) - stored).mean() > _IMAGE_DRIFT)
    return not np.allclose(replayed, stored, rtol=_DRIFT, atol=_DRIFT)


class DatasetVideo(NamedTuple):
    frames: int
    drifts: dict[int, int]


def record_dataset_video(
    dataset: Dataset,
    clips: Sequence[Clip],
    path: Path,
    *,
    key: str | None,
    env: EnvSettings | None,
    tile: bool = False,
    fps: float | None = None,
) -> DatasetVideo:
    """With no `key`, the clips are replayed in `env`."""
    if tile and len(clips) > MAX_TILES:
        raise UsageError(f"At most {MAX_TILES} clips can be tiled, and these are {len(clips)}.")
    if key is None and env is None:
        raise UsageError(f"{dataset.id} has no frames and names no environment. Add one, such as env=hopper.")
    fps = fps or (dataset.source or {}).get("fps")
    try:
        with VideoRecorder(path, fps) as recorder, contextlib.ExitStack() as stack:
            replay = _Replay(dataset, env, recorder) if key is None and env is not None else None

            def streams() -> Iterator[Frames]:
                episodes = dataset.read([clip.episode for clip in clips], infos=replay is None)
                for clip, episode in zip(clips, episodes, strict=True):
                    frames = replay.frames(episode, clip) if replay else _stored(episode, clip, str(key))
                    yield stack.enter_context(contextlib.closing(frames))

            recorder.add_clips(streams(), tile)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return DatasetVideo(recorder.frames, replay.drifts if replay else {})
