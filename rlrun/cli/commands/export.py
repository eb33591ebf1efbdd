from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rlrun.cli.options import AsJson, argument, option
from rlrun.startup import importing

if TYPE_CHECKING:
    from rlrun.export.run import Exported


def command(
    run_dir: Annotated[Path, argument(None, "A finished run's folder.")],
    out: Annotated[Path, option("--out", "FILE", "A name that ends in .onnx, or in .pt2 for a torch.export program.")],
    overrides: Annotated[
        list[str] | None, argument(None, "key=value, such as a credential that the environment needs.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a finished run's policy as one file that runs without rlrun, and check the file.

    Example: rlrun export runs/my-run --out policy.onnx
    """
    with importing():
        from rlrun.export.formats import format_of
    from rlrun.report.console import show_json
    from rlrun.runs.files import require_writable
    from rlrun.runs.folder import RunFolder

    format_of(out)
    require_writable(out, "--out", make_folders=True)
    (folder := RunFolder(run_dir)).manifest()

    from rlrun.export.run import export_run

    exported = export_run(folder, out, overrides or [])
    if as_json:
        show_json(exported.to_json())
    else:
        _show(exported)


def _show(exported: "Exported") -> None:
    from rich.filesize import decimal

    from rlrun.report.console import stdout

    interface, checked = exported.interface, exported.checked
    rows = [
        (side, port.name, f"{port.dtype} [{', '.join(map(str, port.to_json()['shape']))}]", port.meaning)
        for side, ports in (("input", interface.inputs), ("output", interface.outputs))
        for port in ports
    ]
    name_width, type_width = (max(len(row[column]) for row in rows) for column in (1, 2))
    stdout.print(f"file    {exported.path} ({decimal(exported.size)})")
    for side, name, kind, meaning in rows:
        stdout.print(f"{side:<6}  {name:<{name_width}}  {kind:<{type_width}}  {meaning}")
    *smaller, largest = checked.batch_sizes
    stdout.print(
        f"check   passed in {exported.format.runtime}: {checked.steps} steps of {checked.episodes} episodes, "
        f"in batches of {', '.join(map(str, smaller))} and {largest}"
    )
    if checked.max_difference is not None:
        stdout.print(f"        actions differ from the policy's by at most {checked.max_difference:.2g}")
    if checked.near_ties:
        stdout.print(f"        in {checked.near_ties} of the steps, rounding broke a near tie the other way")
    for note in exported.notes:
        stdout.print(f"note    {note}")
