from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, argument, option
from rlrun.errors import RlrunError, UsageError

_PATHS = "Files or folders of pytest-benchmark tests. Default: benchmarks/, else rlrun's own."


def command(
    arguments: Annotated[list[str] | None, argument("[PATH]... [device=cuda]", _PATHS)] = None,
    against: Annotated[str | None, option("--against", "REF", "Compare the working tree with this commit.")] = None,
    patterns: Annotated[
        list[str] | None, option("-k", "PATTERN", "Only names that hold this text; * stands for anything.")
    ] = None,
    markdown: Annotated[Path | None, option("--markdown", "FILE", "Also write the table for a pull request.")] = None,
    as_json: AsJson = False,
) -> None:
    """Time micro-benchmarks. Exit 1 if one crashes, or is slower than in another commit.

    Example: rlrun bench --against main -k estimators
    """
    from rlrun.bench.sides import side_in_place, snapshot_side, targets_in
    from rlrun.bench.timing import run_benchmarks
    from rlrun.git import project_root
    from rlrun.launch.snapshot.freeze import take_snapshot
    from rlrun.report.console import show_json
    from rlrun.report.record.bench import bench_json
    from rlrun.report.record.markdown import bench_markdown
    from rlrun.report.record.terminal import show_bench
    from rlrun.runs.files import require_writable, write_output

    paths, device = _read(arguments or [])
    require_writable(markdown, "--markdown")
    if against is None:
        new, old = side_in_place(paths, device), None
    else:
        earlier = take_snapshot(Path.cwd(), ref=against)
        targets = targets_in(project_root(), paths)
        new = snapshot_side("the working tree", take_snapshot(Path.cwd()), targets, device)
        old = snapshot_side(against, earlier, targets, device)
    table = run_benchmarks(new, old, patterns or [], device)
    show_json(bench_json(table)) if as_json else show_bench(table)
    if markdown:
        write_output(markdown, bench_markdown(table))
    raise typer.Exit(RlrunError.exit_code if table.fails else 0)


def _read(arguments: list[str]) -> tuple[list[Path], str]:
    from rlrun.config.compose import load_config

    devices = [argument for argument in arguments if argument.startswith("device=")]
    paths = [Path(argument) for argument in arguments if argument not in devices]
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} is no file or folder." + " The only key here is device." * ("=" in str(path)))
    return paths, load_config(devices).device if devices else "cpu"
