"""Submit jobs as arrays through submitit, or say what would be submitted."""

import contextlib
import io
import math
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rlrun.errors import UsageError
from rlrun.launch.jobs.batch import batches_home, open_batch
from rlrun.launch.jobs.claim import Seen, claim, unclaim
from rlrun.launch.jobs.job import Job
from rlrun.launch.slurm.client import DEFAULT_ARRAY_LIMIT, Slurm, SlurmError
from rlrun.launch.slurm.element import Element, run_element
from rlrun.launch.slurm.plan import Array, plan
from rlrun.launch.slurm.states import ID_FILE
from rlrun.launch.snapshot.freeze import freeze_runner
from rlrun.launch.snapshot.store import MANIFEST
from rlrun.runs.files import write_text

_INHERITED_FROM_A_JOB = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_")


def submit(jobs: Sequence[Job], seen: Seen, serial: bool) -> str:
    """Submit all of `jobs` that no other process claims first, or none of them. Returns their batch."""
    if "%" in str(batches_home()) or "\\" in str(batches_home()):
        raise UsageError(f"Slurm cannot write logs under {batches_home()}: set RLRUN_HOME to a path without % or \\.")
    slurm = Slurm()
    try:
        arrays = plan(jobs, slurm.array_limit(), serial)
    except SlurmError as error:
        raise UsageError(f"Cannot reach Slurm: {error}. Submit from a login node, or use launcher=local.") from None
    runner = freeze_runner().runner
    conf = os.environ.get("SLURM_CONF")
    about = {
        "slurm_conf": conf and str(Path(conf).absolute()),
        "runner": str(runner),
        "file_delay": max(job.launcher.file_delay_seconds for job in jobs),
    }
    ids: dict[int, str] = {}
    with open_batch([job.folder for job in jobs], **about) as batch:
        try:
            for index, array in enumerate(arrays):
                folder = batch / f"rlrun-{batch.name}-{index}"
                if elements := _claimed(array, seen, folder):
                    after = None if array.after is None else ids.get(array.after)
                    ids[index] = _sbatch(folder, elements, _parameters(array, folder.name, runner, after))
                    write_text(folder / ID_FILE, ids[index] + ("_%a" if len(elements) > 1 else ""))
        except BaseException:
            with contextlib.suppress(SlurmError):
                slurm.cancel(list(ids.values()))
            for job in jobs:
                unclaim(job, batch)
            raise
    return str(batch)


def _claimed(array: Array, seen: Seen, folder: Path) -> list[Element]:
    elements: list[Element] = []
    for jobs in array.elements:
        if ours := [job for job in jobs if claim(job, seen[job.folder], folder.parent, folder.name, len(elements))]:
            elements.append(
                Element(
                    folders=[job.folder for job in ours],
                    array_folder=folder,
                    index=len(elements),
                    width=array.width,
                    cores=array.width * array.launcher.cpus,
                    usable_seconds=array.minutes * 60 - array.warning_seconds,
                    file_delay=array.launcher.file_delay_seconds,
                )
            )
    return elements


def _parameters(array: Array, name: str, runner: Path, after: str | None) -> dict[str, Any]:
    """submitit's parameters for an array."""
    launcher, cpus = array.launcher, array.width * array.launcher.cpus
    extra = {key.replace("_", "-"): value for key, value in launcher.sbatch.items() if value is not False}
    if after:
        extra["dependency"] = ",".join(filter(None, [str(extra.get("dependency", "")), f"afterany:{after}"]))
    manifest, tries = shlex.quote(str(runner.parent / MANIFEST)), math.ceil(launcher.file_delay_seconds)
    ours = {
        "partition": launcher.partition,
        "account": launcher.account,
        "qos": launcher.qos,
        "constraint": launcher.constraint,
        "time": array.minutes,
        "cpus-per-task": cpus,
        "gpus-per-node": None if extra.keys() & {"gres", "gpus", "gpus-per-task"} else launcher.gpus or None,
        "mem": launcher.mem_gb and f"{math.ceil(launcher.mem_gb * array.width * 1024)}M",
        "requeue": True,
    }
    if extra.keys() & {"mem-per-cpu", "mem-per-gpu"}:  # Slurm takes only one of the three
        del ours["mem"]
    return {
        "job_name": name,
        "array_parallelism": array.throttle,
        "signal_delay_s": array.warning_seconds,
        "stderr_to_stdout": True,
        "wckey": None,
        "srun_args": ["--ntasks=1", f"--cpus-per-task={extra.get('cpus-per-task', cpus)}", "--export=ALL"],
        "additional_parameters": {key: value for key, value in ours.items() if value is not None} | extra,
        "setup": [
            *launcher.setup,
            "# The supervisor is imported from a frozen copy of rlrun, which a network file system may show late.",
            f"for _ in $(seq {tries}); do [ -e {manifest} ] && break; sleep 1; done",
            f"cd {shlex.quote(str(runner))} || exit",
        ],
    }


