"""What multi-agent algorithms share: their networks' layout, and the book-keeping of agents that come and go.

Observations, actions, masks and rewards have an axis of agents after the rows. So do these flags:

- "alive", also under "next": the agent acts. Its rows are otherwise padding, and no loss may count them.
- "agent_terminated", under "next": the agent has no future to value. "terminated" and "truncated" are the episode's.
"""

from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor, nn

from rlrun.algorithms.base import Algorithm, S, Task
from rlrun.nn.estimators import td_target
from rlrun.nn.teams import TeamNetwork


class TeamAlgorithm(Algorithm[S]):
    """Its settings have `share_parameters` and `agent_ids`."""

    multi_agent = True

    def __init__(self, settings: S, task: Task) -> None:
        super().__init__(settings, task)
        assert task.team is not None
        self.agents = len(task.team)
        self.global_state_shape = task.team.global_state.shape if task.team.global_state else None
        self.uses_global_state = getattr(settings, "centralized_critic", False)
        used = torch.arange(task.actions.size) < torch.tensor(task.team.action_sizes)[:, None]
        self.used = nn.Buffer(used.float(), persistent=False)  # [agents, size]: 0 where an action is padding

    def network(self, outputs: int, **options: Any) -> TeamNetwork:
        """A network of each agent's own observation."""
        given: Any = self.settings
        options |= {"shared": given.share_parameters, "ids": given.agent_ids, "state_shape": self.global_state_shape}
        return TeamNetwork(self.task.observations.shape, self.agents, given.hidden, outputs, **options)

    def critic_network(self, outputs: int, **options: Any) -> TeamNetwork:
        """The same, or one of the whole team if the settings say `centralized_critic`."""
        given: Any = self.settings
        return self.network(outputs, centralized=given.centralized_critic, **options)

    def taken(self, action: Tensor, acts: Tensor) -> Tensor:
        """Continuous actions for a critic: 0 for the padding, and where an agent does not act."""
        return action * self.used * acts[..., None]

    def bootstrap(self, batch: TensorDict, next_value: Tensor) -> Tensor:
        """Each agent's return, over `n_step` steps: [rows, agents]."""
        after = batch["next"]
        return td_target(after["reward"], next_value, after["agent_terminated"], batch.get("discount", self.hp.gamma))


def goes_on(batch: TensorDictBase) -> Tensor:
    """The agents whose next observation has a value: [rows, agents]."""
    return ~batch["next", "agent_terminated"]


def team_mean(batch: TensorDictBase, values: Tensor, weighted: bool = False) -> Tensor:
    """The mean of [rows, agents] over the agents that act. If `weighted`, with any importance weights of the rows."""
    alive, weight = batch["alive"].float(), batch.get("weight", None) if weighted else None
    return (values * (alive if weight is None else alive * weight[:, None])).sum() / alive.sum()


def row_mean(batch: TensorDictBase, values: Tensor) -> Tensor:
    """The same for each row: [rows]."""
    alive = batch["alive"].float()
    return (values * alive).sum(-1) / alive.sum(-1)
