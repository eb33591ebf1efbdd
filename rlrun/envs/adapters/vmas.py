"""VMAS: the whole batch in one call of torch, on the CPU unless it is given a GPU."""

import base64
import contextlib
import dataclasses
import importlib
import importlib.util
import io
import json
import random
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import safetensors.torch
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from rlrun.config.schema import EnvSettings
from rlrun.envs.adapters.vmas_state import assign, values_of
from rlrun.envs.images import as_rgb
from rlrun.envs.simulator import Description, Simulator, allocate
from rlrun.envs.spaces import vector_layout
from rlrun.envs.team import TeamSpaces
from rlrun.errors import UsageError
from rlrun.host import CPU, upload

with contextlib.redirect_stderr(io.StringIO()):  # it imports the old Gym, which prints that it is unmaintained
    import vmas

_EPISODE_STEPS = 100  # its scenarios have no limit of their own. This is that of TorchRL's scripts
_LARGE_ARRAYS = ("observation", "action", "next_observation")
_OWN_KEYS = {"num_envs": "env.num_envs", "device": "device", "max_steps": "env.max_episode_steps", "seed": "seed"}
_RENDERING_FIX = "install EGL and GLU (on Debian: libegl1 libegl-mesa0 libgl1-mesa-dri libgl1 libglu1-mesa)"

# These draw their goals only when the whole batch is reset, so here the goals would never change. Each has
# an original in mpe2.
_RESET_ONLY_TOGETHER = {
    "simple_adversary": "simple_adversary_v3",
    "simple_push": "simple_push_v3",
    "simple_reference": "simple_reference_v3",
    "simple_speaker_listener": "simple_speaker_listener_v4",
}

SCENARIOS: list[str] = [*vmas.scenarios, *vmas.mpe_scenarios, *vmas.debug_scenarios]


class VmasSimulator(Simulator):
    """All of its agents stay to an episode's end."""

    def __init__(
        self, settings: EnvSettings, scenario: Any, count: int, gpu: torch.device | None = None, stays: bool = False
    ) -> None:
        """`scenario` is a name or a class. If its data `stays` on the `gpu`, observations and actions are there."""
        self._device = gpu or CPU
        self._generators = list(vmas.simulator.environment.Environment.vmas_random_state)
        with self._simulating():
            self.env = _make(settings, scenario, count, self._device)
        if len({agent.name for agent in self.env.agents}) < len(self.env.agents):
            raise UsageError(f"{settings.id}: two agents have the same name. Give each its own.")
        own = zip(self.env.agents, self.env.observation_space, self.env.action_space, strict=True)
        self.spaces = TeamSpaces({agent.name: (_space(seen), _space(done)) for agent, seen, done in own}, settings)
        members = self.spaces.members.values()
        self._ranges = [self._range(it.action_space) for it in members if not it.discrete]
        self._home = self._device if stays and not self.spaces.pads_choices else CPU  # masks are read on the host
        self.description = Description(
            observations=self.spaces.observations,
            actions=self.spaces.actions,
            team=self.spaces.team,
            module="vmas." if isinstance(scenario, str) else scenario.__module__,
            step_limit=settings.max_episode_steps or _EPISODE_STEPS,
            fps=round(3 / self.env.world.dt, 3),  # three times the true speed, which is slow to watch
        )
        arrays = allocate(self.description, count)
        large = {name: upload(getattr(arrays, name), self._home) for name in _LARGE_ARRAYS}
        self.arrays = dataclasses.replace(arrays, **large)

    def _range(self, box: Any) -> list[Tensor]:
        scaling: Any = vector_layout(box, "auto")[0]
        parts = scaling.middle, scaling.radius, scaling.low, scaling.high
        return [torch.tensor(part, dtype=torch.float32, device=self._device) for part in parts]

    @contextlib.contextmanager
    def _simulating(self, seed: int | None = None) -> Iterator[None]:
        """VMAS keeps one set of generators for all of its environments, so an evaluation would change training.

        A `seed` does what `env.seed` would, in a twentieth of the time.
        """
        shared = vmas.simulator.environment.Environment.vmas_random_state
        shared[:] = self._generators
        if seed is not None:
            on_cpu = torch.Generator().manual_seed(seed).get_state()
            shared[:] = on_cpu, np.random.RandomState(seed).get_state(), random.Random(seed).getstate()
            if self._device != CPU:
                torch.cuda.manual_seed(seed)
        with torch.inference_mode():  # its time goes to dispatching small operations
            yield
        self._generators = list(shared)

    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        arrays, rows = self.arrays, np.array(indices)
        for index, seed in zip(indices, seeds, strict=True):
            with self._simulating(seed):
                self.env.reset_at(index, return_observations=False)
        with self._simulating():
            (observations,) = self.env.get_from_scenario(True, False, False, False)
        chosen = upload(rows, self._home)
        arrays.observation[chosen] = self._stacked(observations)[chosen]
        arrays.alive[...] = arrays.next_alive[...] = True
        if self.spaces.pads_choices:
            for mask in (arrays.action_mask, arrays.next_action_mask):
                self.spaces.allow_own_actions(mask)

    def step(self) -> list[int]:
        arrays = self.arrays
        actions = list(torch.as_tensor(arrays.action).to(self._device, copy=True).unbind(1))
        for place, (middle, radius, low, high) in enumerate(self._ranges):
            actions[place] = (middle + radius * actions[place][:, : low.shape[1]]).clamp(low, high)
        with self._simulating():
            observations, rewards, terminated, _, _ = self.env.step(actions)
        arrays.next_observation[...] = self._stacked(observations)
        outcome = upload(torch.stack([it.reshape(-1).float() for it in (*rewards, terminated)], 1), CPU)
        arrays.agent_reward[...], arrays.terminated[...], arrays.truncated[...] = outcome[:, :-1], outcome[:, -1], False
        arrays.reward[...], arrays.agent_terminated[...] = arrays.agent_reward.mean(1), arrays.terminated[:, None]
        return np.flatnonzero(arrays.terminated).tolist()

    def _stacked(self, observations: Sequence[Any]) -> Any:
        """[envs, agents, size], in the form that `arrays` takes."""
        rows, size = [_flat(it) for it in observations], self.spaces.observations.size
        padded = [it if it.shape[1] == size else torch.nn.functional.pad(it, (0, size - it.shape[1])) for it in rows]
        return upload(torch.stack(padded, 1), self._home)

    def snapshot(self) -> str:
        tensors, numbers = values_of(self.env.scenario)
        on_cpu, numpy, python = self._generators
        tensors |= {"generator": on_cpu, "observation": torch.as_tensor(self.arrays.observation)}
        packed = safetensors.torch.save({name: it.to(CPU, copy=True).contiguous() for name, it in tensors.items()})
        generators = [[numpy[0], numpy[1].tolist(), *numpy[2:]], python]
        return json.dumps([base64.b64encode(packed).decode(), numbers, generators])

    def load(self, snapshot: str) -> None:
        self.step()  # a scenario may make some of its lists and dicts only then
        packed, numbers, (numpy, (version, words, spare)) = json.loads(snapshot)
        tensors = safetensors.torch.load(base64.b64decode(packed))
        self._generators = [tensors.pop("generator").clone(), tuple(numpy), (version, tuple(words), spare)]
        self.arrays.observation[...] = upload(tensors.pop("observation"), self._home)
        assign(self.env.scenario, {name: it.to(self._device, copy=True) for name, it in tensors.items()} | numbers)

    def team_spaces(self) -> TeamSpaces:
        return self.spaces

    def render(self, index: int) -> NDArray[Any]:
        if self.env.viewer is not None:
            self.env.viewer.window.switch_to()
        elif importlib.util.find_spec("triton"):
            importlib.import_module("triton")  # importing it after Mesa has loaded its own LLVM crashes the process
        try:
            with self._simulating():
                return as_rgb(self.env.render("rgb_array", env_index=index))
        except ImportError as error:
            raise UsageError(f"VMAS cannot render here: {_RENDERING_FIX}.") from error

    def close(self) -> None:
        if self.env.viewer is not None:
            self.env.viewer.close()


