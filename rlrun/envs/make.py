"""Open the simulator that a config describes, or say what is wrong with the config."""

import contextlib
import dataclasses
import functools
import importlib
import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlrun.config.schema import EnvSettings
from rlrun.config.transforms import TransformSpec
from rlrun.envs.adapters.classic_control import DYNAMICS, ClassicControlSimulator
from rlrun.envs.adapters.gymnasium import GymnasiumSimulator, Wrapper
from rlrun.envs.adapters.pettingzoo import PettingZooSimulator
from rlrun.envs.model import Model, unrestorable
from rlrun.envs.observing import CHANGES, Observed
from rlrun.envs.simulator import Simulator
from rlrun.envs.workers import Workers
from rlrun.errors import UsageError, require_extra, unknown
from rlrun.native.compiler import CompilerError

if TYPE_CHECKING:
    import torch

BRAX, DM_CONTROL, PETTINGZOO, VMAS = "brax/", "dm_control/", "pettingzoo/", "vmas/"
IN_ONE_CALL = (BRAX, VMAS)  # these step a whole batch at once, on any device
TEAMS = (PETTINGZOO, VMAS)


def import_user_module(name: str, key: str) -> Any:
    """Import a module that the config names, also from the working directory, as `python -m` would."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise UsageError(f"{key}: cannot import {name!r}: {type(error).__name__}: {error}") from error


def import_user_object(path: str, key: str) -> Any:
    """What `package.module.Name` or `package.module:Name` stands for, or None."""
    module, _, name = path.replace(":", ".").rpartition(".")
    return getattr(import_user_module(module, key), name, None) if module else None


def require_one_agent(settings: EnvSettings, purpose: str) -> None:
    if settings.id.startswith(TEAMS):
        raise UsageError(f"{purpose} is for one agent, and {settings.id} has a team.")


def open_simulator(
    settings: EnvSettings,
    count: int,
    *,
    render: bool = False,
    isolated: bool = False,
    as_arrays: bool = False,
    gpu: "torch.device | None" = None,
) -> Simulator:
    """With `isolated` it runs in a worker whatever `env.workers` says, so that its crash is only an exception.

    Only Brax and VMAS can use a `gpu`.
    """
    if settings.from_pixels:
        require_one_agent(settings, "env.from_pixels=true")
    if as_arrays and steps_as_arrays(settings):
        return _build(functools.partial(_array_simulator, settings), settings, count)
    build = functools.partial(_build, _adapter(settings, render or settings.from_pixels, gpu), settings)
    workers = min(max(settings.workers, isolated), count)
    return Workers(build, count, workers, settings.worker_timeout_seconds) if workers else build(count)


def is_classic_control(settings: EnvSettings) -> bool:
    """Whether it is one of Gymnasium's classic-control tasks, with no wrapper, pixels or workers."""
    is_gymnasium = not settings.id.startswith((*IN_ONE_CALL, PETTINGZOO))
    if not is_gymnasium or settings.from_pixels or settings.workers or settings.listed("wrapper"):
        return False
    spec = _find_spec(settings)
    plain = not spec.additional_wrappers and "render_mode" not in spec.kwargs | settings.kwargs
    return plain and spec.entry_point in DYNAMICS


def steps_as_arrays(settings: EnvSettings) -> bool:
    """Whether it `is_classic_control`, and its steps as arrays compile and are those of the installed Gymnasium."""
    if not is_classic_control(settings):
        return False
    try:
        with contextlib.closing(_array_simulator(settings, 1)) as simulator:
            return simulator.matches_gymnasium()
    except (CompilerError, AttributeError, KeyError):  # the last two, if this Gymnasium has other names
        return False


def _array_simulator(settings: EnvSettings, count: int) -> ClassicControlSimulator:
    return ClassicControlSimulator(GymnasiumSimulator(settings, _find_spec(settings), (), False, 1), count)


def open_model(settings: EnvSettings) -> Model:
    """For a search. It refuses an environment that cannot be saved and restored."""
    simulator = _adapter(settings, render=False)(1)
    with contextlib.closing(simulator):
        if not isinstance(simulator, GymnasiumSimulator):
            raise unrestorable(settings.id, "its library runs it as one batch")
        simulator.reset([0], [0])
        if simulator.mask_source:
            simulator.arrays.action[...] = simulator.arrays.action_mask.argmax(-1)
        simulator.step()  # which names any mistake in what the environment returns
        return Model(simulator.envs[0], settings.id, settings.action_encoding, simulator.mask_source)


def _build(adapter: Callable[[int], Simulator], settings: EnvSettings, count: int) -> Simulator:
    simulator = adapter(count)
    listed = settings.listed(*CHANGES)
    try:
        return Observed(simulator, listed, settings.from_pixels) if listed or settings.from_pixels else simulator
    except BaseException:
        simulator.close()
        raise


