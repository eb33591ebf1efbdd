"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rlrun.cli.completion import complete_override

Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...",
        help="Config overrides, such as seed=1.",
        show_default=False,
        autocompletion=complete_override,
    ),
]
ConfigDirs = Annotated[
    list[Path] | None,
    typer.Option("--config-dir", metavar="DIR", help="A folder with your own config groups.", show_default=False),
]
Partition = Annotated[
    str | None,
    typer.Option("--partition", metavar="P", help="Short for launcher=slurm launcher.partition=P.", show_default=False),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


def option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


def with_partition(overrides: list[str] | None, partition: str | None) -> list[str]:
    """`overrides`, with `--partition` spelled out."""
    spelled_out = [] if partition is None else ["launcher=slurm", f"launcher.partition={partition}"]
    return [*spelled_out, *(overrides or [])]