def _make(settings: EnvSettings, scenario: Any, count: int, device: torch.device) -> Any:
    for key in _OWN_KEYS.keys() & settings.kwargs.keys():
        raise UsageError(f"env.kwargs.{key}: set {_OWN_KEYS[key]} instead.")
    if scenario in _RESET_ONLY_TOGETHER:
        raise UsageError(
            f"{settings.id} keeps one goal for all episodes that are reset singly, as rlrun's are. "
            f"Use the original: env.id=pettingzoo/mpe2.{_RESET_ONLY_TOGETHER[scenario]}."
        )
    if settings.global_state:
        raise UsageError(f"env.global_state=true, but {settings.id} has no `state()`.")
    options = {"continuous_actions": settings.action_encoding != "choices"} | settings.kwargs
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Scenario kwargs")  # that it does not know one
            made = scenario if isinstance(scenario, str) else scenario()
            fixed = {"seed": 0, "terminated_truncated": True, "dict_spaces": False, "multidiscrete_actions": False}
            return vmas.make_env(made, count, device, **options | fixed)
    except Exception as error:
        raise UsageError(f"Cannot create {settings.id}: {type(error).__name__}: {error}") from error


def _space(old: Any) -> spaces.Space[Any]:
    """Gymnasium's form of a space of the old Gym. Observations are flat."""
    if hasattr(old, "n"):
        return spaces.Discrete(old.n)
    if hasattr(old, "spaces"):
        return spaces.Dict({key: _space(part) for key, part in old.spaces.items()})
    return spaces.Box(old.low.ravel(), old.high.ravel())


def _flat(observation: Any) -> Tensor:
    """[envs, size]. A Dict's parts are in the order of their keys, as in its space."""
    if isinstance(observation, Tensor):
        return observation.reshape(len(observation), -1).float()
    return torch.cat([_flat(observation[key]) for key in sorted(observation)], 1)
