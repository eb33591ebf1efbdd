"""Monte Carlo tree search with UCT: Kocsis and Szepesvari (2006), "Bandit Based Monte-Carlo Planning".

Each action comes from a new search on copies of the environment. A simulation follows the highest upper confidence
bound until it takes an action that is new to the forest, plays on at random, and adds its return to every step.

Departures from the paper: equal observations are one node, at whatever depth; random play draws its actions without
replacement; and the bound's width is scaled by the range of the returns seen, so that `exploration` suits any rewards.
With `backup: bellman` an action is worth the best that can follow each of its outcomes, weighted by their counts, in
place of its mean return. That needs far fewer simulations where rewards are rare and outcomes random.
"""

import math
import random
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.algorithms.base import Algorithm, Noise, Task, mask_of
from rlrun.algorithms.settings import AlgorithmSettings
from rlrun.config.checking import NonNegative, Positive, PositiveInt, settings
from rlrun.data.forest import Forest, State
from rlrun.envs.masks import Mask
from rlrun.envs.model import Model
from rlrun.runs.seeds import derive_seed

_CURIOSITY = 1e-9  # until a reward turns up, this leads the search to what it has seldom tried


@settings
class MCTSSettings(AlgorithmSettings):
    simulations: Annotated[PositiveInt, "Simulations for each action taken"]
    depth: Annotated[PositiveInt, "The most steps in a simulation"]
    exploration: Annotated[NonNegative, "The confidence bound's width, in units of the range of the returns seen"]
    backup: Annotated[Literal["mean", "bellman"], "How an action is valued from the simulations that took it"]
    # These are taken so that one override can go to every case of a suite.
    lr: Annotated[Positive, "Ignored: there is no network"] = 1.0
    hidden: Annotated[tuple[PositiveInt, ...], "Ignored: there is no network"] = ()
    batch_size: Annotated[PositiveInt, "Ignored: there is no network"] = 1


class MCTS(Algorithm[MCTSSettings]):
    Settings = MCTSSettings
    needs = "discrete"
    plans = uses_masks = True
    act_noise = Noise("uniform", (1,))
    state_shape = (1,)  # the step's number

    def __init__(self, settings: MCTSSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.seed = nn.Buffer(torch.randint(2**62, ()))
        # In place of weights, the run's fingerprint gets a running hash of every search made in training.
        self.trace = nn.Parameter(torch.zeros((), dtype=torch.int64), requires_grad=False)

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        actions, masks = [], mask_of(step)
        for row, saved in enumerate(step.get_non_tensor("saved")):
            mask = None if masks is None else masks[row].cpu().numpy()
            root = step["observation"][row].float().cpu().numpy().tobytes() + (b"" if mask is None else mask.tobytes())
            noise = float(step["noise"][row]) if explore else 0.0
            seed = derive_seed(int(self.seed), root.hex(), int(step["state"][row]), repr(noise))
            search = self.search(saved, root, seed, mask)
            actions.append(search.best(root))
            if explore:
                self.trace.fill_(derive_seed(int(self.trace), repr(search.values[root])) % 2**62)
        return {"action": torch.tensor(actions, device=self.seed.device), "next_state": step["state"] + 1}

    def search(self, saved: bytes, root: bytes, seed: int, mask: Mask | None = None) -> "Search":
        assert self.task.model is not None
        search = Search(self.settings, self.task.model, self.task.actions.size, seed)
        if mask is not None:
            search.legal[root] = mask.nonzero()[0].tolist()
        for _ in range(self.settings.simulations):
            search.simulate(saved, root)
        return search


class Search:
    def __init__(self, settings: MCTSSettings, model: Model, actions: int, seed: int) -> None:
        self.settings, self.model, self.actions = settings, model, range(actions)
        self.forest, self.rng = Forest(gamma=settings.gamma), random.Random(seed)
        self.values: dict[State, dict[Any, tuple[float, int]]] = {}  # each tried action's value, and its visits
        self.legal: dict[State, list[int]] = {}  # where there are masks, which are then part of a state
        self.state_values: dict[State, float] = {}
        self.lowest, self.highest = math.inf, -math.inf  # of the simulations' returns
        model.seed(seed + 1)

    def simulate(self, saved: bytes, root: bytes) -> None:
        model, depth, gamma = self.model, self.settings.depth, self.settings.gamma
        model.restore(saved)
        actions: list[int] = []
        states, rewards, over, untried = [root], [], False, False
        while not (over or untried) and len(actions) < depth:
            action, untried = self.select(states[-1])
            observation, reward, over = model.step(action)
            states.append(b"" if over else self.state(observation))  # an end may look like a state that goes on
            actions.append(action)
            rewards.append(reward)
        tail = 0.0
        for later, action in zip(range(0 if over else depth - len(actions)), self.shuffled(), strict=False):
            _, reward, over = model.step(action)
            tail += gamma**later * reward
            if over:
                break
        self.forest.add_path(states, actions, rewards, tail)
        self.state_values.setdefault(states[-1], tail)
        for state in dict.fromkeys(reversed(states[:-1])):
            self.back_up(state)
        total = sum(reward * gamma**at for at, reward in enumerate([*rewards, tail]))
        self.lowest, self.highest = min(self.lowest, total), max(self.highest, total)

    def state(self, observation: Any) -> bytes:
        """The one that the model has just reached."""
        state, mask = self.model.code(observation), self.model.mask
        if self.legal and mask is not None and (state := state + mask.tobytes()) not in self.legal:
            self.legal[state] = mask.nonzero()[0].tolist()
        return state

    def shuffled(self) -> Iterator[int]:
        """Random actions, drawn without replacement: the returns vary much less than with independent draws."""
        deck = list(self.actions)
        while True:
            self.rng.shuffle(deck)
            yield from (it for it in deck if self.model.mask is None or self.model.mask[it])

    def select(self, state: State) -> tuple[int, bool]:
        """The action with the highest upper confidence bound, and whether it is untried."""
        tried, actions = self.values.get(state, {}), self.legal.get(state, self.actions)
        if len(tried) < len(actions):
            return self.rng.choice([action for action in actions if action not in tried]), True
        scale = self.settings.exploration * (self.highest - self.lowest)
        width = scale * math.sqrt(math.log(sum(count for _, count in tried.values())))
        return max(tried, key=lambda action: tried[action][0] + width / math.sqrt(tried[action][1])), False

    def back_up(self, state: State) -> None:
        tried, gamma = self.values.setdefault(state, {}), self.settings.gamma
        for action, outcomes in self.forest.actions(state).items():
            total, count = 0.0, 0
            for step in outcomes.values():
                count += step.count
                if self.settings.backup == "mean":
                    total += step.total_return
                else:
                    total += step.total_reward + step.count * gamma * self.state_values[step.target]
            tried[action] = ((total + _CURIOSITY / count) / count, count)
        untried = len(self.legal.get(state, self.actions)) - len(tried)
        self.state_values[state] = max(tried.values())[0] + _CURIOSITY * untried

    def best(self, state: State) -> int:
        return max(self.values[state], key=self.values[state].__getitem__)
