"""Q-learning with a table, which learns to balance CartPole in under a second. It knows nothing of rlrun.

docs/guides/check-your-library.md uses it as a stand-in for your own library.
"""

import argparse
import csv
from bisect import bisect
from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import numpy as np

EDGES = (-0.3, 0.0, 0.3)  # each number of an observation falls into one of four bins
LEARNING_RATE = 0.2
EPSILON = 0.1
FIRST_VALUE = 10.0  # optimistic, so that every action gets tried


def discretize(observation):
    return tuple(bisect(EDGES, number) for number in observation.tolist())


def train(env, steps, gamma, seed):
    """Yield the step and the return at the end of each episode."""
    rng = np.random.default_rng(seed)
    actions = range(env.action_space.n)
    q = defaultdict(lambda: [FIRST_VALUE for _ in actions])
    state, episode_return = discretize(env.reset(seed=seed)[0]), 0.0

    for step in range(1, steps + 1):
        explore = rng.random() < EPSILON
        action = int(rng.integers(len(actions))) if explore else max(actions, key=q[state].__getitem__)
        observation, reward, terminated, truncated, _ = env.step(action)
        next_state = discretize(observation)

        next_value = 0.0 if terminated else max(q[next_state])
        q[state][action] += LEARNING_RATE * (reward + gamma * next_value - q[state][action])

        state, episode_return = next_state, episode_return + reward
        if terminated or truncated:
            yield step, episode_return
            state, episode_return = discretize(env.reset()[0]), 0.0


def main():
    parser = argparse.ArgumentParser(description="Train Q-learning with a table.")
    parser.add_argument("--env-id", default="CartPole-v1")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=16384)
    parser.add_argument("--gamma", type=float, default=0.9)
    parser.add_argument("--out", type=Path, default=Path("logs"))
    args = parser.parse_args()

    args.out.mkdir(parents=True, exist_ok=True)
    with (args.out / "progress.csv").open("w", newline="") as file:
        log = csv.writer(file)
        log.writerow(["step", "episode_return"])
        log.writerows(train(gym.make(args.env_id), args.steps, args.gamma, args.seed))


if __name__ == "__main__":
    main()
