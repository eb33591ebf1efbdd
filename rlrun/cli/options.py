"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rlrun.cli.completion import complete_override


def argument(metavar: str | None, text: str, **settings: Any) -> Any:
    return typer.Argument(metavar=metavar, help=text, show_default=False, **settings)


def option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


Overrides = Annotated[
    list[str] | None,
    argument("[KEY=VALUE]...", "Settings to change, such as seed=1.", autocompletion=complete_override),
]
ConfigDirs = Annotated[list[Path] | None, option("--config-dir", "DIR", "A folder with your own config groups.")]
Partition = Annotated[str | None, option("--partition", "P", "Short for launcher=slurm launcher.partition=P.")]
Updates = Annotated[
    int | None,
    typer.Option(min=1, max=100_000, metavar="N", help="Compare up to this many optimiser updates. Default: 500."),
]
Steps = Annotated[
    int | None,
    typer.Option(
        min=1, max=2_000_000, metavar="N", help="Compare up to this many environment steps. Default: 100,000."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def with_partition(overrides: list[str] | None, partition: str | None) -> list[str]:
    """`overrides`, with `--partition` spelled out."""
    spelled_out = [] if partition is None else ["launcher=slurm", f"launcher.partition={partition}"]
    return [*spelled_out, *(overrides or [])]
