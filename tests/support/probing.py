"""Run a probe on a learner inside this process, which takes a tenth of the time that a job does."""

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


def play(task, learn, seed=1):
    """The trace of `learn(make_env)` on a task."""
    spec = importlib.util.spec_from_file_location("rlrun_probe_env", INJECTED / "rlrun_probe_env.py")
    module = importlib.util.module_from_spec(spec)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, RLRUN_PROBE=folder),
        mock.patch.dict("sys.modules", rlrun_probe_env=module),
        mock.patch.dict(gym.registry),
    ):
        Path(folder, "task.json").write_text(json.dumps(task.to_json() | {"env_id": ENV_ID, "seed": seed}))
        spec.loader.exec_module(module)
        module.register()
        learn(lambda: gym.make(ENV_ID))
        return read_trace(Path(folder), task.action_size)


def reading(name, actions="discrete", claims=None, steps=8000, learn=toy_learner.train, **settings):
    """What one seed of a probe makes of `learn(env, seed, steps, **settings)`."""
    probe = PROBES[name](ProbeOptions(steps=steps, **claims or {}), actions)
    traces = [
        play(probe.task(run), lambda make, run=run: learn(make(), probe.seed(1, run), steps, **settings))
        for run in range(probe.runs)
    ]
    return probe.read([trace[: probe.clear_at(trace)] for trace in traces])
