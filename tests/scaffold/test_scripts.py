import ast
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from rlrun.launch.jobs.job import fill
from rlrun.scaffold.options import options_in_help
from rlrun.scaffold.scripts import likely_scripts, read_script
from tests.support.projects import write

# Each prints the seed, the budget, the folder and whether it would track.
STYLES = {
    "argparse, from another module": {
        "train.py": """
            from cli.flags import build
            args = build().parse_args()
            print((args.random_seed, args.total_steps, args.log_dir, args.track))
        """,
        "cli/flags.py": """
            import argparse
            def build():
                parser = argparse.ArgumentParser()
                parser.add_argument("--eval-seed", type=int)
                parser.add_argument("-s", "--random_seed", type=int, default=1)
                parser.add_argument("--num-steps", type=int, default=128)
                parser.add_argument("--total-steps", type=int, default=int(1e6))
                parser.add_argument("--log-dir", required=True)
                parser.add_argument("--track", action=argparse.BooleanOptionalAction, default=True)
                return parser
            def for_plots(parser):
                parser.add_argument("--figure", required=True)
        """,
    },
    "argparse with subcommands": {
        "train.py": """
            import argparse
            parser = argparse.ArgumentParser()
            parser.add_argument("--seed", type=int)
            commands = parser.add_subparsers()
            play = commands.add_parser("play")
            play.add_argument("model")
            fit = commands.add_parser("train")
            fit.add_argument("out")
            fit.add_argument("--max-steps", type=int, default=200)
            fit.add_argument("--episodes", type=int, default=900)
            args = parser.parse_args()
            print((args.seed, args.episodes, args.out, False))
        """
    },
    "Click": {
        "train.py": """
            import click
            @click.group()
            def cli(): pass
            @cli.command()
            @click.argument("model")
            def evaluate(model): pass
            @cli.command(name="train")
            @click.option("--seed", "-s", default=0)
            @click.option("--timesteps", default=10**6)
            @click.option("--output-dir", "folder")
            @click.option("--wandb/--no-wandb", default=True)
            def fit(seed, timesteps, folder, wandb):
                print((seed, timesteps, folder, wandb))
            cli()
        """
    },
    "Typer": {
        "train.py": """
            from typing import Annotated
            import typer
            def main(
                out: str,
                state: Annotated[int, typer.Option("--seed")] = 0,
                total_frames: int = typer.Option(90_000, help="Frames"),
                use_wandb: bool = True,
            ):
                print((state, total_frames, out, use_wandb))
            typer.run(main)
        """
    },
    "Hydra": {
        "train.py": """
            import hydra
            @hydra.main(config_path="conf", config_name="main", version_base=None)
            def main(cfg):
                print((cfg.env.seed, cfg.total_steps, cfg.log.save_dir, cfg.wandb.mode == "online"))
            main()
        """,
        "conf/main.yaml": """
            defaults: [{env: maze}, {length: long}, _self_]
            seed: ${env.seed}
            log: {save_dir: logs}
            wandb: {mode: online}
        """,
        "conf/env/maze.yaml": "{seed: 1, max_steps: 200}",
        "conf/length/long.yaml": "# @package _global_\ntotal_steps: 1_000_000",
    },
}


def script(name="train.py"):
    return read_script(Path(name).absolute(), Path.cwd())


@pytest.mark.parametrize("style", STYLES)
def test_the_script_gets_its_seed_budget_and_folder_and_does_not_track(style):
    write(STYLES[style])
    command = [fill(part, {"seed": "7", "out": "my é"}) for part in script().command(512)[1:]]
    assert ast.literal_eval(subprocess.check_output([sys.executable, *command], text=True)) == (7, 512, "my é", False)
    assert script().unknown == []


def test_tyros_options_come_from_inherited_imported_and_nested_classes():
    write(
        {
            "src/agent/__init__.py": "from .base import *",
            "src/agent/base.py": """
                class Loop:
                    num_steps: int = 128
                    total_timesteps: int = field(default=500_000)
                class Common:
                    seed: int = 1
                    track: bool = True
            """,
            "train.py": """
                from tyro import cli
                import agent
                class Args(agent.Common):
                    env_id: str
                    loop: agent.Loop
                cli(Args)
            """,
        }
    )
    assert shlex.join(script().command(64)) == "python train.py --seed '{seed}' --no-track --loop.total-timesteps 64"
    assert (script().unknown, script().budget.default) == (["--env-id"], 500_000)


def test_the_users_arguments_fill_what_is_required_and_replace_what_would_be_chosen():
    write({"train.py": "\n".join(f"p.add_argument({name!r})" for name in ("env", "--seed", "--steps", "--episodes"))})
    given = replace(script(), given=("Maze", "--steps=9"))
    assert (script().unknown, given.unknown, given.budget) == (["env"], [], None)
    assert given.command(512) == ["python", "train.py", "Maze", "--seed", "{seed}", "--steps=9"]


def test_a_script_with_relative_imports_runs_as_a_module():
    write({"src/agent/train.py": "from . import nets\nseed = os.environ.get('RUN_SEED')"})
    found = script("src/agent/train.py")
    assert (found.command(), found.seed_variable) == (["python", "-m", "agent.train"], "RUN_SEED")


@pytest.mark.parametrize(
    "text",
    [
        "usage: t\n\noptions:\n  -s SEED, --seed SEED\n  --steps N   how long\n              (default: 9000)\n",
        "╭─ options ─╮\n│ --seed INT  │\n│ --steps INT  how long (default: 9000) │\n",
        "╭─ Options ─╮\n│ *  --seed  INTEGER [required] │\n│    --steps INTEGER [default: 9000] │\n",
    ],
)
def test_options_are_read_from_help(text):
    assert [(option.spelling, option.default) for option in options_in_help(text)] == [
        ("--seed", None),
        ("--steps", 9000),
    ]


def test_a_script_that_can_run_here_on_a_small_task_comes_first(tmp_path):
    body = "p.add_argument('--seed')\np.add_argument('--env', default={!r})\nreward = env.step(0)\nloss.backward()\n"
    write(
        {
            "algos/a_pong.py": body.format("Pong-v5"),
            "algos/b_multi.py": "import absent\n" + body.format("Pong-v5"),
            "algos/c_pole.py": body.format("CartPole-v1"),
            "algos/d_pole.py": body.format("CartPole-v1"),
            "algos/broken.py": "def (",
            "lib/__init__.py": "",
            "lib/trainer.py": "def train(env): env.step(0)",
            "plot.py": "print('rewards')",
            "README.md": "python algos/d_pole.py",
        }
    )
    found = likely_scripts(tmp_path, missing=lambda names: names)
    assert [Path(each.path).stem for each in found] == ["d_pole", "c_pole", "a_pong", "b_multi"]
