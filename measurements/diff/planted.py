"""One-line changes, each in a case of `run.py`: bugs, and the same maths in another order."""

from typing import NamedTuple


class Change(NamedTuple):
    name: str
    case: str
    file: str  # in the project
    old: str
    new: str


_SB3, _OWN = "stable_baselines3", "rlrun"

# fmt: off
BUGS = [
    Change("GAE without lambda", "sb3 ppo", f"{_SB3}/common/buffers.py",
           "self.gamma * self.gae_lambda * next_non", "self.gamma * next_non"),
    Change("no bootstrap at a timeout", "sb3 ppo", f"{_SB3}/common/on_policy_algorithm.py",
           "rewards[idx] += self.gamma * terminal_value", "pass"),
    Change("a one-sided clip", "sb3 ppo", f"{_SB3}/ppo/ppo.py",
           "th.clamp(ratio, 1 - clip_range, 1 + clip_range)", "th.clamp(ratio, 0, 1 + clip_range)"),
    Change("a mean over dimensions", "sb3 ppo", f"{_SB3}/common/distributions.py",
           "tensor = tensor.sum(dim=1)", "tensor = tensor.sum(dim=1) / 2"),
    Change("another default for Adam's epsilon", "sb3 ppo", f"{_SB3}/common/policies.py",
           'optimizer_kwargs["eps"] = 1e-5', 'optimizer_kwargs["eps"] = 1e-8'),
    Change("the larger of two critics", "sb3 sac", f"{_SB3}/sac/sac.py",
           "th.min(next_q_values, dim=1", "th.max(next_q_values, dim=1"),
    Change("twice the tau", "sb3 sac", f"{_SB3}/sac/sac.py",
           "self.critic_target.parameters(), self.tau)", "self.critic_target.parameters(), 2 * self.tau)"),
    Change("a timeout ends the return", "sb3 sac", f"{_SB3}/common/buffers.py",
           " * (1 - self.timeouts[batch_inds, env_indices])).reshape(-1, 1)", ").reshape(-1, 1)"),
    Change("exploration is inverted", "sb3 dqn", f"{_SB3}/dqn/dqn.py",
           "np.random.rand() < self.exploration_rate", "np.random.rand() > self.exploration_rate"),
    Change("another default discount", "sb3 dqn", f"{_SB3}/dqn/dqn.py", "gamma: float = 0.99", "gamma: float = 0.9"),

    Change("the ratio is inverted", "cleanrl ppo", "ppo.py",
           "newlogprob - b_logprobs[mb_inds]", "b_logprobs[mb_inds] - newlogprob"),
    Change("the mask of the wrong step", "cleanrl ppo", "ppo.py", "1.0 - dones[t + 1]", "1.0 - dones[t]"),
    Change("annealing is a step ahead", "cleanrl ppo", "ppo.py", "(iteration - 1.0) /", "iteration /"),
    Change("gradients are never cleared", "cleanrl ppo", "ppo.py", "optimizer.zero_grad()", "pass"),
    Change("the entropy bonus is dropped", "cleanrl ppo", "ppo.py",
           "loss = pg_loss - args.ent_coef * entropy_loss + v_loss", "loss = pg_loss + v_loss"),
    Change("biases start at the gain", "cleanrl ppo", "ppo.py", "(layer.bias, bias_const)", "(layer.bias, std)"),
    Change("the target is the online network", "cleanrl dqn", "dqn.py",
           "target_network(data.next_observations)", "q_network(data.next_observations)"),
    Change("epsilon has no floor", "cleanrl dqn", "dqn.py",
           "return max(slope * t + start_e, end_e)", "return min(slope * t + start_e, end_e)"),

    Change("GAE crosses a termination", "rlrun ppo", f"{_OWN}/nn/estimators.py",
           "lam * (~(terminated | truncated))", "lam * (~truncated)"),
    Change("the value target is the advantage", "rlrun ppo", f"{_OWN}/algorithms/ppo.py",
           '"value_target": advantage + value', '"value_target": advantage'),
    Change("no bias correction", "rlrun ppo", f"{_OWN}/nn/adam.py",
           "lr * root / (1 - self.momentum**steps)", "lr * root"),
    Change("batches from another stream", "rlrun sac", f"{_OWN}/training/core/trainer.py",
           'batches, generator(config.seed, "learning")', 'batches, generator(config.seed, "acting")'),
    Change("the entropy term has the wrong sign", "rlrun sac", f"{_OWN}/algorithms/sac.py",
           "next_q - actor.alpha() * next_log_prob", "next_q + actor.alpha() * next_log_prob"),
    Change("the target entropy is halved", "rlrun sac", f"{_OWN}/algorithms/sac.py",
           "-float(size) if", "-0.5 * size if"),
    Change("actions are not scaled", "rlrun sac", f"{_OWN}/envs/spaces.py",
           "actions = middle + radius * actions", "pass"),
]

REORDERINGS = [
    Change("GAE's factors", "sb3 ppo", f"{_SB3}/common/buffers.py",
           "self.gamma * self.gae_lambda * next_non_terminal * last_gae_lam",
           "self.gamma * (self.gae_lambda * (next_non_terminal * last_gae_lam))"),
    Change("the ratio as a quotient", "sb3 ppo", f"{_SB3}/ppo/ppo.py",
           "th.exp(log_prob - rollout_data.old_log_prob)", "th.exp(log_prob) / th.exp(rollout_data.old_log_prob)"),
    Change("Polyak averaging by lerp", "sb3 sac", f"{_SB3}/common/utils.py",
           "target_param.data.mul_(1 - tau)", "target_param.data.sub_(tau * target_param.data)"),
    Change("a reciprocal", "cleanrl ppo", "ppo.py",
           ") / (mb_advantages.std() + 1e-8)", ") * (1 / (mb_advantages.std() + 1e-8))"),
    Change("Adam's moment without lerp", "rlrun sac", f"{_OWN}/nn/adam.py",
           "self.mean.lerp_(gradient, 1 - self.momentum)",
           "self.mean.mul_(self.momentum).add_(gradient * (1 - self.momentum))"),
]
# fmt: on
