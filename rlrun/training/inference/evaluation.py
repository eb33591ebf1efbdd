"""Score a trained policy, or a random one, on a fixed set of starts."""

import logging
import statistics
from collections.abc import Callable
from contextlib import ExitStack

from rlrun.config.schema import RunConfig
from rlrun.envs.batched import BatchedEnv, EpisodeStats, evaluation_seeds
from rlrun.errors import RlrunError, UsageError
from rlrun.runs.metrics import EVAL_LENGTH, EVAL_RETURN, EVAL_RETURN_STD, EVAL_SUCCESS, Row
from rlrun.training.agent import Agent
from rlrun.training.core.actor import Actor
from rlrun.training.inference.play import NoisyActor, evaluated, play
from rlrun.training.rng import generator, seed_globals, separate_globals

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
    with separate_globals("evaluation"), _open(config, -(-episodes // waves)) as env, ExitStack() as stack:
        actor: Actor | NoisyActor = NoisyActor(None, env, generator(0, "random policy"))
        if agent:
            actor = stack.enter_context(evaluated(agent, env, config.eval.greedy))
        successes: list[bool | None] = []
        quotas = [len(range(index, episodes, env.num_envs)) for index in range(env.num_envs)]
        played: list[EpisodeStats] = []
        cut = 0
        for _ in play(env, actor, poll):
            for episode in reversed(env.ending_episodes()):  # stored scores were summed in this order
                if quotas[episode.env]:
                    quotas[episode.env] -= 1
                    played.append(episode)
                    successes.append(env.success(episode.env))
                    cut += episode.env in env.cut
            env.cut.clear()
            if len(played) == episodes:
                break
    if cut:
        warn(cut_warning(cut, episodes, config.eval.max_steps))
    returns = [episode.total_reward for episode in played]
    mean = sum(returns) / episodes
    row = {
        EVAL_RETURN: mean,
        EVAL_RETURN_STD: (sum((value - mean) * (value - mean) for value in returns) / episodes) ** 0.5,
        EVAL_LENGTH: statistics.fmean(episode.length for episode in played),
    }
    return row if set(successes) == {None} else row | {EVAL_SUCCESS: successes.count(True) / episodes}


def cut_warning(cut: int, episodes: int, max_steps: int) -> str:
    return (
        f"eval.max_steps={max_steps} cut {cut} of {episodes} episodes short, so their returns are of the first "
        f"{max_steps:,} steps only. Raise eval.max_steps, or give the task a time limit with env.max_episode_steps."
    )


def _open(config: RunConfig, count: int) -> BatchedEnv:
    """`count` copies of the environment, or else one."""
    try:
        as_arrays = config.compile is True
        return BatchedEnv(
            config.env, count, evaluation_seeds(count), fallback_limit=config.eval.max_steps, as_arrays=as_arrays
        )
    except Exception as error:  # a simulator may refuse a client only at its first reset
        cause = str(error) if isinstance(error, RlrunError) else f"{config.env.id}: {type(error).__name__}: {error}"
        if count == 1:
            raise CannotOpenError(cause) from error
        log.debug("Evaluating in one copy of the environment, since %d cannot be opened: %s", count, cause)
    seed_globals(0, "evaluation")  # the failed attempt may have drawn from them
    return _open(config, 1)
