"""Turn a sweep's overrides into training jobs, having checked every one of them."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from rlrun.config.compose import load_config, sweep
from rlrun.config.dataset import is_file_name
from rlrun.config.launcher import LauncherSettings
from rlrun.config.overrides import text_override
from rlrun.config.schema import RunConfig
from rlrun.digest import digest, json_digest
from rlrun.errors import UsageError
from rlrun.launch.jobs.group import batching, processes
from rlrun.launch.jobs.job import Job, training_job
from rlrun.launch.jobs.resources import on_device, own_resources, settled_device
from rlrun.launch.jobs.state import JOB_FILE, STATE_FILE
from rlrun.launch.preflight import Checked, preflight
from rlrun.launch.snapshot.freeze import Snapshot, take_snapshot
from rlrun.runs.folder import RunFolder, fresh_path, path_safe
from rlrun.runs.provenance import usable_cores
from rlrun.runs.redaction import redact

log = logging.getLogger(__name__)

_PROBLEMS_SHOWN = 10


def sweep_jobs(overrides: Sequence[str], config_dirs: Sequence[Path], multirun: bool) -> tuple[Path, list[Job]]:
    """The sweep's folder and its jobs. Without `multirun` there is one job, in that folder itself."""
    runs = [list(run) for run in dict.fromkeys(map(tuple, sweep(overrides, config_dirs) if multirun else [overrides]))]
    names = run_names(runs)
    configs, launchers, problems = [], [], {}
    for name, run in zip(names, runs, strict=True):
        try:
            configs.append(load_config(run, config_dirs))
            launchers.append(own_resources(configs[-1], usable_cores()))
        except UsageError as error:
            problems[name] = str(error)
    _refuse(problems, len(runs))
    runs = [with_absolute_dataset(run, config) for run, config in zip(runs, configs, strict=True)]
    first = configs[0]
    snapshot = take_snapshot(Path.cwd(), config_dirs=config_dirs, limit_mb=first.launcher.snapshot_mb)
    answers = preflight(snapshot, runs)
    _refuse({name: answer.error for name, answer in zip(names, answers, strict=True) if answer.error}, len(runs))

    default = fresh_path("sweep" if multirun else first.case_name)
    root = Path(first.run_dir).expanduser().absolute() if first.run_dir else default
    jobs = []
    for name, run, config, asked, answer in zip(names, runs, configs, launchers, answers, strict=True):
        folder = root / folder_name(name) if multirun else root
        begun_on = settled_device(folder) if config.device == "auto" else None
        launcher, device = on_device(asked, begun_on or answer.device or config.device)
        if multirun and answer.batching_pays and device != "cpu" and answer.device:
            launcher = batching(launcher)
        jobs.append(grouped_job(name or config.case_name, folder, root, run, snapshot, launcher, device))
        _refuse_other_run(jobs[-1])
    _warn_of_turns(jobs, answers)
    return root, jobs


def with_absolute_dataset(run: Sequence[str], config: RunConfig) -> list[str]:
    """A job runs in another folder, where a relative path would lead nowhere."""
    name = config.dataset.id
    return [*run, text_override("dataset.id", name)] if name and is_file_name(name) else list(run)


def grouped_job(
    name: str, folder: Path, root: Path, run: Sequence[str], snapshot: Snapshot, launcher: LauncherSettings, device: str
) -> Job:
    """A training job that may share a process with those under `root` that differ from it only in their seed."""
    own = [override for override in run if not override.lstrip("+").startswith("run_dir=")]
    group = json_digest([str(root), *(override for override in own if not override.lstrip("+").startswith("seed="))])
    return dataclasses.replace(training_job(name, folder, own, snapshot, launcher), group=group, device=device)


def _warn_of_turns(jobs: Sequence[Job], answers: Sequence[Checked]) -> None:
    sharing = {job.folder for process in processes(jobs) if len(process) > 1 for job in process}
    reasons = (answer.trains_singly for job, answer in zip(jobs, answers, strict=True) if job.folder in sharing)
    for reason in filter(None, dict.fromkeys(reasons)):
        log.warning(
            "Seeds that share a process will each train singly, one after another: %s. "
            "To run them side by side, leave out launcher.batch_seeds.",
            reason,
        )


def run_names(runs: Sequence[Sequence[str]]) -> list[str]:
    """For each run, the overrides that set it apart."""
    varying = [index for index, values in enumerate(zip(*runs, strict=True)) if len(set(values)) > 1]
    return [" ".join(run[index] for index in varying) for run in runs]


def folder_name(name: str) -> str:
    """A readable name that depends on nothing else in the sweep, so that a wider sweep finds the runs it shares."""
    safe = path_safe(redact(name)) if name else "run"
    exact = not name or safe == name.replace(" ", "_")
    return safe if exact else f"{safe}-{digest(name.encode(errors='replace'), 6)}"


def _refuse(problems: dict[str, str], total: int) -> None:
    if not problems:
        return
    distinct = {problem: redact(name) for name, problem in reversed(problems.items())}
    if len(problems) == total and len(distinct) == 1:
        raise UsageError(next(iter(distinct)))
    lines = [f"  {name}: {problem}" for problem, name in reversed(distinct.items())][:_PROBLEMS_SHOWN]
    raise UsageError("\n".join([f"{len(problems)} of {total} runs have a bad config, so none was started.", *lines]))


def _refuse_other_run(job: Job) -> None:
    """The same command again carries on. Anything else would pass an old run off as the new one."""
    if (job.folder / JOB_FILE).exists():
        if Job.find(job.folder) and not job.is_stored():  # if that is damaged, the run itself compares its settings
            raise UsageError(
                f"{job.folder} holds a run of other code or settings. "
                "Choose another run_dir, or finish that run with `rlrun resume`."
            )
    elif RunFolder(job.folder).manifest_file.exists() and not (job.folder / STATE_FILE).exists():
        raise UsageError(f"{job.folder} already holds a run. Choose another run_dir, or use `rlrun resume`.")
