"""Decision Transformer: Chen et al. (2021), https://arxiv.org/abs/2106.01345.

A causal transformer reads (return to go, observation, action) for the last `context` steps, and predicts each action.
To act, it is told `target_return` at the start of an episode, less each reward since.

Departures from the paper: there is no dropout, weight decay or warm-up; the step's number is embedded by fixed
sinusoids, so that episodes may be of any length; and returns are scaled by the dataset's largest.
"""

from typing import Annotated

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Task, greedy_action, mask_of
from rlrun.algorithms.sequence import SequenceModel, check_blocks
from rlrun.algorithms.settings import AnnealLr, Blocks, Context, Heads, MaxGradNorm, OfflineSettings
from rlrun.config.checking import Number, settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import Categorical


@settings
class DTSettings(OfflineSettings):
    hidden: Blocks
    context: Context
    heads: Heads
    target_return: Annotated[Number | None, "The return asked for when acting; null for the dataset's best"]
    max_grad_norm: MaxGradNorm
    anneal_lr: AnnealLr

    def __post_init__(self) -> None:
        check_blocks(self.hidden, self.heads)


class DecisionTransformer(SequenceModel[DTSettings]):
    Settings = DTSettings
    uses_masks = True

    def __init__(self, settings: DTSettings, task: Task) -> None:
        super().__init__(settings, task, task.actions.size)
        self.optimizer = Adam(self.parameters())

    def target_return(self) -> Tensor:
        return self.best_return if self.settings.target_return is None else self.hp.target_return

    def derived(self) -> dict[str, float]:
        return {"target_return": float(self.target_return()), "return_scale": float(self.return_scale)}

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        actions, mask = self.task.actions, mask_of(step)
        return self.act_towards(self.target_return(), step, lambda output: greedy_action(actions, output, mask))

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        mask, action, output = batch["mask"], batch["action"], self.predict_batch(batch)
        if self.task.discrete:
            losses = -Categorical(output).log_prob(action)
        else:
            losses = (greedy_action(self.task.actions, output) - action).square().mean(-1)
        loss = (losses * mask).sum() / mask.sum()
        self.optimizer.step(loss, self.learning_rate(), self.hp.max_grad_norm)
        return {"loss/policy": loss}
