"""Record a video of a policy. It is rendered in a worker process, so not even a renderer's crash costs the run."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from rlrun.config.schema import RunConfig
from rlrun.envs.batched import BatchedEnv, evaluation_seeds
from rlrun.envs.rendering import RenderTransform
from rlrun.training.agent import Agent
from rlrun.training.inference.play import evaluated, play
from rlrun.training.rng import separate_globals


def record_video(agent: Agent, config: RunConfig, path: Path, poll: Callable[[], None] = lambda: None) -> None:
    """Record the first `video.episodes` evaluation episodes side by side. One that has ended holds its last frame."""
    from rlrun.envs.recorder import VideoRecorder  # PyAV takes memory that a run without video never needs

    video, rendering = config.video, RenderTransform()
    settings = dataclasses.replace(config.env, workers=0)
    seeds = evaluation_seeds(video.episodes)
    with (
        separate_globals("evaluation"),
        BatchedEnv(settings, video.episodes, seeds, transforms=[rendering], render=True, isolated=True) as env,
        VideoRecorder(path, env.description.fps, skip=video.skip, max_frames=video.max_frames) as recorder,
        evaluated(agent, env, config.eval.greedy) as actor,
    ):
        shown, playing = env.transition["pixels"].clone(), set(range(video.episodes))

        def before_step() -> None:
            poll()
            rendering.switch(recorder.keeps_next)

        recorder.add(shown)
        transitions = play(env, actor, before_step, checked=False)  # a video may show what led to a NaN
        while playing and not recorder.full:
            next(transitions)
            for episode in playing if rendering.enabled else ():
                shown[episode] = env.transition["next", "pixels"][episode]
            recorder.add(shown)
            playing -= {episode.env for episode in env.ending_episodes()}
