"""Roll out several runs' policies from the same starts, and merge their episodes for as long as they agree."""

import dataclasses
import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import TensorDict

from rlrun.data.forest import Forest
from rlrun.data.tree import Tree
from rlrun.envs.batched import BatchedEnv
from rlrun.envs.make import require_one_agent
from rlrun.errors import UsageError
from rlrun.runs.continuity import stored_config
from rlrun.runs.folder import RunFolder
from rlrun.training.core.actor import Actor
from rlrun.training.device import tuned_process
from rlrun.training.inference.evaluation import cut_warning
from rlrun.training.inference.load import load_agent
from rlrun.training.inference.play import play
from rlrun.training.rng import separate_globals

log = logging.getLogger(__name__)

CONTINUOUS_TOLERANCE = 0.05  # two policies never choose quite the same floats


class Played(NamedTuple):
    label: str
    start: int
    observations: NDArray[Any]  # [steps + 1, values]
    actions: list[int]  # all 0 where they are continuous
    total_reward: float


class RolloutTree(NamedTuple):
    env: str
    labels: list[str]
    trees: dict[str, Tree]  # by the starts that they begin at
    tolerance: float


def labels_of(folders: Sequence[RunFolder]) -> list[str]:
    """The runs' releases if those tell them apart, and else their folders."""
    paths = [folder.path.resolve() for folder in folders]
    shared = os.path.commonpath([path.parent for path in paths])
    names = [os.path.relpath(path, shared) for path in paths]
    for labels in ([folder.manifest().release for folder in folders] if len(folders) > 1 else names, names):
        if len(set(labels)) == len(labels):
            return labels
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]


def build_rollout_tree(
    folders: Sequence[RunFolder], starts: int, tolerance: float | None = None, max_steps: int | None = None
) -> RolloutTree:
    """`tolerance` is a share of each observed value's range, within which two episodes count as one."""
    configs, labels = [stored_config(folder, []) for folder in folders], labels_of(folders)
    if len(ids := dict.fromkeys(config.env.id for config in configs)) > 1:
        raise UsageError(f"The runs should share an environment, and they have {' and '.join(ids)}.")
    require_one_agent(configs[0].env, "A tree of rollouts")
    played: list[Played] = []
    with tuned_process():
        for folder, config, label in zip(folders, configs, labels, strict=True):
            agent, settings = load_agent(folder, config), dataclasses.replace(config.env, workers=0)
            cut = 0
            for start in range(starts):
                with (
                    separate_globals(f"start {start}"),
                    BatchedEnv(settings, 1, lambda *_, start=start: start, fallback_limit=config.eval.max_steps) as env,
                ):
                    played.append(Played(label, start, *_episode(env, Actor(agent, env, explore=False), max_steps)))
                    cut += len(env.cut)
            if cut:
                log.warning("%s: %s", label, cut_warning(cut, starts, config.eval.max_steps))
    if len({each.observations.shape[1] for each in played}) > 1:
        raise UsageError("The runs observe their environment differently: compare their env settings.")
    if tolerance is None:
        tolerance = 0.0 if agent.algorithm.task.discrete else CONTINUOUS_TOLERANCE
    return RolloutTree(configs[0].env.id, labels, merged(played, tolerance), tolerance)


def _episode(env: BatchedEnv, actor: Actor, max_steps: int | None) -> tuple[NDArray[Any], list[int], float]:
    observations, actions, total = [env.simulator.arrays.observation.flatten()], [], 0.0
    for transition in itertools.islice(play(env, actor), max_steps):
        observations.append(transition.next_observation.flatten())
        actions.append(transition.action.item() if transition.action.ndim == 1 else 0)
        total += transition.reward.item()
        if env.ending_episodes():
            break
    return np.stack(observations), actions, total


@dataclass
class _Place:
    number: int
    action: int
    observation: NDArray[Any]
    onward: list["_Place"] = field(default_factory=list)


def merged(played: Sequence[Played], tolerance: float) -> dict[str, Tree]:
    """Episodes that have parted stay apart, so states are numbered by the way that led to them."""
    highest = np.max([each.observations.max(0) for each in played], 0).astype(np.float32)
    slack = tolerance * (highest - np.min([each.observations.min(0) for each in played], 0))
    numbers, forest = itertools.count(), Forest()
    roots: list[_Place] = []
    starts: dict[int, dict[int, None]] = {}

    def places(episode: Played) -> Iterator[int]:
        options = roots
        for action, observation in zip([0, *episode.actions], episode.observations, strict=True):
            room = 0 if options is roots else slack
            near = (it for it in options if (np.abs(it.observation - observation.astype(np.float32)) <= room).all())
            if (place := next((it for it in near if it.action == action), None)) is None:
                options.append(place := _Place(next(numbers), action, observation))
            options = place.onward
            yield place.number

    for episode in played:
        path, steps = torch.tensor(list(places(episode))), len(episode.actions)
        reward = torch.zeros(steps, dtype=torch.float64)
        reward[-1] = episode.total_reward  # so that every step's return is the whole episode's
        after = {"observation": path[1:], "reward": reward}
        rollout = TensorDict(
            observation=path[:-1], action=torch.tensor(episode.actions), next=after, batch_size=[steps]
        )
        forest.extend(rollout, episode.label)
        starts.setdefault(int(path[0]), {})[episode.start] = None
    return {
        f"start{'s' * (len(own) > 1)} {', '.join(map(str, own))}": forest.get_tree(
            TensorDict(observation=torch.tensor(root))
        )
        for root, own in starts.items()
    }
