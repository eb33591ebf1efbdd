"""Twin Delayed DDPG: Fujimoto et al. (2018), https://arxiv.org/abs/1802.09477, algorithm 1.

Every noise is in units of half the action's range.

Departure from the paper: the networks are 256 x 256, and the rate is 3e-4.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import ReplaySettings
from rlrun.algorithms.twins import Twins, TwinSettings
from rlrun.config.checking import NonNegative, settings


@settings
class TD3Settings(TwinSettings, ReplaySettings):
    exploration_noise: NonNegative


class TD3(Twins[TD3Settings]):
    Settings = TD3Settings

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        action = self.actor(step["observation"]).tanh()
        return {"action": (action + self.hp.exploration_noise * step["noise"]).clamp(-1, 1) if explore else action}

    def delayed_update(self, batch: TensorDict) -> dict[str, Tensor]:
        observation = batch["observation"]
        loss = -self.critics(observation, self.actor(observation).tanh())[0].mean()  # the first critic alone
        self.step_actor(loss)
        return {"loss/policy": loss}
