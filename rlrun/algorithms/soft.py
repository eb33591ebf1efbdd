"""What SAC and the algorithms built on it share: a squashed actor that maximises value plus a tuned entropy bonus."""

from collections.abc import Callable
from typing import Any, TypeVar

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, ReplaySettings, Task
from rlrun.config.checking import Number, Positive, settings
from rlrun.nn.adam import BETAS, Adam
from rlrun.nn.policies import SquashedActor, Temperature


@settings
class SoftSettings(ReplaySettings):
    initial_alpha: Positive
    target_entropy: Number | None


S = TypeVar("S", bound=SoftSettings)


class SoftActor(SquashedActor):
    """Entropy is measured on actions in [-1, 1], before they are scaled to the environment's bounds."""

    def __init__(self, values: SoftSettings, task: Task, momentum: float = BETAS[0], **options: Any) -> None:
        size = task.actions.size
        super().__init__(task.observations.shape, values.hidden, size, **options)
        target_entropy = -float(size) if values.target_entropy is None else values.target_entropy
        self.alpha = Temperature(values.initial_alpha, target_entropy)
        self.optimizer = Adam(self.parameters(), momentum=momentum)

    def derived(self) -> dict[str, float]:
        return {"target_entropy": float(self.alpha.target_entropy)}

    def improve(
        self, observation: Tensor, noise: Tensor, value_of: Callable[[Tensor], Tensor], lr: Tensor
    ) -> dict[str, Tensor]:
        """One step of the actor (Haarnoja et al. 2018, equation 9) and of alpha. `value_of` judges actions."""
        alpha = self.alpha()
        action, log_prob = self(observation, noise, batch_statistics=True)
        actor_loss = (alpha * log_prob - value_of(action)).mean()
        entropy = -log_prob.mean()
        alpha_loss = self.alpha.loss(entropy)
        self.optimizer.step(actor_loss + alpha_loss, lr)  # the two losses share no parameter
        return {"loss/policy": actor_loss, "loss/alpha": alpha_loss, "algo/alpha": alpha, "algo/entropy": entropy}


class Soft(Algorithm[S]):
    """An algorithm that acts with a `SoftActor`. Its critics and its `update` are its own."""

    needs = "bounded continuous"

    def __init__(self, values: S, task: Task, **actor_options: Any) -> None:
        super().__init__(values, task)
        self.actor = SoftActor(values, task, **actor_options)
        self.act_noise = Noise("normal", (task.actions.size,))

    def derived(self) -> dict[str, float]:
        return self.actor.derived()

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": self.actor.act(step["observation"], step["noise"] if explore else None)}
