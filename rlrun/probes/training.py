"""rlrun's own training as a learner to probe: its command, and what its config claims."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlrun.config.overrides import Assignment
from rlrun.errors import UsageError
from rlrun.probes.options import ENTROPY_DIMENSIONS, Actions, ProbeOptions

NO_DATASET = "The algorithm learns from a dataset here, and a probe has none. If it needs none, add dataset.id=null."
# A user's overrides come after these, and so win. A probe is over before compiling would repay itself.
_DEFAULTS = ("logger=none", "compile=false", "eval.every=null", "eval.episodes=1", "video.enabled=false")
_SET_BY_THE_PROBE = {
    "env": "A probe brings its own environment",
    "env.id": "A probe brings its own environment",
    "env.max_episode_steps": "A probe brings its own time limit",
    "seed": "A probe chooses its seeds. For more of them, use --seeds",
    "train.frames": "A probe sets the budget. To change it, use --steps",
}


def train_overrides(overrides: Sequence[str], env_id: str = "{env_id}") -> list[str]:
    """`overrides`, made fit for a probe. With the id of a real environment, they can be composed and checked."""
    keys = [Assignment.parse(override).key for override in overrides]
    for override, key in zip(overrides, keys, strict=True):
        if key in _SET_BY_THE_PROBE:
            raise UsageError(f"{override}: {_SET_BY_THE_PROBE[key]}.")
    return [*(it for it in _DEFAULTS if it.partition("=")[0] not in keys), *overrides, f"env.id={env_id}"]


def train_command(overrides: Sequence[str], config_dirs: Sequence[Path], python: str) -> list[str]:
    """With the placeholders of a `Learner`."""
    folders = [part for path in config_dirs for part in ("--config-dir", str(path))]
    run = ["seed={seed}", "train.frames={steps}", "run_dir='{out}'"]
    return [python, "-m", "rlrun", "train", *folders, *train_overrides(overrides), *run]


def claimed_options(options: ProbeOptions, config: Mapping[str, Any], needs: str | None, plans: bool) -> ProbeOptions:
    """`options`, with what a resolved config claims. `needs` and `plans` are those of the algorithm's class."""
    name = config["algo"]["name"]
    if config.get("dataset", {}).get("id"):
        raise UsageError(NO_DATASET)
    if plans:
        raise UsageError(f"{name} plans in a copy of the environment, whose steps a probe would take for its choices.")
    algo, gamma, entropy = config["algo"], options.gamma, options.target_entropy
    if gamma is None and isinstance(algo.get("gamma"), int | float) and algo["gamma"] > 0:
        gamma = algo["gamma"]
    if entropy is None and "target_entropy" in algo and algo.get("fixed_alpha") is None:
        total = algo["target_entropy"]  # over all dimensions
        entropy = total / ENTROPY_DIMENSIONS if isinstance(total, int | float) else -1.0
    own: Actions | None = None if needs is None else "discrete" if needs == "discrete" else "continuous"
    if own and options.actions not in (None, own):
        raise UsageError(f"{name} takes only {own} actions.")
    memory = options.memory or algo.get("memory") in ("gru", "lstm")
    return replace(options, actions=options.actions or own, gamma=gamma, target_entropy=entropy, memory=memory)
