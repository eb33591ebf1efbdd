import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, ConfigDirs, Overrides, Partition, with_partition
from rlrun.doctor.diagnosis import Diagnosis
from rlrun.errors import RlrunError, UsageError
from rlrun.startup import importing


def command(
    overrides: Overrides = None,
    gpu: Annotated[bool, typer.Option("--gpu", help="Train on the GPU, check the results, and time it.")] = False,
    partition: Partition = None,
    config_dirs: ConfigDirs = None,
    as_json: AsJson = False,
) -> None:
    """Say what this machine has for rlrun, and how to get what it lacks. None of it is needed to train.

    With --partition it runs --gpu's tests in a Slurm job, and tests requeueing, exported variables and file locks.

    Examples:

      rlrun doctor

      rlrun doctor --gpu

      rlrun doctor --partition gpu launcher.account=lab
    """
    from rlrun.report.console import show_json, stdout

    overrides, findings = with_partition(overrides, partition), []
    for found in _of_partition(overrides, config_dirs or [], gpu) if overrides else _of_this_machine(gpu):
        findings.append(found)
        if not as_json:
            stdout.print(f"{found.verdict:<8}  {found.name:<11}  {found.detail}")
            if found.fix:
                stdout.print(f"{'':<23}{found.fix}", style="yellow")
    if as_json:
        show_json({found.name: dataclasses.asdict(found) | {"ok": found.ok} for found in findings})
    if failed := [found.name for found in findings if found.verdict == "failed"]:
        raise RlrunError(f"Failed: {', '.join(failed)}.")


def _of_this_machine(gpu: bool) -> Iterator[Diagnosis]:
    import tempfile

    from rlrun.doctor.installation import diagnose

    if not gpu:
        yield from diagnose()
        return
    with importing():
        from rlrun.doctor.training import prove_machine

    if not logging.getLogger("rlrun").isEnabledFor(logging.DEBUG):  # each run would announce itself in the report
        logging.getLogger("rlrun").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory(prefix="rlrun-doctor-") as scratch:
        yield from prove_machine(Path(scratch), needs_gpu=True)


def _of_partition(overrides: list[str], config_dirs: list[Path], gpu: bool) -> list[Diagnosis]:
    from rlrun.config.compose import load_config
    from rlrun.doctor.cluster import prove_partition
    from rlrun.launch.jobs.job import split_overrides
    from rlrun.report.jobs import job_progress
    from rlrun.runs.folder import fresh_path

    if stray := split_overrides(overrides)[1]:
        raise UsageError(f"{stray[0]}: the doctor takes only launcher keys, such as launcher.account=lab.")
    launcher = load_config(overrides, config_dirs).launcher
    if launcher.name != "slurm":
        raise UsageError("Launcher keys are for a Slurm job. Add --partition P, or launcher=slurm.")
    if gpu and not launcher.asks_for_gpus:
        raise UsageError("--gpu needs a GPU in the job, and launcher.gpus=0 asks for none.")
    with job_progress() as progress:
        return prove_partition(launcher, fresh_path("doctor"), progress)
