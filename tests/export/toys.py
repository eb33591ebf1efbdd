"""Environments with awkward spaces, algorithms as users write them, and runs whose actions vary."""

import copy

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from rlrun.algorithms.ppo import PPO
from rlrun.export.check import check
from rlrun.export.run import prepare
from rlrun.runs.continuity import stored_config
from rlrun.training.resume.checkpoints import POLICY, State, read_state, write_state
from tests.support.envs import ACTION_SPACES
from tests.support.training import small, train

ACTIONS = {name: space for name, space in ACTION_SPACES.items() if name != "text"} | {
    "pair": spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=-1)]),
    "half_open": spaces.Box(np.float32([5, -np.inf, -2]), np.float32([np.inf, -1, 7])),
    "scalar": spaces.Box(-3, 1, ()),
    "ragged": spaces.MultiDiscrete([[2, 40], [7, 3]], start=[[0, -20], [1, 1]], dtype=np.int32),
    "halves": spaces.Box(-3, 5, (2,), np.float16),
    "bytes": spaces.Box(0, 255, (2,), np.uint8),
}
ACTIONS["all"] = spaces.Dict(
    {name: ACTIONS[name] for name in ("mixed", "count", "switches", "half_open", "ragged", "pair", "bytes", "halves")}
)
OBSERVATIONS = {
    "box": spaces.Box(-3, 5, (3,)),
    "large": spaces.Box(-1e5, 1e5, (30,)),
    "table": spaces.Box(-3, 5, (2, 3), np.float64),
    "discrete": spaces.Discrete(4, start=-1),
    "far": spaces.Discrete(4, start=2**25),
    "multi": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 5], [-2, 0]]),
    "binary": spaces.MultiBinary([2, 2]),
    "cards": spaces.Tuple([spaces.Discrete(5), spaces.Discrete(3, start=1)]),
    "image": spaces.Box(0, 255, (36, 40, 3), np.uint8),
    "planes": spaces.Box(0, 255, (2, 36, 40), np.uint8),
    "grey": spaces.Box(0, 255, (36, 40), np.uint8),
    "film": spaces.Box(0, 255, (2, 36, 40, 3), np.uint8),
    "grid": spaces.Dict(cells=spaces.Box(0, 255, (5, 5, 3), np.uint8), speed=spaces.Box(-9, 9, (2,))),
}
# Its keys are names that the file also has other uses for.
OBSERVATIONS["nested"] = spaces.Dict(
    state=OBSERVATIONS["table"],
    action=OBSERVATIONS["discrete"],
    cat=OBSERVATIONS["cards"],
    arm=spaces.Dict(joints=spaces.Tuple([OBSERVATIONS["box"], OBSERVATIONS["multi"]])),
)


class Random(gym.Env):
    """Observes samples of its space for nine steps. `mask` is the number of flags in a mask, if it gives one."""

    def __init__(self, observations="box", actions="discrete", mask=0, other_mask=False):
        self.observation_space, self.action_space = copy.deepcopy((OBSERVATIONS[observations], ACTIONS[actions]))
        if other_mask:
            self.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(mask), x=self.observation_space)
        self.mask = mask

    def observe(self):
        flags = self.np_random.integers(2, size=self.mask) | np.isin(np.arange(self.mask), (0, self.mask - 1))
        return self.observation_space.sample(), {"action_mask": flags} if self.mask else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.t = 0
        return self.observe()

    def step(self, action):
        self.t += 1
        observation, info = self.observe()
        return observation, self.np_random.random(), self.t == 9, False, info


gym.register("Random-v0", Random)


def random_env(**kwargs):
    return [f"env.id={__name__}:Random-v0", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())]


def reweigh(folder, change):
    """Replace each weight and bias of a finished run with `change(name, tensor)`."""
    state = read_state(path := folder.checkpoints / POLICY)
    changed = {name: change(name, it) for name, it in state.tensors.items() if "weight" in name or "bias" in name}
    write_state(path, State(state.tensors | changed, state.values))
    return folder


def lively(algo, *overrides, folder="run"):
    """A finished run. A policy so young hardly looks at its observations, so its last layer is made larger."""
    run = train(small(algo, "train.frames=48", "eval.every=0", "eval.episodes=1", *overrides), folder)
    return reweigh(run, lambda name, it: it * (100 if "actor.weight2" in name else 0 if "actor.bias2" in name else 1))


def eagerly(module):
    def run(inputs):
        with torch.no_grad():
            outputs = module(*map(torch.from_numpy, inputs))
        return [it.numpy() for it in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def prepared(folder):
    return prepare(folder, stored_config(folder, []))


def checked_module(folder):
    """The interface and the check of the module that would be exported, which spares the exporter's time."""
    module, recording, judge = prepared(folder)
    return module.interface, check(eagerly(module), module.interface, judge, recording.steps)


class Own(PPO):
    """Uses torch's own layers, `len`, and the TensorDict's shape."""

    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.cell = nn.GRUCell(task.observations.size, 4)
        self.head = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Linear(4, task.actions.size))
        self.state_shape = (2, 2)

    def act(self, step, explore):
        state = self.cell(step["observation"], step["state"].reshape(len(step), 4))
        action = self.head(state).max(-1).indices
        return {"action": action, "next_state": state.view(*step.shape, 2, 2), "log_prob": torch.zeros(len(action))}

    def prepare(self, rollout):
        return {}

    def update(self, batch):
        return {}


class Branching(PPO):
    def act(self, step, explore):
        if step["observation"].sum() > 0:
            return super().act(step.clone().set("observation", -step["observation"]), explore)
        return super().act(step, explore)


class Drawing(PPO):
    def act(self, step, explore):
        return super().act(step.clone().set("observation", torch.randn_like(step["observation"])), explore)


class Counting(PPO):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.calls = nn.Buffer(torch.zeros(()))

    def act(self, step, explore):
        self.calls += 1
        return super().act(step, explore)


class Centring(PPO):
    """Each row's action depends on the other rows."""

    def act(self, step, explore):
        observation = step["observation"]
        return super().act(step.clone().set("observation", observation - 0.5 * observation.mean(0)), explore)
