"""What the loop asks of an algorithm. No loss is here: each algorithm's file has its own."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Generic, Literal, TypeVar

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor, nn

from rlrun.algorithms.settings import AlgorithmSettings, OnPolicySettings
from rlrun.envs.model import Model
from rlrun.envs.spaces import Actions, DiscreteActions, Observations
from rlrun.envs.team import Team
from rlrun.errors import UsageError
from rlrun.nn.distributions import masked
from rlrun.nn.estimators import n_step, successor_values, td_target
from rlrun.nn.recurrent import RNN, Feedforward

_USUAL_SEQUENCE_STEPS = 16


@dataclass(frozen=True)
class Task:
    """What an algorithm may know about its environment."""

    observations: Observations
    actions: Actions
    model: Model | None = None  # for an algorithm that `plans`
    team: Team | None = None  # if there are several agents. `observations` and `actions` are then each one's

    @property
    def discrete(self) -> bool:
        return isinstance(self.actions, DiscreteActions)


@dataclass(frozen=True)
class Noise:
    """Random numbers that the loop draws for each row, and passes under the key "noise"."""

    kind: Literal["normal", "uniform", "gumbel"] = "normal"
    shape: tuple[int, ...] = (0,)


class Hyperparameters(nn.Module):
    """Each float setting as a tensor. A Python float would be baked into a compiled update."""

    def __init__(self, settings: AlgorithmSettings) -> None:
        super().__init__()
        for field in fields(settings):
            if isinstance(value := getattr(settings, field.name), float):
                self.register_buffer(field.name, torch.tensor(value), persistent=False)

    def __getattr__(self, name: str) -> Tensor:
        return super().__getattr__(name)  # type: ignore[return-value]


def _also_taking_values(init: Callable[..., None]) -> Callable[..., None]:
    """Let a constructor take `values=`, the older name of `settings=`, which a user's subclass may pass."""

    @functools.wraps(init)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        init(*args, **{"settings" if name == "values" else name: value for name, value in kwargs.items()})

    return wrapper


S = TypeVar("S", bound=AlgorithmSettings)
F = TypeVar("F", bound=Callable[..., Any])


