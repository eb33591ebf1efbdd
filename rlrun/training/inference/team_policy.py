"""A trained team for use outside rlrun: each agent's own observation in, and its own action out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict

from rlrun.config.schema import EnvSettings
from rlrun.envs import masks
from rlrun.envs.checks import MisfitError
from rlrun.envs.observing import CHANGES, changes_of
from rlrun.envs.team import TeamSpaces
from rlrun.errors import UsageError, unknown
from rlrun.training.agent import Agent


class TeamPolicy:
    """What a `Policy` of several agents does with dicts by agent, as PettingZoo gives and takes them."""

    def __init__(self, agent: Agent, spaces: TeamSpaces, settings: EnvSettings) -> None:
        self._agent, self._spaces = agent, spaces
        self._changes = changes_of(spaces.observations, settings.listed(*CHANGES), False)[1]

    @torch.no_grad()
    def __call__(self, observations: Any, given_masks: Any, first: bool) -> dict[Any, Any]:
        agent, spaces = self._agent, self._spaces
        names, team = list(spaces.members), agent.algorithm.task.team
        if not isinstance(observations, Mapping) or not isinstance(given_masks or {}, Mapping):
            raise UsageError(f"This policy has a team. Give it a dict of observations, by agent: {names}.")
        seen: Any = np.zeros((len(names), *spaces.observations.shape), spaces.observations.dtype)
        spaces.allow_own_actions(mask := np.zeros((len(names), spaces.actions.size), np.bool_))
        for name, observation in observations.items():
            if name not in names:
                raise unknown("agent", str(name), map(str, names))
            place, member = names.index(name), spaces.members[name]
            given = masks.given(observation, {masks.KEY: (given_masks or {}).get(name)})
            try:
                member.observe(observation, seen[place])
                if team and team.gives_masks:
                    if given is None:
                        raise UsageError("This policy keeps to action masks: give action_mask={agent: mask, ...}.")
                    mask[place, : member.actions.size] = masks.as_mask(given, member.choices)
            except MisfitError as error:
                raise UsageError(f"Agent {name!r}: {error}.") from None
        for change in self._changes:
            seen = np.stack([change(row, place, first) for place, row in enumerate(seen)]).astype(seen.dtype)
        if not np.isfinite(seen).all():
            raise UsageError("An observation holds NaN or infinity.")

        step = TensorDict(observation=torch.from_numpy(seen[None]), batch_size=[1])
        if agent.masked:
            step[masks.KEY] = torch.from_numpy(mask[None])
        actions = agent.act(agent.normalize(step.to(agent.device)), False)["action"].cpu().numpy()
        return {name: spaces.members[name].decode(actions[:, names.index(name)])[0] for name in observations}
