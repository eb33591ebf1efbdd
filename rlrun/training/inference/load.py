"""Load a finished run's agent, to score it again or record a video of it."""

from collections.abc import Sequence
from pathlib import Path

import torch

from rlrun.config.schema import RunConfig
from rlrun.envs.batched import BatchedEnv, evaluation_seeds
from rlrun.envs.rendering import rendering_problem
from rlrun.errors import UsageError
from rlrun.runs.continuity import stored_config
from rlrun.runs.files import DamagedError
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import Row
from rlrun.training.agent import Agent
from rlrun.training.device import choose_device, tuned_process
from rlrun.training.inference.evaluation import evaluate
from rlrun.training.inference.video import record_video
from rlrun.training.resume.checkpoints import POLICY, check_shapes, read_state


def load_agent(folder: RunFolder, config: RunConfig, for_video: bool = False) -> Agent:
    path = folder.checkpoints / POLICY
    if not path.exists():
        raise UsageError(f"{folder.path} has no final policy. If the run was stopped, `rlrun resume` finishes it.")
    try:
        weights = read_state(path).tensors
    except DamagedError as error:
        raise UsageError(f"The policy in {folder.checkpoints} is damaged: {error}.") from None
    with BatchedEnv(config.env, 1, evaluation_seeds(1)) as env:
        agent = Agent(config, env)
    if for_video and (problem := rendering_problem(env.description)):
        raise UsageError(f"Cannot film: {problem}.")
    check_shapes(weights, agent.state_dict())
    agent.load_state_dict(weights)
    return agent.to(choose_device("cpu" if config.device == "cpu" else "auto"))


def evaluate_run(
    folder: RunFolder, episodes: int | None = None, video: Path | None = None, overrides: Sequence[str] = ()
) -> Row:
    """With the run's own number of episodes, on its kind of CPU, this gives its score exactly."""
    config = stored_config(folder, overrides)
    with tuned_process():
        agent = load_agent(folder, config, for_video=video is not None)
        torch.set_num_threads(1 if config.threads == "auto" else config.threads)
        if video:
            try:
                record_video(agent, config, video)
            except OSError as error:
                raise UsageError(f"Cannot write {video}: {error.strerror}.") from None
        return evaluate(agent, config, episodes or config.eval.episodes)