class Algorithm(nn.Module, ABC, Generic[S]):
    """One module that holds all of its state in parameters and buffers.

    `act` and `update` run eagerly, compiled or as CUDA graphs. So they keep shapes static, change state in place,
    read no tensor into Python, and take their randomness from "noise".
    """

    Settings: ClassVar[type[AlgorithmSettings]]
    needs: ClassVar[Literal["discrete", "bounded continuous"] | None] = None  # the only actions that it can take
    for_discrete: ClassVar["type[Algorithm[Any]] | None"] = None  # takes its place where actions are discrete
    offline: ClassVar[bool] = False  # with `ReplaySettings`: it can also learn from a dataset
    context: int | None = None  # offline: each row comes as [context], ending with it, and a "mask" of what is real
    plans: ClassVar[bool] = False  # it searches, eagerly, from the "saved" states that `act` gets, and has no update
    # Where the environment has masks, steps and rows then have "action_mask", also under "next", and it keeps to them.
    # A subclass with a method of its own that acts or learns has to say so again.
    uses_masks: ClassVar[bool] = False
    multi_agent: ClassVar[bool] = False  # it needs a `task.team`, and no other algorithm takes one
    uses_global_state = False  # rows then have any "global_state" of the team, also under "next"
    sees_reward = False  # `act` gets "last_reward", which is 0 when an episode begins
    delay = 0  # `delayed_update` follows every this many updates; 0 for never
    act_noise = Noise()
    update_noise = Noise()
    state_shape: tuple[int, ...] | None = None  # of the policy's memory in one environment; zero when an episode begins
    # Online, a batch is made of sequences: `burn_in` rows of each to warm its memory up, then those to learn from.
    # It has the first row of every sequence, then the second, and so on. `batch_size` leaves out the burn-in.
    sequence_steps, burn_in = 1, 0

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "uses_masks" not in vars(cls) and vars(cls).keys() & {"act", "prepare", "update"}:
            cls.uses_masks = False
        if cls.__module__.startswith("rlrun.algorithms."):
            cls.__init__ = _also_taking_values(cls.__init__)  # type: ignore[method-assign]

    @_also_taking_values
    def __init__(self, settings: S, task: Task) -> None:
        super().__init__()
        self.settings = settings
        self.task = task
        self.hp = Hyperparameters(settings)
        self.progress = nn.Buffer(torch.zeros(()))  # the loop moves it from 0 to 1 over the budget

    def make_rnn(self) -> Feedforward:
        """The network that the setting `memory` names. The loop is told what it needs."""
        given: Any = self.settings
        if given.memory == "none":
            return Feedforward(self.task.observations.shape)
        self.sequence_steps, self.burn_in = _sequence_steps(given), getattr(given, "burn_in", 0)
        rnn = RNN(self.task.observations.shape, given.memory, given.memory_size, self.sequence_steps, self.burn_in)
        self.state_shape = rnn.state_shape
        return rnn

    def derived(self) -> dict[str, float]:
        """Settings that the code worked out, for `run.json`."""
        return {}

    def set_dataset_returns(self, returns: Tensor) -> None:
        """Offline, before the first update: these are the returns of the dataset's episodes."""

    def note_returns(self, returns: Tensor) -> None:
        """With `FineTuningSettings`, between updates: episodes with these returns have just joined the buffer."""

    def study(self, returns: Tensor) -> None:
        """The older name of `set_dataset_returns`. The loop calls this one, so that a subclass may define either."""
        self.set_dataset_returns(returns)

    @abstractmethod
    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        """Choose an "action" for each "observation". Other entries returned are stored with the transition.

        `step` has "noise" when exploring. With a `state_shape` it has "state", and "next_state" is to be returned.
        """

    def prepare(self, rollout: TensorDict) -> dict[str, Tensor]:
        """Entries to add to an on-policy rollout, [steps, envs], before its updates.

        It runs eagerly, unless it is marked as `compilable`.
        """
        return {}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        """Take one gradient step.

        Scalars returned are metrics, named `loss/*` or `algo/*`. An entry with a value for each row is handed back
        to the rows' storage, and is in later batches under its name; "priority" goes to a prioritised sampler.
        """
        raise UsageError(f"{type(self).__name__} needs an `update` method.")

    def delayed_update(self, batch: TensorDict) -> dict[str, Tensor]:
        """The part of a step that is taken less often, such as the actor's. It gets the same batch."""
        raise NotImplementedError

    def learning_rate(self) -> Tensor:
        """`lr`, falling linearly to 0 over the budget if the settings have `anneal_lr` and it is true."""
        return self.hp.lr * (1 - self.progress) if getattr(self.settings, "anneal_lr", False) else self.hp.lr

    def bootstrap(self, batch: TensorDict, next_value: Tensor) -> Tensor:
        """The return of replayed rows, over `n_step` steps. Rows are the last axis of `next_value`."""
        after, n = batch["next"], getattr(self.settings, "n_step", 1)
        if self.sequence_steps > 1:  # each row's successor follows it in the batch, with its own memory
            columns = after["reward"], next_value, after["terminated"], after["truncated"]
            reward, value, terminated, truncated = (it.reshape(self.sequence_steps, -1) for it in columns)
            return n_step(reward, value, terminated, truncated, self.hp.gamma, n).flatten()
        return td_target(after["reward"], next_value, after["terminated"], batch.get("discount", self.hp.gamma))


def _sequence_steps(settings: Any) -> int:
    names = ["batch_size", *["rollout_steps"] * isinstance(settings, OnPolicySettings)]
    common = math.gcd(*(getattr(settings, name) for name in names))
    steps = settings.sequence_steps or max(it for it in range(1, _USUAL_SEQUENCE_STEPS + 1) if not common % it)
    if steps == 1 or common % steps:
        sizes = " and ".join(f"algo.{name}={getattr(settings, name)}" for name in names)
        length = f"algo.sequence_steps={steps}" if steps > 1 else f"a length from 2 to {_USUAL_SEQUENCE_STEPS}"
        raise UsageError(f"algo.memory={settings.memory} learns from sequences, so {length} has to divide {sizes}.")
    return steps


def mask_of(rows: TensorDictBase) -> Tensor | None:
    """The legal actions of each row, if there are masks."""
    return rows.get("action_mask", None)


def compilable(prepare: F) -> F:
    """Mark a `prepare` that keeps the rules of `update`, so that it is compiled with it."""
    prepare.is_compilable = True  # type: ignore[attr-defined]
    return prepare


def greedy_action(actions: Actions, output: Tensor, mask: Tensor | None = None) -> Tensor:
    """A network's output [..., size] as an action: the best choice, or a vector that keeps within any bounds."""
    if isinstance(actions, DiscreteActions):
        return masked(output, mask).argmax(-1)
    return output.tanh() if actions.bounded else output


def rollout_values(critic: Callable[[Tensor], Tensor], rollout: TensorDict) -> tuple[Tensor, Tensor]:
    """The value of each observation in a rollout, and of its true successor."""
    after, value = rollout["next"], critic(rollout["observation"])
    if "state" in rollout:  # the next row may start from a stored state, and so have another value
        return value, critic(after["observation"])
    return value, successor_values(critic, value, after["observation"], after["terminated"] | after["truncated"])
