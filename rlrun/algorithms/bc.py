"""Behaviour cloning: Pomerleau (1988), "ALVINN: An Autonomous Land Vehicle in a Neural Network".

The policy is fitted to the dataset's actions, by squared error or by cross-entropy. Rewards play no part.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Task, greedy_action, mask_of
from rlrun.algorithms.settings import AnnealLr, OfflineSettings
from rlrun.config.checking import settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import Categorical
from rlrun.nn.networks import Network


@settings
class BCSettings(OfflineSettings):
    anneal_lr: AnnealLr


class BC(Algorithm[BCSettings]):
    Settings = BCSettings
    uses_masks = True

    def __init__(self, settings: BCSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.actor = Network(task.observations.shape, settings.hidden, task.actions.size)
        self.optimizer = Adam(self.actor.parameters())

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": greedy_action(self.task.actions, self.actor(step["observation"]), mask_of(step))}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        output, action = self.actor(batch["observation"]), batch["action"]
        if self.task.discrete:
            losses = -Categorical(output).log_prob(action)
        else:
            losses = (greedy_action(self.task.actions, output) - action).square().mean(-1)
        loss = losses.mean()
        self.optimizer.step(loss, self.learning_rate())
        return {"loss/policy": loss}
