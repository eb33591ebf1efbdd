"""Film four carts side by side, but only from a saved moment on: python examples/film.py carts.gif"""

import sys

from rlrun import RenderTransform, VideoRecorder, make_env


def push_under_the_pole(present):
    return present["observation"][:, 2] > 0


def switch_rendering(part):
    if isinstance(part, RenderTransform):
        part.switch()


with make_env("env=cartpole", num_envs=4, transforms=[RenderTransform(enabled=False)]) as env:
    env.rollout(20, push_under_the_pole)  # nothing is rendered
    saved = env.state()
    unfilmed = env.rollout(20, push_under_the_pole)

    env.apply(switch_rendering)
    with VideoRecorder(sys.argv[1], skip=2) as recorder:
        filmed = env.rollout(20, push_under_the_pole, callback=recorder, state=saved)

print(f"{recorder.frames} frames. The same steps both times: {filmed['observation'].equal(unfilmed['observation'])}")
