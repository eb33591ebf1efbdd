"""TD3+BC: Fujimoto and Gu (2021), "A Minimalist Approach to Offline Reinforcement Learning".

TD3, whose actor is also pulled towards the dataset's actions. The paper's alpha is `q_weight`, and its normalising of
states is `env.normalize_observations`.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import OfflineSettings
from rlrun.algorithms.twins import Twins, TwinSettings
from rlrun.config.checking import NonNegative, settings


@settings
class TD3BCSettings(OfflineSettings, TwinSettings):
    q_weight: NonNegative


class TD3BC(Twins[TD3BCSettings]):
    Settings = TD3BCSettings

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": self.actor(step["observation"]).tanh()}

    def delayed_update(self, batch: TensorDict) -> dict[str, Tensor]:
        observation = batch["observation"]
        action = self.actor(observation).tanh()
        q = self.critics(observation, action)[0]
        cloning = (action - batch["action"]).square().mean()
        loss = cloning - self.hp.q_weight / q.detach().abs().mean().clamp(min=1e-8) * q.mean()
        self.step_actor(loss)
        return {"loss/policy": loss, "loss/bc": cloning}
