"""Behaviour cloning: Pomerleau (1988), "ALVINN: An Autonomous Land Vehicle in a Neural Network".

The policy is fitted to the dataset's actions, by squared error or by cross-entropy. Rewards play no part.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, OfflineSettings, Task
from rlrun.algorithms.imitation import chosen_action, imitation_losses
from rlrun.config.checking import settings
from rlrun.nn.adam import Adam
from rlrun.nn.networks import Network


@settings
class BCSettings(OfflineSettings):
    anneal_lr: bool


class BC(Algorithm[BCSettings]):
    Settings = BCSettings

    def __init__(self, values: BCSettings, task: Task) -> None:
        super().__init__(values, task)
        self.actor = Network(task.observations.shape, values.hidden, task.actions.size)
        self.optimizer = Adam(self.actor.parameters())

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": chosen_action(self.task.actions, self.actor(step["observation"]))}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        loss = imitation_losses(self.task.actions, self.actor(batch["observation"]), batch["action"]).mean()
        self.optimizer.step(loss, self.learning_rate())
        return {"loss/policy": loss}
