"""Monte Carlo tree search with UCT: Kocsis and Szepesvari (2006), "Bandit Based Monte-Carlo Planning".

Each action comes from a new search on copies of the environment. A simulation follows the highest upper confidence
bound until it takes an action that is new to the forest, plays on at random, and adds its return to every step.

Departures from the paper: equal observations are one node, at whatever depth; and the bound's width is scaled by the
range of the returns seen, so that `exploration` suits any rewards.
"""

import math
import random

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.algorithms.base import Algorithm, AlgorithmSettings, Noise, Task
from rlrun.config.checking import NonNegative, Positive, PositiveInt, settings
from rlrun.data.forest import Forest
from rlrun.runs.seeds import derive_seed


@settings
class MCTSSettings(AlgorithmSettings):
    simulations: PositiveInt
    depth: PositiveInt
    exploration: NonNegative
    # There is no network. These are taken and ignored, so that one override can go to every case of a suite.
    lr: Positive = 1.0
    hidden: tuple[PositiveInt, ...] = ()
    batch_size: PositiveInt = 1


class MCTS(Algorithm[MCTSSettings]):
    Settings = MCTSSettings
    needs = "discrete"
    plans = True
    act_noise = Noise("uniform", (1,))
    state_shape = (1,)  # the step's number

    def __init__(self, values: MCTSSettings, task: Task) -> None:
        super().__init__(values, task)
        self.seed = nn.Buffer(torch.randint(2**62, ()))
        # In place of weights, the run's fingerprint gets a running hash of every search made in training.
        self.trace = nn.Parameter(torch.zeros((), dtype=torch.int64), requires_grad=False)

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        actions = []
        for row, saved in enumerate(step.get_non_tensor("saved")):
            root = step["observation"][row].float().cpu().numpy().tobytes()
            noise = float(step["noise"][row]) if explore else 0.0
            seed = derive_seed(int(self.seed), root.hex(), int(step["state"][row]), repr(noise))
            visits = self.search(saved, root, seed).visits(root)
            actions.append(max(visits, key=lambda action: visits[action].mean_return))
            if explore:
                self.trace.fill_(derive_seed(int(self.trace), repr(visits)) % 2**62)
        return {"action": torch.tensor(actions, device=self.seed.device), "next_state": step["state"] + 1}

    def search(self, saved: bytes, root: bytes, seed: int) -> Forest:
        values, model, size = self.settings, self.task.model, self.task.actions.size
        assert model is not None
        forest, source = Forest(gamma=values.gamma), random.Random(seed)
        model.seed(seed + 1)
        lowest, highest = math.inf, -math.inf
        for _ in range(values.simulations):
            model.restore(saved)
            actions: list[int] = []
            states, rewards, over, new = [root], [], False, False
            while not (over or new) and len(actions) < values.depth:
                action, new = self.select(forest, states[-1], values.exploration * (highest - lowest), source)
                observation, reward, over = model.step(action)
                states.append(model.code(observation))
                actions.append(action)
                rewards.append(reward)
            tail = 0.0
            for later in range(0 if over else values.depth - len(actions)):
                _, reward, over = model.step(int(source.random() * size))
                tail += values.gamma**later * reward
                if over:
                    break
            forest.add_path(states, actions, rewards, tail)
            total = sum(reward * values.gamma**at for at, reward in enumerate([*rewards, tail]))
            lowest, highest = min(lowest, total), max(highest, total)
        return forest

    def select(self, forest: Forest, state: bytes, width: float, source: random.Random) -> tuple[int, bool]:
        """An action, and whether it is untried. Ties are broken at random."""
        visits, every = forest.visits(state), range(self.task.actions.size)
        if len(visits) < len(every):
            return source.choice([action for action in every if action not in visits]), True
        log_total = math.log(sum(each.count for each in visits.values()))

        def bound(action: int) -> tuple[float, float]:
            return visits[action].mean_return + width * math.sqrt(log_total / visits[action].count), source.random()

        return max(every, key=bound), False
