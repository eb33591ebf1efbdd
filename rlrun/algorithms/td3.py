"""Twin Delayed DDPG: Fujimoto et al. (2018), https://arxiv.org/abs/1802.09477, algorithm 1.

Every noise is in units of half the action's range.

Departures from the paper, as in the authors' later code: networks of 256 x 256, batches of 256 and a rate of 3e-4.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task
from rlrun.algorithms.settings import ExplorationNoise, PolicyDelay, ReplaySettings, TargetNoise, TargetNoiseClip, Tau
from rlrun.config.checking import settings
from rlrun.nn.adam import Adam
from rlrun.nn.losses import weighted_mean
from rlrun.nn.networks import Network, polyak_update, target_of


@settings
class TD3Settings(ReplaySettings):
    tau: Tau
    target_noise: TargetNoise
    target_noise_clip: TargetNoiseClip
    policy_delay: PolicyDelay
    exploration_noise: ExplorationNoise


class TD3(Algorithm[TD3Settings]):
    Settings = TD3Settings
    needs = "bounded continuous"

    def __init__(self, settings: TD3Settings, task: Task) -> None:
        super().__init__(settings, task)
        shape, size = task.observations.shape, task.actions.size
        self.actor = Network(shape, settings.hidden, size)
        self.critics = Network(shape, settings.hidden, 1, size, ensemble_size=2)  # gives [2, rows, 1]
        self.actor_target, self.critics_target = target_of(self.actor), target_of(self.critics)
        self.actor_optimizer, self.critic_optimizer = Adam(self.actor.parameters()), Adam(self.critics.parameters())
        self.delay = settings.policy_delay
        self.act_noise = self.update_noise = Noise("normal", (size,))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        action = self.actor(step["observation"]).tanh()
        return {"action": (action + self.hp.exploration_noise * step["noise"]).clamp(-1, 1) if explore else action}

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
        actor_loss = -self.critics(observation, self.actor(observation).tanh())[0].mean()  # the first critic alone
        self.actor_optimizer.step(actor_loss, hp.lr)

        polyak_update(self.actor_target, self.actor, hp.tau)
        polyak_update(self.critics_target, self.critics, hp.tau)
        return {"loss/policy": actor_loss}
