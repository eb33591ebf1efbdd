"""Deep Q-Network: Mnih et al. (2015), "Human-level control through deep reinforcement learning".

Its extensions are settings: `double` (van Hasselt et al. 2016, https://arxiv.org/abs/1509.06461), `dueling` (Wang et
al. 2016, https://arxiv.org/abs/1511.06581), `n_step`, and `sampler: prioritized`.

Departures from the papers: Adam replaces RMSProp, the gradient's norm is clipped, the target network is copied every
`target_every` gradient steps, and the duelling streams share all but the last layer.
"""

from typing import Annotated

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task
from rlrun.algorithms.settings import AnnealLr, MaxGradNorm, ReplaySettings
from rlrun.config.checking import Fraction, Positive, PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import pick
from rlrun.nn.losses import huber_loss, weighted_mean
from rlrun.nn.networks import Network, polyak_update, target_of


@settings
class DQNSettings(ReplaySettings):
    double: Annotated[bool, "Whether the online network chooses the action that the target network values"]
    dueling: Annotated[bool, "Whether Q is a state's value plus each action's advantage"]
    target_every: Annotated[PositiveInt, "Gradient steps between two copies to the target network"]
    epsilon_start: Annotated[Fraction, "The chance of a random action at the start"]
    epsilon_end: Annotated[Fraction, "The chance of a random action once it has fallen"]
    epsilon_fraction: Annotated[Positive, "The fraction of train.frames over which epsilon falls"]
    error_clip: Annotated[Positive, "Huber's delta: the loss is linear in TD errors larger than this"]
    max_grad_norm: MaxGradNorm
    anneal_lr: AnnealLr


class DQN(Algorithm[DQNSettings]):
    Settings = DQNSettings
    needs = "discrete"
    act_noise = Noise("uniform", (2,))  # whether to explore, and with which action

    def __init__(self, settings: DQNSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.q = Network(task.observations.shape, settings.hidden, task.actions.size + settings.dueling)
        self.q_target = target_of(self.q)
        self.optimizer = Adam(self.q.parameters())

    def values(self, network: Network, observation: Tensor) -> Tensor:
        output = network(observation)
        if not self.settings.dueling:
            return output
        advantage, value = output[..., :-1], output[..., -1:]
        return value + advantage - advantage.mean(-1, keepdim=True)

    def epsilon(self) -> Tensor:
        hp = self.hp
        return hp.epsilon_start.lerp(hp.epsilon_end, (self.progress / hp.epsilon_fraction).clamp(max=1.0))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        greedy = self.values(self.q, step["observation"]).argmax(-1)
        if not explore:
            return {"action": greedy}
        whether, which = step["noise"].unbind(-1)
        return {"action": torch.where(whether < self.epsilon(), (which * self.task.actions.size).long(), greedy)}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, next_observation, lr = self.hp, batch["next", "observation"], self.learning_rate()
        with torch.no_grad():
            next_q = self.values(self.q_target, next_observation)
            if self.settings.double:  # one network chooses the action, and the other values it
                target = self.bootstrap(batch, pick(next_q, self.values(self.q, next_observation).argmax(-1)))
            else:
                target = self.bootstrap(batch, next_q.amax(-1))

        q = pick(self.values(self.q, batch["observation"]), batch["action"])
        error = q - target
        loss = weighted_mean(batch, huber_loss(error, hp.error_clip))
        self.optimizer.step(loss, lr, hp.max_grad_norm)

        polyak_update(self.q_target, self.q, (self.optimizer.steps % self.settings.target_every == 0).float())  # a copy
        metrics = {"loss/q": loss, "algo/q": q.mean(), "algo/epsilon": self.epsilon(), "algo/lr": lr}
        return metrics | {"priority": error.abs()}
