"""A linear learner in a script of its own, which a probe gets through in a second. `--bug` plants one mistake."""

import argparse

import gymnasium as gym
import numpy as np


class QLearning:
    def __init__(self, space, features, rng, bug):
        self.weights, self.rng, self.bug = np.zeros((space.n, features)), rng, bug

    def value(self, x):
        return (self.weights @ x).max()

    def act(self, x):
        values = self.weights @ x * (-1 if self.bug == "argmin" else 1)
        return int(self.rng.integers(len(values)) if self.rng.random() < 0.2 else values.argmax())

    def to_env(self, action):
        return action

    def learn(self, x, action, target, rate):
        self.weights[action] += rate * (target - self.weights[action] @ x) * x


class ActorCritic:
    """Its actions are in [-1, 1] until they go to the environment."""

    def __init__(self, space, features, rng, bug):
        self.means, self.values = np.zeros((space.shape[0], features)), np.zeros(features)
        self.space, self.rng, self.bug = space, rng, bug

    def value(self, x):
        return self.values @ x

    def act(self, x):
        return self.means @ x + 0.25 * self.rng.normal(size=len(self.means))

    def to_env(self, action):
        low, high = self.space.low, self.space.high
        scaled = action.clip(-1, 1) if self.bug == "unscaled" else low + (action + 1) / 2 * (high - low)
        return scaled if self.bug == "unclipped" else scaled.clip(low, high)

    def learn(self, x, action, target, rate):
        error = target - self.value(x)
        self.values += 2 * rate * error * x
        self.means = (self.means + rate * np.outer(error * (action - self.means @ x), x)).clip(-1, 1)


def train(env, seed, steps, bug="", gamma=0.99, rate=0.2, memory=False):
    rng = np.random.default_rng({"unseeded": None, "constant_seed": 0}.get(bug, seed))
    size = env.observation_space.shape[0]
    kind = QLearning if isinstance(env.action_space, gym.spaces.Discrete) else ActorCritic
    learner = kind(env.action_space, size * (1 + memory), rng, bug)

    def features(observation, before=None):
        if bug == "blind":
            observation = np.eye(size)[0]
        if not memory:
            return observation
        return np.concatenate([observation, np.zeros(size) if before is None or bug == "forgets" else before[:size]])

    x = features(env.reset(seed={"env_unseeded": None, "env_constant_seed": 0}.get(bug, seed))[0])
    pending = None  # with the bug `leaks_credit`, an episode's last step waits for the next one's first reward
    for _ in range(steps):
        action = learner.act(x)
        observation, reward, terminated, truncated, _ = env.step(learner.to_env(action))
        last = start = features(observation, x)
        if terminated or truncated:
            observation, _ = env.reset(seed=seed if bug == "reseeds" else None)
            start = features(observation, {"remembers": x, "keeps_frames": last}.get(bug))
        stops = {"ignores_termination": False, "truncation_ends": terminated or truncated}.get(bug, terminated)
        stops = terminated and not truncated if bug == "limit_wins" else stops
        reward = np.clip(reward, -0.5, 0.5) if bug == "clips_rewards" else reward
        target = reward + gamma * (not stops) * learner.value(start if bug == "reset_observation" else last)
        if pending:
            learner.learn(*pending[:2], pending[2] + gamma * reward, rate / 2)
        pending = (x, action, target) if bug == "leaks_credit" and (terminated or truncated) else None
        if not pending:
            learner.learn(x, action, target, rate)
        if bug == "false_transition" and (terminated or truncated):
            learner.learn(last, learner.act(last), gamma * learner.value(start), rate)
        x = start


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--env-id", default="CartPole-v1")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--bug", default="")
    parser.add_argument("--gamma", type=float, default=0.99)
    parser.add_argument("--rate", type=float, default=0.2)
    parser.add_argument("--memory", action="store_true")
    options = vars(parser.parse_args())
    train(gym.make(options.pop("env_id")), **options)
