"""Online Decision Transformer: Zheng et al. (2022), https://arxiv.org/abs/2202.05607, algorithms 1 and 2.

A Decision Transformer whose policy is a squashed Gaussian, trained by likelihood with a lower bound on its entropy. It
learns from a dataset, and then from a buffer that starts with the dataset's best episodes. Each episode that it plays
joins the buffer, relabelled with the returns that it really earned.

Departures from the paper: Adam replaces LAMB; there is no dropout, weight decay or warm-up; the step's number is
embedded by fixed sinusoids; and it acts on as long a context as it learns from. The paper picks the two returns to ask
for by hand, for each task. Here they follow the best episode so far unless they are set.
"""

from typing import Annotated

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Noise, Task
from rlrun.algorithms.sequence import SequenceModel, check_blocks
from rlrun.algorithms.settings import (
    AnnealLr,
    Blocks,
    Context,
    FineTuningSettings,
    FixedAlpha,
    Heads,
    InitialAlpha,
    MaxGradNorm,
    TargetEntropy,
)
from rlrun.config.checking import Number, settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import squashed_log_prob, squashed_sample
from rlrun.nn.policies import Temperature

LOG_STD_RANGE = (-5.0, 2.0)


@settings
class ODTSettings(FineTuningSettings):
    hidden: Blocks
    context: Context
    heads: Heads
    target_return: Annotated[Number | None, "The return asked for in an evaluation; null for the best so far"]
    exploration_return: Annotated[Number | None, "The return asked for while exploring; null for target_return"]
    initial_alpha: InitialAlpha
    target_entropy: TargetEntropy
    fixed_alpha: FixedAlpha = None
    max_grad_norm: MaxGradNorm
    anneal_lr: AnnealLr

    def __post_init__(self) -> None:
        check_blocks(self.hidden, self.heads)


def _mean_and_log_std(output: Tensor) -> tuple[Tensor, Tensor]:
    (mean, raw), (low, high) = output.chunk(2, -1), LOG_STD_RANGE
    return mean, low + (high - low) * (raw.tanh() + 1) / 2


class OnlineDecisionTransformer(SequenceModel[ODTSettings]):
    Settings = ODTSettings
    needs = "bounded continuous"

    def __init__(self, settings: ODTSettings, task: Task) -> None:
        super().__init__(settings, task, 2 * (size := task.actions.size))
        self.optimizer = Adam(self.parameters())
        target_entropy = -float(size) if settings.target_entropy is None else settings.target_entropy
        self.alpha = Temperature(settings.initial_alpha, target_entropy, settings.fixed_alpha)
        self.alpha_optimizer = Adam(self.alpha.parameters()) if settings.fixed_alpha is None else None
        self.act_noise, self.update_noise = Noise("normal", (size,)), Noise("normal", (settings.context, size))

    def derived(self) -> dict[str, float]:
        return self.alpha.derived() | {"return_scale": float(self.return_scale)}

    def note_returns(self, returns: Tensor) -> None:
        self.best_return.clamp_(min=float(returns.max()))

    def target_return(self, explore: bool) -> Tensor:
        if explore and self.settings.exploration_return is not None:
            return self.hp.exploration_return
        return self.best_return if self.settings.target_return is None else self.hp.target_return

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        def choose(output: Tensor) -> Tensor:
            mean, log_std = _mean_and_log_std(output)
            return squashed_sample(mean, log_std, step["noise"])[0] if explore else mean.tanh()

        return self.act_towards(self.target_return(explore), step, choose)

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, alpha, lr = self.hp, self.alpha(), self.learning_rate()
        mean, log_std = _mean_and_log_std(self.predict_batch(batch))
        share = batch["mask"] / batch["mask"].sum()  # of each real step, in a mean

        # The likelihood of the stored actions, and the entropy of a sample of its own (equations 3 and 4).
        likelihood_loss = -(squashed_log_prob(mean, log_std, batch["action"]) * share).sum()
        entropy = -(squashed_sample(mean, log_std, batch["noise"])[1] * share).sum()
        self.optimizer.step(likelihood_loss - alpha * entropy, lr, hp.max_grad_norm)  # equation 6

        # Alpha is the bound's dual variable: it falls towards 0 while the entropy is above the target (equation 7).
        alpha_loss = 0 * alpha
        if self.alpha_optimizer is not None:
            alpha_loss = self.alpha.log_alpha.exp() * (entropy.detach() - self.alpha.target_entropy)
            self.alpha_optimizer.step(alpha_loss, lr)
        losses = {"loss/policy": likelihood_loss, "loss/alpha": alpha_loss}
        return losses | {"algo/alpha": alpha, "algo/entropy": entropy, "algo/target_return": self.target_return(False)}
