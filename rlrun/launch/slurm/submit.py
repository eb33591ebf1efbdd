"""Submit jobs as arrays through submitit, or say what would be submitted."""

import contextlib
import functools
import io
import itertools
import logging
import math
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlrun.config.launcher import GPU_OPTIONS, names_gpus
from rlrun.errors import NoAnswerError, UsageError
from rlrun.launch.jobs.batch import batches_home, open_batch
from rlrun.launch.jobs.claim import Seen, claim, unclaim
from rlrun.launch.jobs.job import Job
from rlrun.launch.slurm.client import DEFAULT_ARRAY_LIMIT, Slurm, SlurmError, is_busy, patiently
from rlrun.launch.slurm.element import Element, run_element
from rlrun.launch.slurm.plan import Array, plan
from rlrun.launch.slurm.states import ID_FILE
from rlrun.launch.snapshot.freeze import freeze_runner
from rlrun.launch.snapshot.store import MANIFEST
from rlrun.runs.files import write_text
from rlrun.runs.locks import local_locks

_INHERITED_FROM_A_JOB = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_")
_ABOUT_THE_CLUSTER = {"SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS"}
_SUBMIT_SECONDS = 60  # that a busy controller is asked again

_warn_once = functools.cache(logging.getLogger(__name__).warning)


def submit(jobs: Sequence[Job], seen: Seen, serial: bool) -> str:
    """Submit all of `jobs` that no other process claims first, or none of them. Returns their batch."""
    if "%" in str(batches_home()) or "\\" in str(batches_home()):
        raise UsageError(f"Slurm cannot write logs under {batches_home()}: set RLRUN_HOME to a path without % or \\.")
    slurm = Slurm.here()
    try:
        site = patiently(slurm.site, _SUBMIT_SECONDS)
    except SlurmError as error:
        raise UsageError(f"Cannot reach Slurm: {error}. Submit from a login node, or use launcher=local.") from None
    slurm, arrays = replace(slurm, accounting=site.accounting), plan(jobs, site.array_limit, serial)
    if any(all(job.device == "cpu" for job in it) for a in arrays if a.launcher.asks_for_gpus for it in a.elements):
        _warn_once(
            "Some runs will train on the CPU while their jobs hold a GPU. To ask for none, set launcher.gpus=0, or "
            "launcher.cpu_partition for these runs alone. To use the GPU, set device=cuda."
        )
    runner = freeze_runner().runner
    about = {"runner": str(runner), "file_delay": max(job.launcher.file_delay_seconds for job in jobs)}
    about |= slurm.for_batch()
    ids: dict[int, str] = {}
    with open_batch([job.folder for job in jobs], **about) as batch:
        if problem := local_locks(batch):
            _warn_once(f"{problem}, so other nodes do not see rlrun's locks. Start or resume a run from one node only.")
        try:
            for index, array in enumerate(arrays):
                folder = batch / f"rlrun-{batch.name}-{index}"
                if elements := _claimed(array, seen, folder):
                    after = None if array.after is None else ids.get(array.after)
                    ids[index] = _submit_array(slurm, folder, elements, _parameters(array, folder.name, runner, after))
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
    extra = launcher.sbatch_options
    if after:
        extra["dependency"] = ",".join(filter(None, [str(extra.get("dependency") or ""), f"afterany:{after}"]))
    manifest, tries = shlex.quote(str(runner.parent / MANIFEST)), math.ceil(launcher.file_delay_seconds)
    ours = {
        "partition": launcher.partition,
        "account": launcher.account,
        "qos": launcher.qos,
        "constraint": launcher.constraint,
        "time": array.minutes,
        "cpus-per-task": cpus,
        "gpus-per-node": None if launcher.names_gpus or _gpus_by_variable() else launcher.gpus or None,
        "mem": launcher.mem_gb and f"{math.ceil(launcher.mem_gb * array.width * 1024)}M",
        "export": "ALL",  # some sites export nothing by default
        "requeue": True,
    }
    if extra.get("mem-per-cpu") or extra.get("mem-per-gpu"):  # Slurm takes only one of the three
        del ours["mem"]
    if extra.get("cpus-per-gpu"):  # and one of these two
        del ours["cpus-per-task"]
    off = {option: False for option in _gpu_variables() if not launcher.gpus or launcher.names_gpus}
    options = off | {key: value for key, value in ours.items() if value is not None}
    options |= {key: value for key, value in extra.items() if value is not False or key not in options}
    task_cpus = [f"--cpus-per-task={options['cpus-per-task']}"] if "cpus-per-task" in options else []
    return {
        "job_name": name,
        "array_parallelism": array.throttle,
        "signal_delay_s": array.warning_seconds,
        "stderr_to_stdout": True,
        "wckey": None,
        "srun_args": ["--ntasks=1", *task_cpus, "--export=ALL"],
        "additional_parameters": options,
        "setup": [
            *launcher.setup,
            "# The supervisor is imported from a frozen copy of rlrun, which a network file system may show late.",
            f"for _ in $(seq {tries}); do [ -e {manifest} ] && break; sleep 1; done",
            f"cd {shlex.quote(str(runner))} || exit",
        ],
    }


