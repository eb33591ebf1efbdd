"""One-line bugs, each with the probe that is meant to find it. A learner is a name of `learners.py`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Bug:
    name: str
    probe: str
    learner: str
    file: str  # inside the library's package
    correct: str
    faulty: str


# fmt: off
BUGS = [
    Bug("the policy loss has the wrong sign", "learns", "sb3 ppo", "ppo/ppo.py",
        "policy_loss = -th.min(", "policy_loss = th.min("),
    Bug("the greedy action is the argmin", "learns", "rlrun dqn", "algorithms/dqn.py",
        'step["observation"]).argmax(-1)', 'step["observation"]).argmin(-1)'),
    Bug("the next observation is stored for the present one", "learns", "sb3 dqn", "common/off_policy_algorithm.py",
        "            self._last_original_obs,  # type", "            new_obs,  # type"),

    Bug("the target lacks (1 - done)", "termination", "sb3 dqn", "dqn/dqn.py",
        "(1 - replay_data.dones) * discounts", "discounts"),
    Bug("every end counts as a truncation", "termination", "sb3 ppo", "common/vec_env/dummy_vec_env.py",
        "= truncated and not terminated", "= truncated or terminated"),
    Bug("the mask is inverted", "termination", "rlrun sac", "algorithms/base.py",
        'next_value, after["terminated"]', 'next_value, ~after["terminated"]'),
    Bug("the TD error lacks its mask", "termination", "sb3 a2c", "common/buffers.py",
        "self.gamma * next_values * next_non_terminal", "self.gamma * next_values"),

    Bug("a timeout is not bootstrapped", "time_limit", "sb3 ppo", "common/on_policy_algorithm.py",
        "rewards[idx] += self.gamma * terminal_value", "pass"),
    Bug("a truncation masks the target", "time_limit", "rlrun td3", "algorithms/base.py",
        'next_value, after["terminated"]', 'next_value, after["terminated"] | after["truncated"]'),
    Bug("the observation after the reset is stored", "time_limit", "sb3 dqn", "common/off_policy_algorithm.py",
        'if done and infos[i].get("terminal_observation") is not None:', "if False:"),

    Bug("GAE runs on across an end", "reset", "sb3 ppo", "common/buffers.py",
        "self.gae_lambda * next_non_terminal * last_gae_lam", "self.gae_lambda * last_gae_lam"),
    Bug("GAE runs on across a truncation", "reset", "rlrun ppo", "nn/estimators.py",
        "lam * (~(terminated | truncated))", "lam * (~terminated)"),
    Bug("an n-step sum runs on across a truncation", "reset", "rlrun dqn 3-step", "training/batches/replay.py",
        "stops = terminated | truncated | (", "stops = terminated | ("),

    Bug("lambda is used as the discount", "discount", "rlrun ppo", "algorithms/ppo.py",
        "*ends, hp.gamma, hp.gae_lambda", "*ends, hp.gae_lambda, hp.gamma"),
    Bug("the buffer has a discount of 0.9", "discount", "sb3 ppo", "common/on_policy_algorithm.py",
        "gamma=self.gamma,", "gamma=0.9,"),
    Bug("the target lacks the discount", "discount", "rlrun dqn 0.9", "algorithms/base.py",
        'batch.get("discount", self.hp.gamma)', "1.0"),
    Bug("the discount is applied twice", "discount", "rlrun sac 0.9", "algorithms/base.py",
        'batch.get("discount", self.hp.gamma)', "self.hp.gamma**2"),

    Bug("actions are not scaled", "bounds", "rlrun td3", "envs/spaces.py",
        "actions = middle + radius * actions", "pass"),
    Bug("a Gaussian's sample is not clipped", "bounds", "sb3 ppo continuous", "common/on_policy_algorithm.py",
        "np.clip(actions, self.action_space.low, self.action_space.high)", "actions"),
    Bug("the range is taken to be symmetric", "bounds", "sb3 small sac", "common/policies.py",
        "low + (0.5 * (scaled_action + 1.0) * (high - low))", "np.clip(scaled_action * high, low, high)"),

    Bug("the target entropy ignores the action size", "entropy", "rlrun sac", "algorithms/sac.py",
        "-float(size) if", "-1.0 if"),
    Bug("the target entropy is halved", "entropy", "sb3 small sac", "sac/sac.py",
        "float(-np.prod(", "float(-0.5 * np.prod("),
    Bug("the temperature's loss has the wrong sign", "entropy", "rlrun sac", "algorithms/sac.py",
        "alpha_loss = actor.alpha.log_alpha *", "alpha_loss = -actor.alpha.log_alpha *"),

    Bug("the action space is not seeded", "seeding", "sb3 dqn", "common/base_class.py",
        "self.action_space.seed(seed)", "pass"),
    Bug("batches are drawn without a seed", "seeding", "rlrun ppo", "training/core/trainer.py",
        'batches, generator(config.seed, "learning")', "batches, __import__('numpy').random.default_rng()"),
    Bug("the seed is a constant", "seeding", "sb3 a2c", "common/base_class.py",
        "self.seed = seed", "self.seed = 0"),

    Bug("the stack of frames survives a reset", "memory", "rlrun ppo stack", "envs/observing.py",
        "frames if first else", "frames if index not in stacks else"),
    Bug("the stack is refilled at every step", "memory", "rlrun ppo stack", "envs/observing.py",
        "frames if first else", "frames if True else"),

    # The probes were not tuned on these.
    Bug("held out: the actor descends the critic", "learns", "sb3 small td3", "td3/td3.py",
        "actor_loss = -self.critic.q1_forward", "actor_loss = self.critic.q1_forward"),
    Bug("held out: the advantage is negated", "learns", "rlrun ppo", "algorithms/ppo.py",
        '{"advantage": advantage,', '{"advantage": -advantage,'),
    Bug("held out: no end is stored", "termination", "sb3 small td3", "common/buffers.py",
        "self.dones[self.pos] = np.array(done)", "pass"),
    Bug("held out: the two ends are swapped", "termination", "rlrun ppo", "algorithms/ppo.py",
        'after["terminated"], after["truncated"]', 'after["truncated"], after["terminated"]'),
    Bug("held out: the buffer ignores timeouts", "time_limit", "sb3 dqn", "common/buffers.py",
        " * (1 - self.timeouts[batch_inds, env_indices])).reshape(-1, 1)", ").reshape(-1, 1)"),
    Bug("held out: a truncation's successor is the next row", "reset", "rlrun ppo", "nn/estimators.py",
        "unknown = done.clone()", "unknown = torch.zeros_like(done)"),
    Bug("held out: the TD error has gamma times lambda", "discount", "sb3 ppo", "common/buffers.py",
        "self.gamma * next_values * next_non", "self.gamma * self.gae_lambda * next_values * next_non"),
    Bug("held out: noise is added after scaling", "bounds", "sb3 small td3", "common/off_policy_algorithm.py",
        "action = self.policy.unscale_action(scaled_action)", "action = unscaled_action + action_noise()"),
    Bug("held out: the target entropy has the wrong sign", "entropy", "sb3 small sac", "sac/sac.py",
        "(log_prob + self.target_entropy)", "(log_prob - self.target_entropy)"),
    Bug("held out: NumPy is not seeded", "seeding", "sb3 ppo", "common/utils.py",
        "np.random.seed(seed)", "pass"),
]
# fmt: on
