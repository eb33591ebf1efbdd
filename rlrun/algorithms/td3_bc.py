"""TD3+BC: Fujimoto and Gu (2021), "A Minimalist Approach to Offline Reinforcement Learning".

TD3, whose actor is also pulled towards the dataset's actions. The paper's alpha is `q_weight`, and its normalising of
states is `env.normalize_observations`.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, OfflineSettings, Task
from rlrun.algorithms.twins import TwinSettings, step_actor, step_critics
from rlrun.config.checking import NonNegative, settings
from rlrun.nn.adam import Adam
from rlrun.nn.networks import Network, target_of


@settings
class TD3BCSettings(TwinSettings, OfflineSettings):
    q_weight: NonNegative


class TD3BC(Algorithm[TD3BCSettings]):
    Settings = TD3BCSettings
    needs = "bounded continuous"

    def __init__(self, values: TD3BCSettings, task: Task) -> None:
        super().__init__(values, task)
        shape, size = task.observations.shape, task.actions.size
        self.actor = Network(shape, values.hidden, size)
        self.critics = Network(shape, values.hidden, 1, size, copies=2)
        self.actor_target, self.critics_target = target_of(self.actor), target_of(self.critics)
        self.actor_optimizer, self.critic_optimizer = Adam(self.actor.parameters()), Adam(self.critics.parameters())
        self.delay = values.policy_delay
        self.update_noise = Noise("normal", (size,))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": self.actor(step["observation"]).tanh()}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        return step_critics(self, batch)

    def delayed_update(self, batch: TensorDict) -> dict[str, Tensor]:
        observation = batch["observation"]
        action = self.actor(observation).tanh()
        q = self.critics(observation, action)[0]
        cloning = (action - batch["action"]).square().mean()
        loss = cloning - self.hp.q_weight / q.detach().abs().mean().clamp(min=1e-8) * q.mean()
        step_actor(self, loss)
        return {"loss/policy": loss, "loss/bc": cloning}
