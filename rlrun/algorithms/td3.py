"""Twin Delayed DDPG: Fujimoto et al. (2018), https://arxiv.org/abs/1802.09477, algorithm 1.

Every noise is in units of half the action's range.

Departure from the paper: the networks are 256 x 256, and the rate is 3e-4.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, ReplaySettings, Task
from rlrun.algorithms.twins import TwinSettings, step_actor, step_critics
from rlrun.config.checking import NonNegative, settings
from rlrun.nn.adam import Adam
from rlrun.nn.networks import Network, target_of


@settings
class TD3Settings(TwinSettings, ReplaySettings):
    exploration_noise: NonNegative


class TD3(Algorithm[TD3Settings]):
    Settings = TD3Settings
    needs = "bounded continuous"

    def __init__(self, values: TD3Settings, task: Task) -> None:
        super().__init__(values, task)
        shape, size = task.observations.shape, task.actions.size
        self.actor = Network(shape, values.hidden, size)
        self.critics = Network(shape, values.hidden, 1, size, copies=2)
        self.actor_target, self.critics_target = target_of(self.actor), target_of(self.critics)
        self.actor_optimizer, self.critic_optimizer = Adam(self.actor.parameters()), Adam(self.critics.parameters())
        self.delay = values.policy_delay
        self.act_noise = self.update_noise = Noise("normal", (size,))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        action = self.actor(step["observation"]).tanh()
        return {"action": (action + self.hp.exploration_noise * step["noise"]).clamp(-1, 1) if explore else action}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        return step_critics(self, batch)

    def delayed_update(self, batch: TensorDict) -> dict[str, Tensor]:
        observation = batch["observation"]
        loss = -self.critics(observation, self.actor(observation).tanh())[0].mean()  # the first critic alone
        step_actor(self, loss)
        return {"loss/policy": loss}
