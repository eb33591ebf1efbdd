"""Load a finished run's agent, to score or film it again."""

from pathlib import Path

import torch

from rlrun.config.schema import RunConfig
from rlrun.envs.batched import BatchedEnv, evaluation_seeds
from rlrun.envs.rendering import prepare_rendering
from rlrun.errors import UsageError
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import Row
from rlrun.training import machine
from rlrun.training.agent import Agent
from rlrun.training.checkpoints import POLICY, DamagedError, check_shapes, read_state
from rlrun.training.evaluation import evaluate, film


def load_agent(folder: RunFolder, config: RunConfig) -> Agent:
    path = folder.checkpoints / POLICY
    if not path.exists():
        raise UsageError(f"{folder.path} has no final policy. If the run was stopped, `rlrun resume` finishes it.")
    try:
        weights = read_state(path).tensors
    except DamagedError as error:
        raise UsageError(f"The policy in {folder.checkpoints} is damaged: {error}.") from None
    with BatchedEnv(config.env, 1, evaluation_seeds(1)) as env:
        agent = Agent(config, env)
    check_shapes(weights, agent.state_dict())
    agent.load_state_dict(weights)
    return agent.to(machine.choose_device("cpu" if config.device == "cpu" else "auto"))


def evaluate_run(folder: RunFolder, episodes: int | None = None, video: Path | None = None) -> Row:
    """With the run's own number of episodes, on its kind of CPU, this gives its score exactly."""
    config = RunConfig.from_dict(folder.manifest().config)
    with machine.tuned_process():
        agent = load_agent(folder, config)
        if video and (problem := prepare_rendering(config.env)):
            raise UsageError(f"Cannot film: {problem}.")
        torch.set_num_threads(1 if config.threads == "auto" else config.threads)
        row = evaluate(agent, config, episodes or config.eval.episodes)
        if video:
            film(agent, config, video)
    return row
