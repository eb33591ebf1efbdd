"""What the Decision Transformers share: a causal transformer of (return to go, observation, action) for each step."""

from collections.abc import Callable
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.algorithms.base import Algorithm, S, Task
from rlrun.nn.networks import MLP, Network
from rlrun.nn.transformer import Transformer, sinusoids


def check_blocks(hidden: tuple[int, ...], heads: int) -> None:
    if not hidden or hidden[0] % (2 * heads):
        raise ValueError("algo.hidden needs a width for each block, the first a multiple of twice algo.heads.")


class SequenceModel(Algorithm[S]):
    """Its settings have `context` and `heads`. It gives `outputs` numbers for each step."""

    sees_reward = True

    def __init__(self, settings: S, task: Task, outputs: int) -> None:
        super().__init__(settings, task)
        given: Any = settings
        self.width, self.context = settings.hidden[0], given.context
        self.embed_return = MLP(1, (), self.width)
        self.embed_observation = Network(task.observations.shape, (), self.width)
        self.embed_action = MLP(task.actions.size, (), self.width)
        self.transformer = Transformer(self.width, [4 * size for size in settings.hidden], given.heads)
        self.head = MLP(self.width, (), outputs)
        self.best_return, self.return_scale = nn.Buffer(torch.zeros(())), nn.Buffer(torch.ones(()))
        # For each remembered step: how many the episode has had by its end, its return to go, and its three tokens.
        self.state_shape = (given.context, 2 + 3 * self.width)

    def set_dataset_returns(self, returns: Tensor) -> None:
        self.best_return.fill_(returns.max())
        self.return_scale.fill_(returns.abs().max().clamp(min=1e-6))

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

    def predict_batch(self, batch: TensorDict) -> Tensor:
        tokens = self.tokens(batch["return_to_go"], batch["observation"], batch["action"], batch["step"])
        return self.predict(tokens, batch["mask"])

    def act_towards(self, wanted: Tensor, step: TensorDict, choose: Callable[[Tensor], Tensor]) -> dict[str, Tensor]:
        """Ask for the return `wanted`, less each reward so far. `choose` makes the action of the newest output."""
        past, observation = step["state"], step["observation"]
        number, to_go = past[:, -1, 0], past[:, -1, 1]
        to_go = torch.where(number > 0, to_go - step["last_reward"], wanted)

        def with_present(action: Tensor) -> Tensor:
            tokens = self.tokens(to_go, observation, action, number).flatten(1)
            return torch.cat([past[:, 1:], torch.cat([number[:, None] + 1, to_go[:, None], tokens], 1)[:, None]], 1)

        undecided = number.long() * 0 if self.task.discrete else past.new_zeros(len(past), self.task.actions.size)
        window = with_present(undecided)
        action = choose(self.predict(window[..., 2:].unflatten(-1, (3, self.width)), window[..., 0] > 0)[:, -1])
        return {"action": action, "next_state": with_present(action)}
