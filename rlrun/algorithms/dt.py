"""Decision Transformer: Chen et al. (2021), https://arxiv.org/abs/2106.01345.

A causal transformer reads (return to go, observation, action) for the last `context` steps, and predicts each action.
To act, it is told `target_return` at the start of an episode, less each reward since.

Departures from the paper: there is no dropout, weight decay or warm-up; the step's number is embedded by fixed
sinusoids, so that episodes may be of any length; and returns are scaled by the dataset's largest.
"""

from typing import Annotated

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.algorithms.base import Algorithm, Task, greedy_action, mask_of
from rlrun.algorithms.settings import AnnealLr, MaxGradNorm, OfflineSettings
from rlrun.config.checking import Number, PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import Categorical
from rlrun.nn.networks import MLP, Network
from rlrun.nn.transformer import Transformer, sinusoids


@settings
class DTSettings(OfflineSettings):
    hidden: Annotated[tuple[PositiveInt, ...], "A block for each: tokens have the first width, its MLP 4 times its own"]
    context: Annotated[PositiveInt, "Steps that the transformer reads. A row of a batch is such a window"]
    heads: Annotated[PositiveInt, "Attention heads in each block"]
    target_return: Annotated[Number | None, "The return asked for when acting; null for the dataset's best"]
    max_grad_norm: MaxGradNorm
    anneal_lr: AnnealLr

    def __post_init__(self) -> None:
        if not self.hidden or self.hidden[0] % (2 * self.heads):
            raise ValueError("algo.hidden needs a width for each block, the first a multiple of twice algo.heads.")


class DecisionTransformer(Algorithm[DTSettings]):
    Settings = DTSettings
    sees_reward = uses_masks = True

    def __init__(self, settings: DTSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.width, self.context = settings.hidden[0], settings.context
        self.embed_return = MLP(1, (), self.width)
        self.embed_observation = Network(task.observations.shape, (), self.width)
        self.embed_action = MLP(task.actions.size, (), self.width)
        self.transformer = Transformer(self.width, [4 * size for size in settings.hidden], settings.heads)
        self.head = MLP(self.width, (), task.actions.size)
        self.optimizer = Adam(self.parameters())
        self.best_return, self.return_scale = nn.Buffer(torch.zeros(())), nn.Buffer(torch.ones(()))
        # For each remembered step: how many the episode has had by its end, its return to go, and its three tokens.
        self.state_shape = (settings.context, 2 + 3 * self.width)

    def set_dataset_returns(self, returns: Tensor) -> None:
        self.best_return.fill_(returns.max())
        self.return_scale.fill_(returns.abs().max().clamp(min=1e-6))

    def target_return(self) -> Tensor:
        return self.best_return if self.settings.target_return is None else self.hp.target_return

    def derived(self) -> dict[str, float]:
        return {"target_return": float(self.target_return()), "return_scale": float(self.return_scale)}

    def tokens(self, return_to_go: Tensor, observation: Tensor, action: Tensor, step: Tensor) -> Tensor:
        """[..., 3, width]."""
        scaled = (return_to_go / self.return_scale)[..., None]
        parts = [self.embed_return(scaled), self.embed_observation(observation), self.action_token(action)]
        return torch.stack(parts, -2) + 0.1 * sinusoids(step, self.width)[..., None, :]

    def action_token(self, action: Tensor) -> Tensor:
        if self.task.discrete:
            action = (action[..., None] == torch.arange(self.task.actions.size, device=action.device)).float()
        return self.embed_action(action)

    def predict(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """An output for each step of [rows, context, 3, width], read at its observation, before its action."""
        read = self.transformer(tokens.flatten(1, 2), mask[..., None].expand(-1, -1, 3).flatten(1))
        return self.head(read[:, 1::3])

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        past, observation = step["state"], step["observation"]
        number, to_go = past[:, -1, 0], past[:, -1, 1]
        to_go = torch.where(number > 0, to_go - step["last_reward"], self.target_return())

        def with_present(action: Tensor) -> Tensor:
            tokens = self.tokens(to_go, observation, action, number).flatten(1)
            return torch.cat([past[:, 1:], torch.cat([number[:, None] + 1, to_go[:, None], tokens], 1)[:, None]], 1)

        undecided = number.long() * 0 if self.task.discrete else past.new_zeros(len(past), self.task.actions.size)
        window = with_present(undecided)
        output = self.predict(window[..., 2:].unflatten(-1, (3, self.width)), window[..., 0] > 0)[:, -1]
        action = greedy_action(self.task.actions, output, mask_of(step))
        return {"action": action, "next_state": with_present(action)}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        mask, action = batch["mask"], batch["action"]
        output = self.predict(self.tokens(batch["return_to_go"], batch["observation"], action, batch["step"]), mask)
        if self.task.discrete:
            losses = -Categorical(output).log_prob(action)
        else:
            losses = (greedy_action(self.task.actions, output) - action).square().mean(-1)
        loss = (losses * mask).sum() / mask.sum()
        self.optimizer.step(loss, self.learning_rate(), self.hp.max_grad_norm)
        return {"loss/policy": loss}
