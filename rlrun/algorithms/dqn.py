"""Deep Q-Network: Mnih et al. (2015), "Human-level control through deep reinforcement learning".

Departures from the paper: Adam replaces RMSProp, rewards are not clipped, and the gradient's norm is clipped.
The target network is copied every `target_every` gradient steps.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, ReplaySettings, Task
from rlrun.config.checking import Fraction, Positive, PositiveInt, settings
from rlrun.envs.spaces import Actions, DiscreteActions
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import pick
from rlrun.nn.estimators import td_target
from rlrun.nn.networks import MLP, follow, target_of


@settings
class DQNSettings(ReplaySettings):
    target_every: PositiveInt
    epsilon_start: Fraction
    epsilon_end: Fraction
    epsilon_fraction: Positive
    error_clip: Positive
    max_grad_norm: Positive
    anneal_lr: bool


class DQN(Algorithm[DQNSettings]):
    Settings = DQNSettings
    act_noise = Noise("uniform", (2,))  # whether to explore, and with which action

    def __init__(self, values: DQNSettings, task: Task) -> None:
        super().__init__(values, task)
        self.q = MLP(task.observation_size, values.hidden, task.actions.size)
        self.q_target = target_of(self.q)
        self.optimizer = Adam(self.q.parameters())

    @classmethod
    def refuses(cls, actions: Actions) -> str | None:
        return None if isinstance(actions, DiscreteActions) else "discrete actions"

    def epsilon(self) -> Tensor:
        hp = self.hp
        return hp.epsilon_start.lerp(hp.epsilon_end, (self.progress / hp.epsilon_fraction).clamp(max=1.0))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        greedy = self.q(step["observation"]).argmax(-1)
        if not explore:
            return {"action": greedy}
        whether, which = step["noise"].unbind(-1)
        return {"action": torch.where(whether < self.epsilon(), (which * self.task.actions.size).long(), greedy)}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, after = self.hp, batch["next"]
        next_value = self.q_target(after["observation"]).amax(-1)
        target = td_target(after["reward"], next_value, after["terminated"], hp.gamma)
        q = pick(self.q(batch["observation"]), batch["action"])
        error = q - target
        clipped = error.detach().clamp(-hp.error_clip, hp.error_clip)
        loss = (clipped * (error - clipped / 2)).mean()  # Huber's loss, whose gradient is the clipped error

        lr = hp.lr * (1 - self.progress) if self.settings.anneal_lr else hp.lr
        self.optimizer.step(loss, lr, hp.max_grad_norm)
        follow(self.q_target, self.q, (self.optimizer.steps % self.settings.target_every == 0).float())
        return {"loss/q": loss, "algo/q": q.mean(), "algo/epsilon": self.epsilon(), "algo/lr": lr}
