"""Roll out a trained run's policy into a Minari dataset."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from rlrun.config.dataset import BUILT_IN, minari_folder
from rlrun.datasets.episodes import Episode
from rlrun.datasets.minari_format import sole_writer, write_dataset
from rlrun.datasets.translation import Writer
from rlrun.envs.batched import BatchedEnv, training_seeds
from rlrun.envs.make import require_one_agent
from rlrun.envs.rendering import RenderTransform
from rlrun.envs.simulator import Arrays
from rlrun.envs.spaces import ContinuousActions
from rlrun.errors import UsageError
from rlrun.runs.continuity import stored_config
from rlrun.runs.folder import RunFolder
from rlrun.runs.provenance import code_version
from rlrun.runs.redaction import redact
from rlrun.runs.seeds import derive_seed
from rlrun.training.core.actor import Actor
from rlrun.training.device import tuned_process
from rlrun.training.inference.evaluation import cut_warning
from rlrun.training.inference.load import load_agent
from rlrun.training.inference.play import NoisyActor, play
from rlrun.training.rng import generator, seed_globals

log = logging.getLogger(__name__)

FRAMES = "pixels"  # under "infos"
_RECORDED = ("id", "spec", "kwargs", "max_episode_steps", "from_pixels", "transforms")


@dataclass(frozen=True, kw_only=True)
class Recording:
    episodes: int
    seed: int = 0
    noise: float = 0.0  # in units of half the action's range; for discrete actions, the chance of a random one
    random_share: float = 0.0  # of the episodes, spread evenly
    frame_size: int | None = None  # the longer side; None stores no frames

    def is_random(self, number: int) -> bool:
        return int((number + 1) * self.random_share + 1e-9) > int(number * self.random_share + 1e-9)


def collect_dataset(
    folder: RunFolder,
    dataset_id: str,
    recording: Recording,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    poll: Callable[[], None] = lambda: None,
) -> None:
    """`poll` is called at every step, and may raise to stop. Nothing is then left."""
    target, manifest, config = minari_folder(dataset_id), folder.manifest(), stored_config(folder, overrides)
    require_one_agent(config.env, "Collecting a dataset")
    if dataset_id.startswith(BUILT_IN):
        raise UsageError(f"Ids under {BUILT_IN} are kept for the built-in datasets. Choose another --id.")
    if "data" in dataset_id.split("/")[:-1]:
        raise UsageError("Minari takes a namespace called data for a dataset's files. Choose another --id.")
    settings, render = dataclasses.replace(config.env, workers=0), recording.frame_size is not None
    seeds = training_seeds(derive_seed(recording.seed, "dataset"))
    with tuned_process(), sole_writer(dataset_id):
        if target.exists() and not (overwrite and (target / "data").is_dir()):
            raise UsageError(f"{dataset_id} already exists, in {target}. Choose another --id, or pass --overwrite.")
        agent = load_agent(folder, config, for_video=render) if recording.random_share < 1 else None
        seed_globals(recording.seed, "dataset")
        transforms, limit = [RenderTransform(FRAMES, enabled=render)], config.eval.max_steps
        with BatchedEnv(settings, 1, seeds, transforms=transforms, render=render, fallback_limit=limit) as env:
            if recording.noise > 1 and not isinstance(env.actions, ContinuousActions):
                raise UsageError("With discrete actions, --noise is the chance of a random one: at most 1.")
            writer, greedy = Writer(env, settings), None if agent is None else Actor(agent, env, explore=False)
            actor = NoisyActor(greedy, env, generator(recording.seed, "dataset"), recording.noise)
            normalisers = ("normalize_observations", "normalize_rewards")  # they belong to the agent
            recorded = {key: getattr(settings, key) for key in _RECORDED}
            recorded["transforms"] = [each for each in settings.transforms if each not in normalisers]
            source = {
                "run": {"id": manifest.id, "path": str(folder.path.absolute()), "algo": config.algo["name"]},
                "release": manifest.release,
                "commit": manifest.commit,
                "dirty": manifest.dirty,
                "collected_at_commit": code_version(Path.cwd()).commit,
                "env": recorded,
                "fps": env.description.fps,
                **dataclasses.asdict(recording),
            }

            def episodes() -> Iterator[Episode]:
                transitions = play(env, actor, poll)
                for number in range(recording.episodes):
                    actor.uniform = recording.is_random(number)
                    yield _next_episode(transitions, env, writer, recording.frame_size, seeds(0, number))

            description = f"Collected by rlrun from the run {manifest.id} ({manifest.case})."
            write_dataset(dataset_id, writer.native, episodes(), description, redact(source))
            if env.cut:
                log.warning("%s", cut_warning(len(env.cut), recording.episodes, config.eval.max_steps))


def _next_episode(
    transitions: Iterator[Arrays], env: BatchedEnv, writer: Writer, frame_size: int | None, seed: int
) -> Episode:
    observations, actions, rewards, frames = [], [], [], []
    for step, transition in enumerate(transitions):
        if not step:
            observations.append(transition.observation[0].copy())
            frames += [_shrunk(env.transition[FRAMES][0], frame_size)] if frame_size else []
        observations.append(transition.next_observation[0].copy())
        actions.append(transition.action[0].copy())
        rewards.append(transition.reward.item())
        frames += [_shrunk(env.transition["next", FRAMES][0], frame_size)] if frame_size else []
        if transition.terminated.item() or transition.truncated.item():
            break
    return Episode(
        observations=writer.observations(np.stack(observations)),
        actions=writer.actions(np.stack(actions)),
        rewards=np.array(rewards),
        terminated=transition.terminated.item(),
        seed=seed,
        infos={FRAMES: np.stack(frames)} if frames else {},
    )


def _shrunk(frame: Tensor, size: int) -> NDArray[Any]:
    image = Image.fromarray(frame.numpy())
    image.thumbnail((size, size), Image.Resampling.BOX)
    return np.asarray(image)
