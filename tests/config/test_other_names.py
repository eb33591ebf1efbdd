import dataclasses

import pytest

from rlrun.algorithms.loading import checked_settings
from rlrun.config.compose import load_config
from rlrun.config.other_names import OTHER_NAMES
from rlrun.errors import UsageError


def refusal(overrides: str) -> str:
    with pytest.raises(UsageError) as raised:
        checked_settings(load_config(overrides.split()))
    return str(raised.value)


@pytest.mark.parametrize(
    ("overrides", "ending"),
    [
        ("algo=ppo algo.learning_rate=0.001", "'algo.lr'."),
        ("total_timesteps=5", "'train.frames'."),
        ("algo=ppo algo.total_timesteps=5", "'train.frames'."),
        ("lr=0.001", "'algo.lr'."),
        ("algo=ppo algo.n_steps=8", "'algo.rollout_steps'."),
        ("algo=dqn algo.n_steps=3", "'algo.n_step'."),
        ("algo=ppo algo.ent_coef=0.1", "'algo.entropy_weight'."),
        ("algo=sac algo.ent_coef=0.1", "'algo.fixed_alpha'."),
        ("ent_coef=0.1", "'algo.entropy_weight' or 'algo.fixed_alpha', depending on the algorithm."),
        (
            "algo=dqn algo.target_update_interval=9",
            "'algo.target_every'. It counts gradient steps, not environment steps.",
        ),
    ],
)
def test_another_librarys_name_is_refused_with_our_key(overrides, ending):
    key = overrides.split()[-1].partition("=")[0]
    assert refusal(overrides) == f"Unknown key {key!r}. In rlrun this setting is {ending}"


@pytest.mark.parametrize("overrides", ["algo=ppo algo.learning_starts=5", "launcher.gamma=1"])
def test_no_key_is_named_that_would_not_help(overrides):
    assert "In rlrun" not in refusal(overrides)


def test_every_key_in_the_table_exists():
    keys = set()
    for algo in ("ppo", "dqn", "sac", "td3"):
        config = load_config([f"algo={algo}"])
        groups = {"algo": checked_settings(config)[1]} | {
            it: getattr(config, it) for it in ("train", "env", "eval", "video")
        }
        keys |= {f"{name}.{field.name}" for name, group in groups.items() for field in dataclasses.fields(group)}
    assert {row.key for row in OTHER_NAMES} <= keys
