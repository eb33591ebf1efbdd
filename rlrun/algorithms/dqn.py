"""Deep Q-Network: Mnih et al. (2015), "Human-level control through deep reinforcement learning".

Its extensions are settings: `double` (van Hasselt et al. 2016, https://arxiv.org/abs/1509.06461), `dueling` (Wang et
al. 2016, https://arxiv.org/abs/1511.06581), `n_step`, `sampler: prioritized`, and `memory` with the stored state and
burn-in of R2D2 (Kapturowski et al. 2019, "Recurrent Experience Replay in Distributed Reinforcement Learning").

Departures from the papers: Adam replaces RMSProp, the gradient's norm is clipped, the target network is copied every
`target_every` gradient steps, and the duelling streams share all but the last layer.
"""

from typing import Annotated

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task, mask_of
from rlrun.algorithms.settings import (
    AnnealLr,
    Double,
    EpsilonEnd,
    EpsilonFraction,
    EpsilonStart,
    MaxGradNorm,
    Memory,
    MemorySize,
    ReplaySettings,
    SequenceSteps,
)
from rlrun.config.checking import NonNegativeInt, Positive, PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import epsilon_greedy, masked, pick
from rlrun.nn.losses import huber_loss, weighted_mean
from rlrun.nn.networks import Network, polyak_update, target_of


@settings
class DQNSettings(ReplaySettings):
    double: Double
    dueling: Annotated[bool, "Whether Q is a state's value plus each action's advantage"]
    target_every: Annotated[PositiveInt, "Gradient steps between two copies to the target network"]
    epsilon_start: EpsilonStart
    epsilon_end: EpsilonEnd
    epsilon_fraction: EpsilonFraction
    error_clip: Annotated[Positive, "Huber's delta: the loss is linear in TD errors larger than this"]
    max_grad_norm: MaxGradNorm
    anneal_lr: AnnealLr
    memory: Memory = "none"
    memory_size: MemorySize = 64
    sequence_steps: SequenceSteps = None
    burn_in: Annotated[
        NonNegativeInt, "With memory: steps before each sequence, which only refresh its stored state"
    ] = 8


class DQN(Algorithm[DQNSettings]):
    Settings = DQNSettings
    uses_masks = True
    needs = "discrete"
    act_noise = Noise("uniform", (2,))  # whether to explore, and with which action

    def __init__(self, settings: DQNSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.rnn = self.make_rnn()
        self.q = Network(self.rnn.shape, settings.hidden, task.actions.size + settings.dueling)
        self.rnn_target, self.q_target = target_of(self.rnn), target_of(self.q)
        self.optimizer = Adam([*self.rnn.parameters(), *self.q.parameters()])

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
        features, memory = self.rnn.step(step)
        q, mask = self.values(self.q, features), mask_of(step)
        action = epsilon_greedy(q, step["noise"], self.epsilon(), mask) if explore else masked(q, mask).argmax(-1)
        return {"action": action, **memory}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, lr = self.hp, self.learning_rate()
        batch, for_target = self.rnn.transitions(batch), self.rnn_target.transitions(batch)
        with torch.no_grad():
            next_q, mask = self.values(self.q_target, for_target["next", "observation"]), mask_of(batch["next"])
            if self.settings.double:  # one network chooses the action, and the other values it
                best = masked(self.values(self.q, batch["next", "observation"]), mask).argmax(-1)
                target = self.bootstrap(batch, pick(next_q, best))
            else:
                target = self.bootstrap(batch, masked(next_q, mask).amax(-1))

        q = pick(self.values(self.q, batch["observation"]), batch["action"])
        error = q - target
        loss = weighted_mean(batch, huber_loss(error, hp.error_clip))
        self.optimizer.step(loss, lr, hp.max_grad_norm)

        copies = (self.optimizer.steps % self.settings.target_every == 0).float()
        polyak_update(self.rnn_target, self.rnn, copies)
        polyak_update(self.q_target, self.q, copies)
        metrics = {"loss/q": loss, "algo/q": q.mean(), "algo/epsilon": self.epsilon(), "algo/lr": lr}
        return metrics | {"priority": error.abs()}
