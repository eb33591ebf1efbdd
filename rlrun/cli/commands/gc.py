from typing import Annotated

import typer


def command(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would go, and remove nothing.")] = False,
    kept_checkpoints: Annotated[
        bool,
        typer.Option(
            "--kept-checkpoints", help="Also remove the checkpoints of finished runs that have checkpoint.keep=all."
        ),
    ] = False,
) -> None:
    """Remove the code snapshots and checkpoints that no unfinished run and no release record needs.

    Example: rlrun gc --dry-run
    """
    from rich.filesize import decimal

    from rlrun.launch.monitor.gc import collect_garbage
    from rlrun.report.console import stdout

    found = collect_garbage(kept_checkpoints=kept_checkpoints, dry_run=dry_run)
    for garbage in found:
        stdout.print(f"{garbage.kind:<10}  {decimal(garbage.size):>9}  {garbage.path}")
    stdout.print(f"{'Would free' if dry_run else 'Freed'} {decimal(sum(garbage.size for garbage in found))}.")