def _sbatch(folder: Path, elements: list[Element], parameters: dict[str, Any]) -> str:
    import submitit

    # submitit prints a refusal as well as raising it.
    with _submission_variables(parameters["additional_parameters"]), contextlib.redirect_stderr(io.StringIO()):
        try:
            executor = submitit.SlurmExecutor(folder)
            executor.update_parameters(**parameters)
            return executor.map_array(run_element, elements)[0].job_id.partition("_")[0]
        except (RuntimeError, OSError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            asked = parameters["additional_parameters"].items()
            request = " ".join(f"--{option}={value}" for option, value in asked if value is not True)
            cause = "; ".join(line.removeprefix("sbatch: error: ") for line in str(error).splitlines())
            raise UsageError(
                f"Slurm refused the job, so nothing was submitted: {cause}\nIt asked for {request}. "
                "The launcher.* keys change that, and launcher.max_queued limits how many jobs are queued."
            ) from None


@contextlib.contextmanager
def _submission_variables(options: dict[str, Any]) -> Iterator[None]:
    """Hide what sbatch must not see: the job that this process may run in, and defaults that beat the script."""
    names = {"CUDA_VISIBLE_DEVICES", "SBATCH_JOB_NAME", "SBATCH_TIMELIMIT", "SBATCH_OUTPUT", "SBATCH_ERROR"}
    names |= {f"SBATCH_{name}" for name in ("SIGNAL", "NO_REQUEUE", "OPEN_MODE", "ARRAY_INX", "WAIT", "CLUSTERS")}
    if any(option.startswith("mem") for option in options):
        names |= {f"SBATCH_MEM_PER_{unit}" for unit in ("NODE", "CPU", "GPU")}
    names |= {f"SBATCH_{option.upper().replace('-', '_')}" for option in options}
    if "SLURM_JOB_ID" in os.environ:
        names |= {name for name in os.environ if name.startswith(_INHERITED_FROM_A_JOB)} - {"SLURM_CONF", "SLURM_JWT"}
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


def describe_submission(jobs: Sequence[Job]) -> str:
    """Each sbatch script, and the totals. This works where there is no Slurm."""
    # submitit has no public way to see a script without submitting it.
    from submitit.slurm.slurm import _make_sbatch_string

    try:
        limit = Slurm().array_limit()
    except SlurmError:
        limit = DEFAULT_ARRAY_LIMIT
    arrays, runner, scripts = plan(jobs, limit), freeze_runner().runner, []
    for index, array in enumerate(arrays):
        folder = batches_home() / "BATCH" / f"rlrun-BATCH-{index}"
        parameters = _parameters(array, folder.name, runner, None if array.after is None else f"ARRAY_{array.after}")
        command = shlex.join([sys.executable, "-u", "-m", "submitit.core._submit", str(folder)])
        count = len(array.elements) if len(array.elements) > 1 else None
        scripts.append(_make_sbatch_string(command, folder, map_count=count, **parameters))
    elements, hours = sum(len(array.elements) for array in arrays), sum(array.gpu_hours for array in arrays)
    totals = f"Runs: {len(jobs):,}. Slurm jobs: {elements:,}. Arrays: {len(arrays)}."
    return "\n".join([*scripts, f"{totals} They ask for {round(hours, 2):,g} GPU hours, not counting requeues."])
