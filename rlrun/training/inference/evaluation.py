"""Score a greedy policy, or a random one, on a fixed set of starts."""

import contextlib
import logging
import statistics
from collections.abc import Callable

from rlrun.config.schema import RunConfig
from rlrun.envs.batched import BatchedEnv, EpisodeStats, evaluation_seeds
from rlrun.errors import RlrunError, UsageError
from rlrun.runs.metrics import EVAL_LENGTH, EVAL_RETURN, EVAL_RETURN_STD, Row
from rlrun.training.agent import Agent
from rlrun.training.core.actor import Actor
from rlrun.training.core.collector import uniform_actions
from rlrun.training.rng import generator, separate_globals

log = logging.getLogger(__name__)

MAX_ENVS = 16


class CannotOpenError(UsageError):
    """Not even one copy of the environment could be opened for an evaluation."""


def evaluate(
    agent: Agent | None,
    config: RunConfig,
    episodes: int,
    poll: Callable[[], None] = lambda: None,
    warn: Callable[[str], None] = log.warning,
) -> Row:
    """Play episodes 0 to `episodes` - 1, whichever end first. With no agent, actions are uniform.

    `poll` is called at every step, and may raise to stop. The policy always runs eagerly, so any process gets the
    same score. `warn` is told if `eval.max_steps` cut an episode.
    """
    waves = -(-episodes // MAX_ENVS)
    count = -(-episodes // waves)
    with contextlib.ExitStack() as stack:
        try:
            env = _open(config, count, stack)
        except CannotOpenError as error:
            if count == 1:
                raise
            log.debug("Evaluating in one copy of the environment, since %d cannot be opened: %s", count, error)
            env = _open(config, 1, stack)
        played, cut = _play(agent, env, episodes, poll)
    if cut:
        warn(cut_warning(cut, episodes, config.eval.max_steps))
    returns = [episode.total_reward for episode in played]
    mean = sum(returns) / episodes
    return {
        EVAL_RETURN: mean,
        EVAL_RETURN_STD: (sum((value - mean) * (value - mean) for value in returns) / episodes) ** 0.5,
        EVAL_LENGTH: statistics.fmean(episode.length for episode in played),
    }


def cut_warning(cut: int, episodes: int, max_steps: int) -> str:
    return (
        f"eval.max_steps={max_steps} cut {cut} of {episodes} episodes short, so their returns are of the first "
        f"{max_steps:,} steps only. Raise eval.max_steps, or give the task a time limit with env.max_episode_steps."
    )


def _open(config: RunConfig, count: int, stack: contextlib.ExitStack) -> BatchedEnv:
    with contextlib.ExitStack() as attempt:
        attempt.enter_context(separate_globals("evaluation"))
        try:
            env = BatchedEnv(config.env, count, evaluation_seeds(count), fallback_limit=config.eval.max_steps)
        except Exception as error:  # a simulator may refuse a client only at its first reset
            own = isinstance(error, RlrunError)
            raise CannotOpenError(error if own else f"{config.env.id}: {type(error).__name__}: {error}") from error
        stack.push(attempt.pop_all())
    return stack.enter_context(env)


def _play(
    agent: Agent | None, env: BatchedEnv, episodes: int, poll: Callable[[], None]
) -> tuple[list[EpisodeStats], int]:
    """The episodes, and how many of them were cut."""
    quotas = [len(range(index, episodes, env.num_envs)) for index in range(env.num_envs)]
    played: list[EpisodeStats] = []
    cut = 0
    policy = None if agent is None else Actor(agent, env, explore=False)
    source = generator(0, "random policy")
    while len(played) < episodes:
        poll()
        if policy is None:
            env.transition["action"].numpy()[...] = uniform_actions(source, env.actions, env.num_envs)
        else:
            policy.act()
        env.checked_step()
        restarted = env.advance()
        if policy is not None:
            policy.advance(restarted)
        while env.finished:
            episode = env.finished.pop()
            if quotas[episode.env]:
                quotas[episode.env] -= 1
                played.append(episode)
                cut += episode.env in env.cut
        env.cut.clear()
    return played, cut
