"""Create one Gymnasium environment from its settings, or say what is wrong with them."""

import importlib
import importlib.util
import logging
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlrun.config.schema import EnvSettings
from rlrun.errors import UsageError, require_extra, unknown

log = logging.getLogger(__name__)


def import_user_module(name: str, key: str) -> Any:
    """Import a module that the config names, also from the working directory, as `python -m` would."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise UsageError(f"{key}: cannot import {name!r}: {type(error).__name__}: {error}") from error


def find_spec(env_id: str) -> gym.envs.registration.EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        import_user_module(module, "env.id")
    elif name.startswith("ALE/") or "NoFrameskip-" in name:
        require_extra("ale_py", "atari", name)
        importlib.import_module("ale_py")  # registers its environments
    versions = [spec for spec in gym.registry.values() if spec.id.rpartition("-v")[0] == name]
    if name not in gym.registry and not versions:
        raise unknown("environment id", name, gym.registry)
    return gym.registry.get(name) or max(versions, key=lambda spec: spec.version or 0)


def make_env(settings: EnvSettings, render: bool = False) -> gym.Env[Any, Any]:
    spec = find_spec(settings.id)
    if "mujoco" in str(spec.entry_point):
        require_extra("mujoco", "mujoco", spec.id)
        # Without a handler, MuJoCo prints its warnings and writes MUJOCO_LOG.TXT into the working directory.
        importlib.import_module("mujoco").set_mju_user_warning(_log_mujoco_warning)
    kwargs = settings.kwargs | ({"render_mode": "rgb_array"} if render else {})
    try:
        return gym.make(spec.id, max_episode_steps=settings.max_episode_steps, disable_env_checker=True, **kwargs)
    except Exception as error:
        cause = str(error).partition(" was raised from the environment creator")[0]
        raise UsageError(f"Cannot create {settings.id}: {type(error).__name__}: {cause}") from error


def _log_mujoco_warning(message: str) -> None:
    log.log(logging.DEBUG if "deprecated" in message else logging.WARNING, "MuJoCo: %s", message)
