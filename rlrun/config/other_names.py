"""What Stable-Baselines3 and CleanRL call rlrun's settings, so that an error can name our key."""

from collections.abc import Collection
from typing import NamedTuple


class Names(NamedTuple):
    key: str
    sb3: str | None
    cleanrl: str | None


# Where a name has two rows, an algorithm takes the first whose key it has.
OTHER_NAMES = (
    Names("train.frames", "total_timesteps", "total_timesteps"),
    Names("env.id", None, "env_id"),
    Names("env.num_envs", "n_envs", "num_envs"),
    Names("env.normalize_observations", "norm_obs", None),
    Names("env.normalize_rewards", "norm_reward", None),
    Names("eval.every", "eval_freq", None),
    Names("eval.episodes", "n_eval_episodes", None),
    Names("video.enabled", None, "capture_video"),
    Names("algo.lr", "learning_rate", "learning_rate"),
    Names("algo.anneal_lr", None, "anneal_lr"),
    Names("algo.gamma", "gamma", "gamma"),
    Names("algo.hidden", "net_arch", None),
    Names("algo.batch_size", "batch_size", "batch_size"),
    Names("algo.batch_size", None, "num_minibatches"),
    Names("algo.max_grad_norm", "max_grad_norm", "max_grad_norm"),
    Names("algo.n_step", "n_steps", None),
    Names("algo.rollout_steps", "n_steps", "num_steps"),
    Names("algo.rollout_steps", "train_freq", "train_frequency"),
    Names("algo.epochs", "n_epochs", "update_epochs"),
    Names("algo.gae_lambda", "gae_lambda", "gae_lambda"),
    Names("algo.clip", "clip_range", "clip_coef"),
    Names("algo.entropy_weight", "ent_coef", "ent_coef"),
    Names("algo.value_weight", "vf_coef", "vf_coef"),
    Names("algo.buffer_size", "buffer_size", "buffer_size"),
    Names("algo.warmup_frames", "learning_starts", "learning_starts"),
    Names("algo.gradient_steps", "gradient_steps", None),
    Names("algo.tau", "tau", "tau"),
    Names("algo.target_every", "target_update_interval", "target_network_frequency"),
    Names("algo.epsilon_start", "exploration_initial_eps", "start_e"),
    Names("algo.epsilon_end", "exploration_final_eps", "end_e"),
    Names("algo.epsilon_fraction", "exploration_fraction", "exploration_fraction"),
    Names("algo.fixed_alpha", "ent_coef", "alpha"),
    Names("algo.target_entropy", "target_entropy", None),
    Names("algo.exploration_noise", "action_noise", "exploration_noise"),
    Names("algo.target_noise", "target_policy_noise", "policy_noise"),
    Names("algo.target_noise_clip", "target_noise_clip", "noise_clip"),
    Names("algo.policy_delay", "policy_delay", "policy_frequency"),
)

_GRADIENT_STEPS = "It counts gradient steps, not environment steps."
# By their name: why its value cannot be copied as it is.
_OTHER_VALUE = {
    "vf_coef": "Stable-Baselines3's value carries over. Halve CleanRL's, since its value loss has a factor of 0.5.",
    "num_minibatches": "It is the size of a minibatch, not their number.",
    "target_update_interval": _GRADIENT_STEPS,
    "target_network_frequency": _GRADIENT_STEPS,
    "eval_freq": "It counts the steps of all environments together.",
    "action_noise": "It is the standard deviation of Gaussian noise.",
}
_GROUPS = ("", "algo.", "train.", "env.", "eval.")  # where people put these names


def our_key_for(parent: str, name: str, siblings: Collection[str]) -> str | None:
    """Sentences that name the key which was meant by `parent + name`. `siblings` are the names that `parent` has."""
    if parent not in _GROUPS:
        return None
    rows = [row for row in OTHER_NAMES if name in (row.sb3, row.cleanrl, row.key.partition(".")[2])]
    if parent == "algo.":  # only here is the algorithm known
        rows = [row for row in rows if not row.key.startswith(parent) or row.key.removeprefix(parent) in siblings][:1]
    if not rows:
        return None
    keys = list(dict.fromkeys(row.key for row in rows))
    which = " or ".join(map(repr, keys)) + ", depending on the algorithm" * (len(keys) > 1)
    return f"In rlrun this setting is {which}. {_OTHER_VALUE.get(name, '')}".strip()
