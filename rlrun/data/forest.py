"""Merge rollouts that share states, and keep count of what followed each action."""

import functools
import itertools
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import torch
from tensordict import NestedKey, TensorDictBase

from rlrun.data.hashes import Coder, ExactHash, Hash, as_bytes
from rlrun.data.tree import Tree, Visits
from rlrun.errors import UsageError

State = Hashable
Action = Hashable


@dataclass(slots=True)
class Step(Visits):
    """One action in one state, with one of the states that it has led to."""

    target: State = None
    total_reward: float = 0.0
    by_label: dict[str, Visits] | None = None
    seen_in: tuple[TensorDictBase, int] | None = None


class Forest:
    """A return is the sum of rewards from a step to its episode's end, discounted by `gamma`. Every visit counts."""

    def __init__(
        self,
        state_keys: Sequence[NestedKey] | str = "observation",
        action_keys: Sequence[NestedKey] | str = "action",
        hash: Hash | None = None,
        gamma: float = 1.0,
    ) -> None:
        self.gamma = gamma
        self._states, self._actions = Coder(state_keys, hash or ExactHash()), Coder(action_keys, ExactHash())
        self._steps: dict[State, dict[Action, dict[State, Step]]] = {}
        self._size = 0

    def __len__(self) -> int:
        """The number of distinct (state, action, next state)."""
        return self._size

    def extend(self, rollout: TensorDictBase, label: str | None = None) -> None:
        """Add transitions [steps] or [steps, envs], in the usual keys. Each `label` also gets figures of its own."""
        if not isinstance(rollout, TensorDictBase) or rollout.ndim not in (1, 2):
            raise UsageError("A rollout should be a TensorDict of the batch shape [steps] or [steps, envs].")
        if (reward := rollout.get(("next", "reward"), None)) is None or reward.numel() != rollout.batch_size.numel():
            raise UsageError("A rollout needs one ('next', 'reward') for each step.")
        if not reward.isfinite().all():
            raise UsageError("The rollout has a reward that is NaN or infinite.")
        for rows in rollout.unbind(1) if rollout.ndim == 2 else [rollout]:
            if len(rows):
                self._extend_one(rows.detach().clone(), label)

    def _extend_one(self, rows: TensorDictBase, label: str | None) -> None:
        states, actions = as_bytes(self._states(rows, learn=True)), as_bytes(self._actions(rows, learn=True))
        following, rewards = as_bytes(self._states(rows["next"])), rows["next", "reward"].flatten().tolist()
        ended = torch.tensor([after != state for after, state in zip(following, [*states[1:], None], strict=True)])
        for flag in ("terminated", "truncated", "done"):
            if (column := rows.get(("next", flag), None)) is not None:
                ended |= column.flatten().bool().cpu()
        for start, stop in itertools.pairwise([0, *(ended.nonzero().flatten() + 1).tolist()]):
            path = [states[start], *following[start:stop]]
            for row, step in enumerate(
                self.add_path(path, actions[start:stop], rewards[start:stop], label=label), start
            ):
                step.seen_in = step.seen_in or (rows, row)

    def add_path(
        self,
        states: Sequence[State],
        actions: Sequence[Action],
        rewards: Sequence[float],
        tail: float = 0.0,
        label: str | None = None,
    ) -> list[Step]:
        """What `extend` does for one episode, on hashable values, for a search. `tail` is the return after it."""
        steps = []
        for state, action, target in zip(states, actions, states[1:], strict=False):
            outcomes = self._steps.setdefault(state, {}).setdefault(action, {})
            if target not in outcomes:
                outcomes[target] = Step(target=target)
                self._steps.setdefault(target, {})
                self._size += 1
            steps.append(outcomes[target])
        for step, reward in zip(reversed(steps), reversed(rewards), strict=True):
            tail = reward + self.gamma * tail
            step.count += 1
            step.total_reward += reward
            step.total_return += tail
            if label is not None:
                step.by_label = step.by_label or {}
                own = step.by_label.setdefault(label, Visits())
                own.count, own.total_return = own.count + 1, own.total_return + tail
        return steps

    def actions(self, state: State) -> Mapping[Action, Mapping[State, Step]]:
        """What each action taken in a state has led to, in the values that `add_path` was given."""
        return self._steps[state]

    def _leaving(self, state: State) -> list[Step]:
        return [step for outcomes in self._steps.get(state, {}).values() for step in outcomes.values()]

    def get_tree(self, root: TensorDictBase) -> Tree:
        """The tree below one state, such as `rollout[0]`. Each state's children are shown once, nearest the root."""
        if isinstance(root, TensorDictBase) and root.batch_size.numel() != 1:
            raise UsageError(f"The root should be one state, such as rollout[0], and these are {list(root.shape)}.")
        [start] = as_bytes(self._states(root))
        if start not in self._steps:
            raise KeyError("No rollout in the forest has this state.")
        tree = _node(self._leaving(start), 0, [])
        shown: set[State] = {start}
        waiting: deque[tuple[Tree, State]] = deque([(tree, start)])
        while waiting:
            parent, state = waiting.popleft()
            for first in self._leaving(state):
                stretch = [first]
                while (end := stretch[-1].target) not in shown and len(onward := self._leaving(end)) == 1:
                    shown.add(end)
                    stretch += onward
                parent.children.append(child := _node([first], parent.depth + len(stretch), stretch))
                child.repeats = end in shown and bool(self._steps[end])
                if end not in shown:
                    shown.add(end)
                    waiting.append((child, end))
        return tree


def _summed(parts: Sequence[Visits]) -> Visits:
    return Visits(sum(part.count for part in parts), sum(part.total_return for part in parts))


def _node(counted: list[Step], depth: int, stretch: list[Step]) -> Tree:
    total, labelled = _summed(counted), [step.by_label or {} for step in counted]
    labels = dict.fromkeys(label for each in labelled for label in each)
    by_label = {label: _summed([each[label] for each in labelled if label in each]) for label in labels}
    fetch = functools.partial(_transitions, stretch)
    return Tree(depth, len(stretch), total.count, total.mean_return, by_label, fetch_rollout=fetch)


def _transitions(stretch: list[Step]) -> TensorDictBase | None:
    places = [step.seen_in for step in stretch if step.seen_in]
    runs = [list(run) for _, run in itertools.groupby(places, key=lambda place: id(place[0]))]
    parts = [run[0][0][torch.tensor([row for _, row in run])] for run in runs]
    return torch.cat(parts) if parts else None  # type: ignore[arg-type, return-value]
