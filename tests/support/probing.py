"""Run a probe on a learner inside this process, which takes a tenth of the time that a job does."""

import contextlib
import functools
import importlib.util
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import gymnasium as gym

import rlrun.probes
from rlrun.probes.catalog import PROBES
from rlrun.probes.options import ENV_ID, ProbeOptions
from rlrun.probes.trace import read_trace
from tests.support import toy_learner

INJECTED = Path(rlrun.probes.__file__).parent / "injected"


class AnsweredError(Exception):
    pass


class UntilClear(gym.Wrapper):
    def __init__(self, env, is_clear):
        super().__init__(env)
        self.is_clear, self.steps = is_clear, 0

    def step(self, action):
        self.steps += 1
        if self.steps % 2000 == 0 and self.is_clear(self.steps - 2001):
            raise AnsweredError
        return self.env.step(action)


def play(probe, run, learn):
    """The trace of `learn(env, seed)` in one run of a probe, up to where its answer is clear."""
    task = probe.task(run)
    spec = importlib.util.spec_from_file_location("rlrun_probe_env", INJECTED / "rlrun_probe_env.py")
    module = importlib.util.module_from_spec(spec)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, RLRUN_PROBE=folder),
        mock.patch.dict("sys.modules", rlrun_probe_env=module),
        mock.patch.dict(gym.registry),
    ):
        Path(folder, "task.json").write_text(json.dumps(task.to_json() | {"env_id": ENV_ID, "seed": 1}))
        spec.loader.exec_module(module)
        module.register()
        trace = functools.partial(read_trace, Path(folder), task.action_size)
        with contextlib.suppress(AnsweredError):
            learn(UntilClear(gym.make(ENV_ID), lambda after: probe.clear_at(trace(), after)), probe.seed(1, run))
        return trace()[: probe.clear_at(trace())]


def reading(name, actions="discrete", claims=None, steps=50_000, learn=toy_learner.train, **settings):
    """What one seed of a probe makes of `learn(env, seed, steps, **settings)`."""
    probe = PROBES[name](ProbeOptions(steps=steps, **claims or {}), actions)
    learn = functools.partial(learn, steps=steps, **settings)
    return probe.read([play(probe, run, learn) for run in range(probe.runs)])
