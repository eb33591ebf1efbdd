"""A recurrent network in front of a policy or a critic, which then take its features for their observation."""

from collections.abc import Sequence
from typing import Literal

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.nn.encoders import Encoder

State = tuple[Tensor, ...]  # h, and for an LSTM also c


class Feedforward(nn.Module):
    """What stands in the place of an `RNN` without memory: observations pass through."""

    state_shape: tuple[int, ...] | None = None
    steps, burn_in = 1, 0

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.shape = shape  # of what it gives

    def step(self, step: TensorDict) -> tuple[Tensor, dict[str, Tensor]]:
        """For acting: the features of each row, and what `act` has to return beside its action."""
        return step["observation"], {}

    def forward(self, rows: TensorDict) -> Tensor:
        """For learning: the features of each row of a batch, or of a rollout [steps, envs]."""
        return rows["observation"]

    def transitions(self, rows: TensorDict) -> TensorDict:
        """`rows` after any burn-in, with features for each observation and, without a gradient, for its successor."""
        return rows


class RNN(Feedforward):
    """An `Encoder`, then a GRU (Cho et al. 2014) or an LSTM with torch's equations. It gives the features of both.

    It learns from sequences of `burn_in` + `steps` rows. Each starts from the "state" that was stored while acting, and
    goes on from zeros after an episode's end. A batch has the first row of every sequence, then the second, and so on.
    No gradient flows through the burn-in, which only refreshes a stale state (Kapturowski et al. 2019).
    """

    def __init__(self, shape: Sequence[int], kind: Literal["gru", "lstm"], size: int, steps: int, burn_in: int) -> None:
        encoder = Encoder(shape)
        super().__init__((encoder.size + size,))
        self.encoder, self.size, self.steps, self.burn_in = encoder, size, steps, burn_in
        self._is_lstm = kind == "lstm"
        self.state_shape = (2 * size if self._is_lstm else size,)
        gates = 4 if self._is_lstm else 3
        self.input_weight, self.hidden_weight = (
            nn.Parameter(torch.cat([nn.init.orthogonal_(torch.empty(inputs, size)) for _ in range(gates)], 1))
            for inputs in (encoder.size, size)
        )
        self.bias = nn.Parameter(torch.zeros(gates * size))

    def _cell(self, inputs: Tensor, state: State) -> State:
        """`inputs` have been through their weights, which is done for all steps at once."""
        hidden = state[0] @ self.hidden_weight
        if self._is_lstm:
            enter, keep, new, show = (inputs + hidden).chunk(4, -1)
            c = _sigmoid(keep) * state[1] + _sigmoid(enter) * new.tanh()
            return _sigmoid(show) * c.tanh(), c
        (reset, keep, new), (reset_h, keep_h, new_h) = inputs.chunk(3, -1), hidden.chunk(3, -1)
        new = (new + _sigmoid(reset + reset_h) * new_h).tanh()
        return (new + _sigmoid(keep + keep_h) * (state[0] - new),)

    def _once(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encoder(observation)
        after = self._cell(encoded @ self.input_weight + self.bias, state.split(self.size, -1))
        return torch.cat([encoded, after[0]], -1), torch.cat(after, -1)

    def _unrolled(self, rows: TensorDict) -> tuple[Tensor, Tensor]:
        """Each row's features, and the state after it. A rollout is cut into sequences, which run side by side."""
        length = self.burn_in + self.steps
        width = rows.shape[1] if rows.ndim == 2 else len(rows) // length

        def by_step(x: Tensor) -> Tensor:
            return x.reshape(-1, length, width, *x.shape[rows.ndim :]).transpose(0, 1).flatten(1, 2)

        def as_rows(steps: Sequence[Tensor]) -> Tensor:
            return torch.stack(list(steps)).unflatten(1, (-1, width)).transpose(0, 1).reshape(*rows.shape, -1)

        encoded, after = self.encoder(rows["observation"]), rows["next"]
        goes_on = by_step(~(after["terminated"] | after["truncated"])).unsqueeze(-1).float()
        state, states = by_step(rows["state"])[0].split(self.size, -1), []
        for t, inputs in enumerate(by_step(encoded @ self.input_weight + self.bias).unbind()):
            with torch.set_grad_enabled(torch.is_grad_enabled() and t >= self.burn_in):
                states.append(state := self._cell(inputs, tuple(it * goes_on[t - 1] for it in state) if t else state))
        parts = [as_rows(part) for part in zip(*states, strict=True)]
        return torch.cat([encoded, parts[0]], -1), torch.cat(parts, -1).detach()

    def step(self, step: TensorDict) -> tuple[Tensor, dict[str, Tensor]]:
        features, state = self._once(step["observation"], step["state"])
        return features, {"next_state": state}

    def forward(self, rows: TensorDict) -> Tensor:
        return self._unrolled(rows)[0]

    def transitions(self, rows: TensorDict) -> TensorDict:
        features, state = self._unrolled(rows)
        kept = slice(len(rows) * self.burn_in // (self.burn_in + self.steps), None)
        seen = rows[kept].copy().set("observation", features[kept])
        with torch.no_grad():  # the true successor belongs to the same episode, also at its end
            return seen.set(("next", "observation"), self._once(seen["next", "observation"], state[kept])[0])


def _sigmoid(x: Tensor) -> Tensor:
    """Compiled code has a vectorised tanh, and no such exponential."""
    return 0.5 * (0.5 * x).tanh() + 0.5
