"""Records with every kind of verdict, judged by the real decision code, with curves and videos."""

import functools
import math
import random
from dataclasses import replace

import av
import numpy as np

from rlrun.release.record.model import Commit, Conditions, Criteria
from rlrun.release.verdict.decision import judge
from tests.support.releases import World, at_first, crash, noisy

HOSTILE = "<script>alert(1)</script> | *a* `b` [c](http://example.invalid) @you &amp; :x: \x1b[2J ../é"


class _WithVideos(World):
    odd_name = ""

    def trial(self, request, interleaved=False):
        trial = super().trial(request, interleaved)
        if trial.score is None:
            return trial
        rng = random.Random(trial.fingerprint)
        pace = rng.uniform(3, 7)
        start = min(0, 5 * trial.score)
        curve = [
            (5000 * i, start + (trial.score - start) * (1 - math.exp(-pace * (i / 20) ** 1.5)) * rng.gauss(1, 0.02))
            for i in range(1, 20)
        ]
        videos = [f"{request.revision.tag}/clip.mp4"] if request.case in ("sac_pendulum", "ppo_cartpole") else []
        moved = (request.revision.tag, request.case) == ("v0.10", "sac_pendulum")
        entropy = [round(rng.gauss(-(1 if moved else 6) * min(part / 4, 1), 0.1), 3) for part in range(8)]
        metrics = {f"entropy {self.odd_name}": entropy, "loss/q" if moved else "loss/critic": [1.0] * 8}
        return replace(trial, curve=[*curve, (100_000, trial.score)], metrics=metrics, videos=videos)


def _conditions(tag, name):
    last = tag == "v0.10"
    return Conditions(
        task={"frames": 200 if last and name == "ppo_hopper" else 100},
        settings={"algo.gamma": 0.9 if last and name == "sac_pendulum" else 0.99},
        packages={"torch": "2.14.1" if last else "2.13.0"},
        watched={"hyper.yml": f"lr: {1e-2 if last else 1e-3}\n```\n</pre>\n"} if name == "their_td3" else {},
    )


@functools.cache
def showcase(odd_name="ppo_reacher"):
    """Three releases. In the last, one case each regresses, crashes, is slower, improves, comes and goes."""
    healthy = {
        "ppo_cartpole": noisy(490, 6),
        "sac_pendulum": noisy(-160, 15),
        "dqn_acrobot": noisy(-90, 3),
        "their_td3": noisy(4000, 900),
        "ppo_hopper": noisy(2200, 200),
        "sac_ant": noisy(3000, 80),
        odd_name: noisy(-5, 0.2),
    }
    last = healthy | {
        "sac_pendulum": noisy(-520, 90),
        odd_name: at_first([-5.1, -4.9, -5.0, -5.2], crash),
        "sac_ant": noisy(3900, 80),
        "dqn_pong": noisy(18, 1),
    }
    earlier = healthy | {"a2c_cartpole": noisy(400, 20)}
    world = _WithVideos(**{"v0.8": earlier, "v0.9": earlier, "v0.10": last})
    world.odd_name = odd_name
    world.seconds = lambda it, _: (
        (41 if (it.revision.tag, it.case) == ("v0.10", "dqn_acrobot") else 30) + it.index % 3 / 5
    )
    records = []
    for tag in world.releases:
        screened = world.screened(tag)
        criteria = {"sac_pendulum": Criteria(random=-1200, floor=-700), "their_td3": Criteria(max_confirm_seeds=4)}
        cases = {
            name: replace(case, conditions=_conditions(tag, name), criteria=criteria.get(name, case.criteria))
            for name, case in screened.cases.items()
        }
        record = replace(
            screened, cases=cases, commit="c0ffee1" + "0" * 33, suite="quick", created="2026-03-01T10:00:00Z"
        )
        records.append(judge(record, records[-1] if records else None, world))
    commits = [
        Commit(id="c0ffee1" + "0" * 33, subject=f"Tune {odd_name}"),
        Commit(id="a" * 40, subject="Lower the discount"),
    ]
    return [*records[:-1], replace(records[-1], commits=commits, commit_count=2)]


def write_clips(runs, records):
    for shade, record in enumerate(records):
        (runs / record.tag).mkdir(parents=True)
        with av.open(runs / record.tag / "clip.mp4", "w") as container:
            stream = container.add_stream("libx264", rate=10, width=96, height=64, pix_fmt="yuv420p")
            frame = av.VideoFrame.from_ndarray(np.full((64, 96, 3), 80 * shade, np.uint8), format="rgb24")
            for image in [frame] * 5 + [None]:
                container.mux(stream.encode(image))
