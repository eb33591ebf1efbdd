import re

import pytest
import typer
import yaml
from typer.testing import CliRunner

from rlrun.cli.app import build_app
from rlrun.config.compose import load_config
from tests.support.program import rlrun


def commands(group, path=()):
    for name, command in group.commands.items():
        if not command.hidden:
            yield [*path, name]
            yield from commands(command, (*path, name)) if hasattr(command, "commands") else ()


@pytest.mark.parametrize("command", list(commands(typer.main.get_command(build_app()))), ids=" ".join)
def test_every_commands_help_has_an_example(command):
    said = CliRunner().invoke(build_app(), [*command, "--help"], env={"COLUMNS": "200"}).output
    assert re.search(rf"Examples?:\s+rlrun {' '.join(command)}", said)


def test_cfg_job_prints_the_resolved_config_without_credentials():
    overrides = ["algo=iql", "release=1.10"]
    assert yaml.safe_load(rlrun("train", *overrides, "--cfg", "job").stdout) == load_config(overrides).to_dict()
    swept = rlrun("train", "-m", "seed=1,2", "env.kwargs.api_key=hunter2hunter2", "--cfg", "job").stdout
    assert [config["seed"] for config in yaml.safe_load_all(swept)] == [1, 2] and "hunter2" not in swept


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("rlrun rel", ["release-check"]),
        ("rlrun train algo = td", ["td3", "td3_bc"]),  # as bash splits it
        ("rlrun train logger =", ["csv", "none", "tensorboard", "wandb"]),
        ("rlrun train env=hop", ["env=hopper"]),
        ("rlrun train algo = iql algo.exp", ["algo.expectile="]),
    ],
)
def test_the_shell_completes_commands_keys_and_choices(words, offered):
    variables = {"_RLRUN_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert rlrun(env=variables).stdout.split() == offered


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--algo ppo", "There is no option --algo. Write a setting without dashes, as algo=ppo."),
        ("--total-timesteps=9", "as total_timesteps=9. In rlrun this setting is 'train.frames'."),
        ("--seed algo=ppo", "as seed=VALUE."),
        ("--dryrun", "--dry-run"),
    ],
)
def test_a_setting_that_is_typed_as_an_option_is_answered_with_its_override(arguments, advice):
    assert advice in rlrun("train", *arguments.split(), expect=2).stderr
