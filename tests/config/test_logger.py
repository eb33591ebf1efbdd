import pytest

from rlrun.config.checking import check
from rlrun.config.logger import LoggerSettings
from rlrun.errors import UsageError


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("project", f"a{char}b") for char in "/\\#?%:\n"),
        *(("project", name) for name in ("", "..", "x" * 129, " padded")),
        ("entity", "me/you"),
        ("group", "x" * 129),
        ("mode", "onlin"),
    ],
)
def test_what_wandb_would_refuse_is_refused_by_its_key(key, value):
    with pytest.raises(UsageError, match=f"logger.{key}="):
        check(LoggerSettings, {"name": "wandb", key: value}, "logger.")


@pytest.mark.parametrize("name", ["wandb", "tensorboard", "csv", "none"])
def test_every_logger_accepts_the_same_keys(name):
    settings = check(LoggerSettings, {"name": name, "project": "é 1.10", "group": "v1/ppo", "mode": "offline"})
    assert (settings.project, settings.group) == ("é 1.10", "v1/ppo")
