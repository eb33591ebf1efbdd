"""Whether a job has to run, or an earlier attempt and its files can stand for it."""

from rlrun.launch.jobs.exit_status import is_own_failure
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.late_files import await_files
from rlrun.launch.jobs.state import JobStatus
from rlrun.runs.folder import RunFolder


def needs_running(job: Job, status: JobStatus | None, retry_failed: bool) -> bool:
    if status and status.state == "finished":
        return not _is_reusable(job, status)
    return status is None or (not status.live and (retry_failed or not is_own_failure(status)))


def _is_reusable(job: Job, status: JobStatus) -> bool:
    if _is_whole(job, status):
        return True
    await_files(status, job.launcher.file_delay_seconds)
    return _is_whole(job, status)


def _is_whole(job: Job, status: JobStatus) -> bool:
    if job.private:  # its score may be read from its log, where an earlier line would pass for the last
        return status.out.is_dir() and status.log.exists() and status.log.stat().st_size >= status.output_end
    if job.resumable and (run := RunFolder(job.folder)).was_started():
        # Without job.json nothing says that this command made the run. The command finds that out in a moment.
        return run.is_whole() and Job.find(job.folder) is not None
    return True
