"""TD3+BC: Fujimoto and Gu (2021), https://arxiv.org/abs/2106.06860.

TD3, whose actor is also pulled towards the dataset's actions. The paper's alpha is `q_weight`, and its normalising of
states is `env.normalize_observations`.

Departure from the paper: the squared distance to the stored action is averaged over its dimensions, not summed.
"""

from typing import Annotated

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task
from rlrun.algorithms.settings import OfflineSettings, PolicyDelay, TargetNoise, TargetNoiseClip, Tau
from rlrun.config.checking import NonNegative, settings
from rlrun.nn.adam import Adam
from rlrun.nn.losses import weighted_mean
from rlrun.nn.networks import Network, polyak_update, target_of


@settings
class TD3BCSettings(OfflineSettings):
    tau: Tau
    target_noise: TargetNoise
    target_noise_clip: TargetNoiseClip
    policy_delay: PolicyDelay
    q_weight: Annotated[NonNegative, "The weight of Q against the pull towards the dataset's actions"]


class TD3BC(Algorithm[TD3BCSettings]):
    Settings = TD3BCSettings
    needs = "bounded continuous"

    def __init__(self, settings: TD3BCSettings, task: Task) -> None:
        super().__init__(settings, task)
        shape, size = task.observations.shape, task.actions.size
        self.actor = Network(shape, settings.hidden, size)
        self.critics = Network(shape, settings.hidden, 1, size, ensemble_size=2)  # gives [2, rows, 1]
        self.actor_target, self.critics_target = target_of(self.actor), target_of(self.critics)
        self.actor_optimizer, self.critic_optimizer = Adam(self.actor.parameters()), Adam(self.critics.parameters())
        self.delay = settings.policy_delay
        self.act_noise = self.update_noise = Noise("normal", (size,))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": self.actor(step["observation"]).tanh()}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, next_observation = self.hp, batch["next", "observation"]
        with torch.no_grad():
            smoothing = (hp.target_noise * batch["noise"]).clamp(-hp.target_noise_clip, hp.target_noise_clip)
            next_action = (self.actor_target(next_observation).tanh() + smoothing).clamp(-1, 1)
            next_q = torch.minimum(*self.critics_target(next_observation, next_action).squeeze(-1))
            target = self.bootstrap(batch, next_q)

        q = self.critics(batch["observation"], batch["action"]).squeeze(-1)
        critic_loss = weighted_mean(batch, (q - target).square()).sum()
        self.critic_optimizer.step(critic_loss, hp.lr)
        return {"loss/q": critic_loss, "algo/q": q.mean(), "priority": (q - target).abs().mean(0)}

    def delayed_update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, observation = self.hp, batch["observation"]
        action = self.actor(observation).tanh()
        q = self.critics(observation, action)[0]  # the first critic alone
        bc_loss = (action - batch["action"]).square().mean()
        actor_loss = bc_loss - hp.q_weight / q.detach().abs().mean().clamp(min=1e-8) * q.mean()
        self.actor_optimizer.step(actor_loss, hp.lr)

        polyak_update(self.actor_target, self.actor, hp.tau)
        polyak_update(self.critics_target, self.critics, hp.tau)
        return {"loss/policy": actor_loss, "loss/bc": bc_loss}
