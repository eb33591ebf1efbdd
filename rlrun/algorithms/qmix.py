"""Q-learning for several agents, with three ways to join their values, which `mixer` names.

- `none`: independent DQN, Tampuu et al. (2017), https://arxiv.org/abs/1511.08779. Each agent learns its own return.
- `vdn`: Sunehag et al. (2018), https://arxiv.org/abs/1706.05296. The sum of the values learns the team's return.
- `qmix`: Rashid et al. (2018), https://arxiv.org/abs/1803.11485. A monotonic mix of them learns the team's return.

The team's reward is the mean of the agents', so the last two are for agents that cooperate.

Departures from the papers, all as in TorchRL: there is no recurrent network, so a batch is made of transitions and not
of episodes; Adam replaces RMSProp; and the target networks move by `tau` at every step.
"""

from typing import Annotated, Literal

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor

from rlrun.algorithms.base import Noise, Task, mask_of
from rlrun.algorithms.settings import (
    AgentIds,
    AnnealLr,
    Double,
    EpsilonEnd,
    EpsilonFraction,
    EpsilonStart,
    MaxGradNorm,
    ReplaySettings,
    ShareParameters,
    Tau,
)
from rlrun.algorithms.team import TeamAlgorithm, goes_on, row_mean, team_mean
from rlrun.config.checking import PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import epsilon_greedy, masked, pick
from rlrun.nn.estimators import td_target
from rlrun.nn.losses import weighted_mean
from rlrun.nn.networks import polyak_update, target_of
from rlrun.nn.teams import QMixer


@settings
class QMIXSettings(ReplaySettings):
    mixer: Annotated[Literal["none", "vdn", "qmix"], "How the agents' Q-values are combined into the team's"]
    mixer_size: Annotated[PositiveInt, "With mixer=qmix: the width of the mixing network"]
    share_parameters: ShareParameters
    agent_ids: AgentIds
    double: Double
    tau: Tau
    epsilon_start: EpsilonStart
    epsilon_end: EpsilonEnd
    epsilon_fraction: EpsilonFraction
    max_grad_norm: MaxGradNorm
    anneal_lr: AnnealLr


def _mixed(mixer: QMixer | None, q: Tensor, rows: TensorDictBase) -> Tensor:
    return q.sum(-1) if mixer is None else mixer(q, rows)


class QMIX(TeamAlgorithm[QMIXSettings]):
    Settings = QMIXSettings
    needs = "discrete"
    uses_masks = True

    def __init__(self, settings: QMIXSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.q, self.mixer = self.network(task.actions.size), None
        if settings.mixer == "qmix":
            self.mixer = QMixer(task.observations.shape, self.agents, settings.mixer_size, self.global_state_shape)
            self.uses_global_state = True
        self.optimizer = Adam(self.parameters())
        self.q_target, self.mixer_target = target_of(self.q), self.mixer and target_of(self.mixer)
        self.act_noise = Noise("uniform", (self.agents, 2))  # whether to explore, and with which action

    def epsilon(self) -> Tensor:
        hp = self.hp
        return hp.epsilon_start.lerp(hp.epsilon_end, (self.progress / hp.epsilon_fraction).clamp(max=1.0))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        q, mask = self.q(step), mask_of(step)
        action = epsilon_greedy(q, step["noise"], self.epsilon(), mask) if explore else masked(q, mask).argmax(-1)
        return {"action": action}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, after, lr = self.hp, batch["next"], self.learning_rate()

        # A monotonic mix is highest where each agent takes its own best action (equation 4 of QMIX).
        with torch.no_grad():
            next_q = self.q_target(after)
            best = masked(self.q(after) if self.settings.double else next_q, mask_of(after)).argmax(-1)
            next_q = pick(next_q, best)
        q = pick(self.q(batch), batch["action"])

        if self.settings.mixer == "none":
            error = q - self.bootstrap(batch, next_q)
            loss, priority = team_mean(batch, error.square(), weighted=True), row_mean(batch, error.abs())
            mean_q = team_mean(batch, q)
        else:  # equation 6. An agent that has left adds nothing
            team_q = _mixed(self.mixer, q * batch["alive"], batch)
            with torch.no_grad():
                next_value = _mixed(self.mixer_target, next_q * goes_on(batch), after)
                discount = batch["discount"].squeeze(-1) if "discount" in batch else hp.gamma
                target = td_target(after["reward"].mean(-1), next_value, after["terminated"], discount)
            error = team_q - target
            loss, priority, mean_q = weighted_mean(batch, error.square()), error.abs(), team_q.mean()
        self.optimizer.step(loss, lr, hp.max_grad_norm)

        polyak_update(self.q_target, self.q, hp.tau)
        if self.mixer and self.mixer_target:
            polyak_update(self.mixer_target, self.mixer, hp.tau)
        return {"loss/q": loss, "algo/q": mean_q, "algo/epsilon": self.epsilon(), "algo/lr": lr, "priority": priority}
