from enum import StrEnum
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from rlrun.cli.options import AsJson, ConfigDirs, Partition, argument, option, with_partition
from rlrun.startup import importing


class Kind(StrEnum):
    discrete = "discrete"
    continuous = "continuous"


class WithScript(TyperCommand):
    """Keeps what follows `--` apart from the overrides before it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            args, ctx.meta["script"] = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)


CLASS = WithScript


def command(
    context: typer.Context,
    overrides: Annotated[
        list[str] | None, argument("[KEY=VALUE]... [-- COMMAND]", "Config overrides, and a script's command.")
    ] = None,
    actions: Annotated[
        Kind | None,
        option("--actions", None, "The kind of actions to probe with. Default: whichever the learner takes."),
    ] = None,
    gamma: Annotated[float | None, option("--gamma", "G", "The discount that the learner should have.")] = None,
    target_entropy: Annotated[
        float | None,
        option("--target-entropy", "NATS", "The learner's target entropy for one action dimension; SAC's usual is -1."),
    ] = None,
    memory: Annotated[bool, typer.Option("--memory", help="The learner is recurrent, or stacks frames.")] = False,
    only: Annotated[
        str | None, option("--only", "NAME,...", "Run only these probes, such as time_limit,reset.")
    ] = None,
    steps: Annotated[
        int | None,
        option("--steps", "N", "The most environment steps in a run. Default: 150,000; 60,000 if continuous."),
    ] = None,
    seeds: Annotated[
        int, typer.Option("--seeds", metavar="N", help="Seeds for each probe. More are added to confirm a failure.")
    ] = 1,
    hang_seconds: Annotated[
        float, typer.Option("--hang-seconds", metavar="S", help="Give up on a script that takes no step for so long.")
    ] = 300,
    partition: Partition = None,
    config_dirs: ConfigDirs = None,
    as_json: AsJson = False,
) -> None:
    """Check that an algorithm is right, in tiny environments whose answers are known. It needs no baseline.

    In a script's command, {env_id}, {seed}, {steps} and {out} are filled in for each run.

    Examples:

      rlrun probe algo=ppo

      rlrun probe --gamma 0.99 -- python train.py --env-id {env_id} --seed {seed} --steps {steps}
    """
    with importing():
        from rlrun.cli.probing import run_probes
    from rlrun.probes.options import ProbeOptions

    options = ProbeOptions(
        actions=actions.value if actions else None,
        gamma=gamma,
        target_entropy=target_entropy,
        memory=memory,
        only=None if only is None else tuple(only.replace(",", " ").lower().replace("-", "_").split()),
        steps=steps,
        seeds=seeds,
        hang_seconds=hang_seconds,
    )
    run_probes(options, with_partition(overrides, partition), context.meta.get("script"), config_dirs or [], as_json)
