"""A trained policy for use outside rlrun: the environment's own observations in, and its own actions out."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDict

from rlrun.datasets.translation import own_spaces
from rlrun.envs import masks
from rlrun.envs.batched import BatchedEnv, evaluation_seeds
from rlrun.envs.images import as_rgb
from rlrun.envs.observing import CHANGES, changes_of
from rlrun.envs.spaces import action_decoder, choice_counts, observation_encoder
from rlrun.errors import UsageError
from rlrun.runs.continuity import stored_config
from rlrun.runs.folder import RunFolder
from rlrun.training.inference.load import load_agent
from rlrun.training.inference.team_policy import TeamPolicy
from rlrun.training.rng import separate_globals


class Policy:
    """The greedy policy of a finished run, with its transforms and normalisers. Wrappers are yours to apply.

    With `env.from_pixels` an observation is a rendered frame. Call `reset` when an episode begins, for the policies
    that remember: those with `algo.memory` or a frame stack, and `dt` and `odt`. A team's policy takes a dict of
    observations by agent, and any masks likewise, and returns a dict of actions.
    """

    _team: TeamPolicy | None = None

    def __init__(self, folder: RunFolder, overrides: Sequence[str] = ()) -> None:
        config = stored_config(folder, overrides)
        settings = dataclasses.replace(config.env, workers=0)
        with separate_globals("caller"):
            self._agent = load_agent(folder, config)
            with BatchedEnv(settings, 1, evaluation_seeds(1)) as env:
                self.observation_space, self.action_space, _ = own_spaces(env)
                unchanged = env.simulator.native() is None  # Atari and Brax: observations come as rlrun shows them
                team = env.simulator.team_spaces()
        if team is not None:
            self._team = TeamPolicy(self._agent, team, settings)
            self.observation_space = spaces.Dict([(name, it.observation_space) for name, it in team.members.items()])
            self.action_space = spaces.Dict([(name, it.action_space) for name, it in team.members.items()])
            self.reset()
            return
        if self._agent.algorithm.plans:
            raise UsageError(f"{config.algo['name']} searches in the environment, so an observation is not enough.")
        observations, self._encode = observation_encoder(self.observation_space, settings.find_images)
        if settings.from_pixels and not unchanged:
            self._encode = lambda frame: np.moveaxis(as_rgb(frame), 2, 0)
        self._from_pixels = settings.from_pixels
        self._changes = (
            [] if unchanged else changes_of(observations, settings.listed(*CHANGES), settings.from_pixels)[1]
        )
        self._decode = action_decoder(self.action_space, settings.action_encoding)[1]
        self._remembers = bool(settings.listed("frame_stack")) or self._agent.algorithm.state_shape is not None
        self.reset()

    def reset(self) -> None:
        self._first, shape = True, self._agent.algorithm.state_shape
        self._state = None if shape is None else torch.zeros(1, *shape, device=self._agent.device)

    def __call__(self, observation: Any, reward: float = 0.0, *, action_mask: Any = None) -> Any:
        """The action for one observation, or an array of them for an array. `dt` and `odt` need the reward.

        A policy that was trained with masks needs each observation's, unless that is a Dict which holds it.
        """
        if self._team is not None:
            actions, self._first = self._team(observation, action_mask, self._first), False
            return actions
        space = self.observation_space
        observation = observation.detach().cpu().numpy() if isinstance(observation, torch.Tensor) else observation
        is_array = isinstance(space, spaces.Box | spaces.Discrete) and not self._from_pixels
        if isinstance(observation, tuple) and isinstance(observation[-1], dict) and not isinstance(space, spaces.Tuple):
            raise UsageError("This is an observation with its info. Give the observation alone: env.reset()[0].")
        if not (is_array and np.ndim(observation) == len(space.shape or ()) + 1):
            if action_mask is None and self._agent.masked and isinstance(observation, Mapping):
                action_mask = observation.get(masks.KEY)
            return self._act([observation], reward, None if action_mask is None else [action_mask])[0]
        if not len(observation):
            raise UsageError("The array of observations is empty.")
        if self._remembers:
            raise UsageError("This policy remembers its episode, so it takes one observation at a time.")
        return np.asarray(self._act(list(observation), reward, action_mask))

    def _masks(self, given: Any, rows: int) -> torch.Tensor:
        if given is None:
            raise UsageError(
                "This policy keeps to an action mask: policy(observation, action_mask=info['action_mask'])."
            )
        if not (self._agent.algorithm.uses_masks and self._agent.algorithm.task.discrete):
            raise UsageError("This policy cannot use an action mask.")
        if len(given) != rows:
            raise UsageError(f"There are {rows} observations, and {len(given)} action masks.")
        counts = choice_counts(self.action_space)
        return torch.from_numpy(np.stack([masks.as_mask(it, counts) for it in given])).to(self._agent.device)

    def _observed(self, observation: Any) -> np.ndarray:
        space, wanted = self.observation_space, self._agent.algorithm.task.observations
        try:
            if isinstance(space, spaces.Box) and not self._from_pixels and np.shape(observation) != space.shape:
                raise ValueError(f"its shape is {np.shape(observation)}")
            seen = np.asarray(self._encode(observation) if self._encode else observation)
            if not np.isfinite(seen).all():
                raise ValueError("it holds NaN or infinity")
            for change in self._changes:
                seen = change(seen, 0, self._first)
            return seen.astype(wanted.dtype).reshape(wanted.shape)
        except (ValueError, TypeError, KeyError, IndexError) as error:
            expected = "a rendered frame" if self._from_pixels else f"of {space}"
            raise UsageError(f"This observation is not {expected}: {error}.") from None

    def _choose(self, step: TensorDict) -> dict[str, torch.Tensor]:
        return self._agent.act(step, False)

    @torch.no_grad()
    def _act(self, observations: list[Any], reward: float, given_masks: Any) -> Any:
        agent, rows = self._agent, len(observations)
        seen = torch.from_numpy(np.stack([self._observed(each) for each in observations])).to(agent.device)
        step = TensorDict(
            observation=seen if agent.observations is None else agent.observations(seen), batch_size=[rows]
        )
        step["noise"] = torch.zeros(rows, *agent.algorithm.act_noise.shape, device=agent.device)
        step["last_reward"] = torch.full((rows,), 0.0 if self._first else float(reward), device=agent.device)
        if self._state is not None:
            step["state"] = self._state
        if agent.masked or given_masks is not None:
            step[masks.KEY] = self._masks(given_masks, rows)
        chosen = self._choose(step)
        self._first, self._state = False, chosen.get("next_state")
        return self._decode(chosen["action"].cpu().numpy())