def _adapter(settings: EnvSettings, render: bool, gpu: "torch.device | None" = None) -> Callable[[int], Simulator]:
    wrappers = [_wrapper(each) for each in settings.listed("wrapper")]
    if settings.id.startswith(PETTINGZOO):
        return functools.partial(PettingZooSimulator, settings, _parallel_env(settings.id), wrappers, render)
    spec = None if settings.id.startswith(IN_ONE_CALL) else _find_spec(settings)
    if spec is not None and (settings.spec or "ale_py" not in str(spec.entry_point)):
        return functools.partial(GymnasiumSimulator, settings, spec, wrappers, render)
    if wrappers:
        raise UsageError(f"env.transforms: {settings.id} runs as one batch, so it takes no Gymnasium wrapper.")
    if spec is not None:
        from rlrun.envs.adapters.atari import AtariSimulator

        return functools.partial(AtariSimulator, settings, spec, render)
    library, _, name = settings.id.partition("/")
    require_extra(library, settings.id)
    if settings.workers:
        raise UsageError(
            f"env.workers={settings.workers}: {settings.id} steps its whole batch in one call. Use env.workers=0."
        )
    stays = not (settings.listed(*CHANGES) or settings.from_pixels)  # those are worked out in NumPy
    if settings.id.startswith(VMAS):
        from rlrun.envs.adapters.vmas import SCENARIOS, VmasSimulator

        scenario = name if name in SCENARIOS else _own_scenario(name, SCENARIOS)
        return functools.partial(VmasSimulator, settings, scenario, gpu=gpu, stays=stays)
    from rlrun.envs.adapters.brax import BraxSimulator

    return functools.partial(BraxSimulator, settings, name, gpu=gpu, stays=stays)


def _parallel_env(env_id: str) -> Callable[..., Any]:
    name = env_id.removeprefix(PETTINGZOO)
    if name.partition(".")[0] in ("pettingzoo", "mpe2"):
        require_extra("pettingzoo", env_id)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # PettingZoo prefers its registry
            module = import_user_module(name, "env.id")
    except UsageError as error:
        if "." in name or getattr(error.__cause__, "name", None) != name:
            raise
        example = "Give the module's whole name, as in pettingzoo/mpe2.simple_tag_v4."
        raise UsageError(f"{error}. {example}") from error.__cause__
    if not callable(make := getattr(module, "parallel_env", None)):
        turns = " Its `env` is for agents that take turns, which rlrun does not support." * hasattr(module, "env")
        raise UsageError(f"env.id: the module {name} has no `parallel_env`.{turns}")
    return make


def _own_scenario(name: str, known: list[str]) -> type:
    try:
        scenario: type = import_user_module(name, "env.id").Scenario
    except (UsageError, AttributeError) as error:
        if isinstance(error, UsageError) and getattr(error.__cause__, "name", None) != name:
            raise
        own = "For your own, name a module that has a class Scenario."
        raise UsageError(f"{unknown('VMAS scenario', name, known)} {own}") from None
    return scenario


def _wrapper(listed: TransformSpec) -> Wrapper:
    found = import_user_object(listed.value, "env.transforms")
    if not callable(found):
        raise UsageError(f"env.transforms: there is no wrapper {listed.value!r}. Write it as package.module.Class.")
    return functools.partial(found, **listed.kwargs)


def _stored_spec(text: str) -> EnvSpec:
    try:
        known = {field.name for field in dataclasses.fields(EnvSpec) if field.init}  # older ones have more
        spec = EnvSpec.from_json(json.dumps({key: value for key, value in json.loads(text).items() if key in known}))
    except Exception as error:
        raise UsageError(f"env.spec is no EnvSpec: {error}. To use the registry's, set env.spec=null.") from error
    import_user_module(str(spec.entry_point).partition(":")[0], "the dataset's environment")
    return spec


def _find_spec(settings: EnvSettings) -> EnvSpec:
    if settings.spec:
        return _stored_spec(settings.spec)
    if settings.id.startswith(DM_CONTROL) and settings.id not in gym.registry:  # Shimmy registers ids like these
        require_extra("dm-control", settings.id)
        from rlrun.envs.adapters import dm_control

        dm_control.domain_and_task(name := settings.id.removeprefix(DM_CONTROL))
        return EnvSpec(settings.id, f"{dm_control.__name__}:ControlSuiteEnv", kwargs={"name": name})
    module, _, name = settings.id.rpartition(":")
    if module:
        import_user_module(module, "env.id")
    elif name.startswith("ALE/") or "NoFrameskip-" in name:
        require_extra("atari", name)
        importlib.import_module("ale_py")  # registers its environments
    elif name.startswith(("MiniGrid-", "BabyAI-")):
        require_extra("minigrid", name)
        importlib.import_module("minigrid")
    versions = [spec for spec in gym.registry.values() if spec.id.rpartition("-v")[0] == name]
    if name not in gym.registry and not versions:
        fix = f"If a module or a package registers it, name that too: env.id=my_module:{name}."
        if name.startswith(("mpe2.", "pettingzoo.")):
            fix = f"For a module of PettingZoo, write env.id={PETTINGZOO}{name}."
        elif module:
            fix = f"Importing {module} did not register it: call gymnasium.register({name!r}, entry_point=...) there."
        raise UsageError(f"{unknown('environment id', name, gym.registry)} {fix}")
    spec = gym.registry.get(name) or max(versions, key=lambda spec: spec.version or 0)
    for extra in ("mujoco", "box2d"):
        if str(spec.entry_point).startswith(f"gymnasium.envs.{extra}"):
            require_extra(extra, spec.id)
    if isinstance(spec.entry_point, str):  # here too, not only in workers: a resumed run checks it for edits
        with contextlib.suppress(Exception):  # creating the environment reports it
            importlib.import_module(spec.entry_point.partition(":")[0])
    return spec
