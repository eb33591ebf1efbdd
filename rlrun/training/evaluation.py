"""Score a greedy policy, or a random one, on a fixed set of starts."""

import statistics
from collections.abc import Callable

from rlrun.config.schema import RunConfig
from rlrun.envs.batched import BatchedEnv, Episode, evaluation_seeds
from rlrun.runs.metrics import EVAL_LENGTH, EVAL_RETURN, EVAL_RETURN_STD, Row
from rlrun.training.agent import Agent
from rlrun.training.collector import uniform_actions
from rlrun.training.policy import Policy
from rlrun.training.randomness import generator, separate_globals

MAX_ENVS = 16


def evaluate(agent: Agent | None, config: RunConfig, episodes: int, poll: Callable[[], None] = lambda: None) -> Row:
    """Play episodes 0 to `episodes` - 1, whichever end first. With no agent, actions are uniform.

    `poll` is called at every step, and may raise to stop. The policy always runs eagerly, so any process gets the
    same score.
    """
    waves = -(-episodes // MAX_ENVS)
    count = -(-episodes // waves)
    quotas = [len(range(index, episodes, count)) for index in range(count)]
    played: list[Episode] = []
    with (
        separate_globals("evaluation"),
        BatchedEnv(config.env, count, evaluation_seeds(count), fallback_limit=config.eval.max_steps) as env,
    ):
        policy = None if agent is None else Policy(agent, env, explore=False)
        source = generator(0, "random policy")
        while len(played) < episodes:
            poll()
            if policy is None:
                env.transition["action"].numpy()[...] = uniform_actions(source, env.actions, count)
            else:
                policy.act()
            env.step()
            restarted = env.advance()
            if policy is not None:
                policy.advance(restarted)
            while env.finished:
                episode = env.finished.pop()
                if quotas[episode.env]:
                    quotas[episode.env] -= 1
                    played.append(episode)
    returns = [episode.total_reward for episode in played]
    mean = sum(returns) / episodes
    return {
        EVAL_RETURN: mean,
        EVAL_RETURN_STD: (sum((value - mean) * (value - mean) for value in returns) / episodes) ** 0.5,
        EVAL_LENGTH: statistics.fmean(episode.length for episode in played),
    }