def _variable(option: str) -> str:
    return f"SBATCH_{option.upper().replace('-', '_')}"


def _gpu_variables() -> dict[str, str]:
    """The options about GPUs that the shell's variables set."""
    options = (*GPU_OPTIONS, "cpus-per-gpu", "mem-per-gpu", "gpu-bind", "gpu-freq")
    given = {option: os.environ.get(_variable(option), "") for option in options}
    return {
        option: value for option, value in given.items() if value and ("gpu" in option or names_gpus(option, value))
    }


def _gpus_by_variable() -> bool:
    """Whether the shell asks for GPUs in some other way than rlrun does. Slurm refuses most mixtures."""
    return any(names_gpus(option, value) for option, value in _gpu_variables().items() if option != "gpus-per-node")


def _for_submitit(parameters: dict[str, Any]) -> dict[str, Any]:
    options = {option: value for option, value in parameters["additional_parameters"].items() if value is not False}
    return parameters | {"additional_parameters": options}


def _submit_array(slurm: Slurm, folder: Path, elements: list[Element], parameters: dict[str, Any]) -> str:
    tries = itertools.count()

    def attempt() -> str:
        if next(tries):  # the request that timed out may have made an array, which lacks its files
            slurm.cancel_named(folder.name)
        return _sbatch(folder, elements, parameters)

    try:
        return patiently(attempt, _SUBMIT_SECONDS)
    except SlurmError as error:
        with contextlib.suppress(SlurmError):
            slurm.cancel_named(folder.name)
        raise NoAnswerError(f"Slurm's controller does not answer: {error}. Repeat the command later.") from None


def _sbatch(folder: Path, elements: list[Element], parameters: dict[str, Any]) -> str:
    import submitit

    # submitit prints a refusal as well as raising it.
    with _submission_variables(parameters["additional_parameters"]), contextlib.redirect_stderr(io.StringIO()):
        try:
            executor = submitit.SlurmExecutor(folder)
            executor.update_parameters(**_for_submitit(parameters))
            return executor.map_array(run_element, elements)[0].job_id.partition("_")[0]
        except (RuntimeError, OSError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            asked = parameters["additional_parameters"].items()
            request = " ".join(f"--{option}={value}" for option, value in asked if not isinstance(value, bool))
            cause = "; ".join(line.removeprefix("sbatch: error: ") for line in str(error).splitlines())
            if is_busy(cause):
                raise SlurmError(cause) from None
            raise UsageError(
                f"Slurm refused the job, so nothing was submitted: {cause}\nIt asked for {request}. "
                "The launcher.* keys change that, and launcher.max_queued limits how many jobs are queued."
            ) from None


@contextlib.contextmanager
def _submission_variables(options: dict[str, Any]) -> Iterator[None]:
    """Hide what sbatch must not see: the job that this process may run in, and defaults that beat the script."""
    names = {"CUDA_VISIBLE_DEVICES", "SBATCH_JOB_NAME", "SBATCH_TIMELIMIT", "SBATCH_OUTPUT", "SBATCH_ERROR"}
    names |= {f"SBATCH_{name}" for name in ("SIGNAL", "NO_REQUEUE", "OPEN_MODE", "ARRAY_INX", "WAIT", "GET_USER_ENV")}
    if any(option.startswith("mem") and value for option, value in options.items()):
        names |= {f"SBATCH_MEM_PER_{unit}" for unit in ("NODE", "CPU", "GPU")}
    names |= {"SBATCH_CPUS_PER_GPU", *map(_variable, options)}
    if "SLURM_JOB_ID" in os.environ:
        names |= {name for name in os.environ if name.startswith(_INHERITED_FROM_A_JOB)} - _ABOUT_THE_CLUSTER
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
        limit = Slurm.here().site().array_limit
    except SlurmError:
        limit = DEFAULT_ARRAY_LIMIT
    arrays, runner, scripts = plan(jobs, limit), freeze_runner().runner, []
    for index, array in enumerate(arrays):
        folder = batches_home() / "BATCH" / f"rlrun-BATCH-{index}"
        parameters = _parameters(array, folder.name, runner, None if array.after is None else f"ARRAY_{array.after}")
        command = shlex.join([sys.executable, "-u", "-m", "submitit.core._submit", str(folder)])
        count = len(array.elements) if len(array.elements) > 1 else None
        scripts.append(_make_sbatch_string(command, folder, map_count=count, **_for_submitit(parameters)))
    elements, hours = sum(len(array.elements) for array in arrays), sum(array.gpu_hours for array in arrays)
    totals = f"Runs: {len(jobs):,}. Slurm jobs: {elements:,}. Arrays: {len(arrays)}."
    return "\n".join([*scripts, f"{totals} They ask for {round(hours, 2):,g} GPU hours, not counting requeues."])
