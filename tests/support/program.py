"""Run rlrun as a user would."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
RLRUN = [sys.executable, "-m", "rlrun"]

# A real training run that takes a fraction of a second once torch is imported.
TINY_RUN = ["train.frames=512", "algo.hidden=[8]", "eval.episodes=1", "video.enabled=false", "logger=none"]


def rlrun(*arguments, expect=0, cwd=None, env=None, timeout=600):
    """Run one command and check its exit code. `env` is added to this process's variables."""
    done = subprocess.run(
        [*RLRUN, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert expect is None or done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def lacking(reason):
    """Skip for want of a system package. CI installs them all, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def workflow_step(script, expect=0, **variables):
    """Run a step of a GitHub workflow as its runner would. The job's summary goes to summary.md."""
    variables |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "summary.md"}
    done = subprocess.run(["bash", "-e", "-c", script], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout
