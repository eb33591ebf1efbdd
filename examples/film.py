"""Film four carts side by side, but only from a saved moment on: python examples/film.py carts.gif"""

import sys

from rlrun.config.compose import load_config
from rlrun.envs.batched import BatchedEnv, training_seeds
from rlrun.envs.recorder import VideoRecorder
from rlrun.envs.rendering import RenderTransform


def push_under_the_pole(present):
    return present["observation"][:, 2] > 0


def switch_rendering(part):
    if isinstance(part, RenderTransform):
        part.switch()


settings = load_config(["env=cartpole"]).env
with BatchedEnv(settings, 4, training_seeds(0), transforms=[RenderTransform(enabled=False)], render=True) as env:
    env.rollout(20, push_under_the_pole)  # nothing is rendered
    saved = env.state()
    unfilmed = env.rollout(20, push_under_the_pole)

    env.apply(switch_rendering)
    with VideoRecorder(sys.argv[1], skip=2) as recorder:
        filmed = env.rollout(20, push_under_the_pole, callback=recorder, state=saved)

print(f"{recorder.frames} frames. The same steps both times: {filmed['observation'].equal(unfilmed['observation'])}")
