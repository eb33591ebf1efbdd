"""Probe learners: make a job of each run that the verdicts ask for, and read what it leaves."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.launch.jobs.exit_status import gave_answer
from rlrun.launch.jobs.job import OUT, Job, fill
from rlrun.launch.jobs.state import JobStatus, log_tail
from rlrun.launch.launcher import Display, run_jobs
from rlrun.launch.snapshot.freeze import freeze_runner
from rlrun.launch.watch.job import script_trouble, watched
from rlrun.launch.watch.supervisor import HUNG_FILE, SCRIPT_FOLDER
from rlrun.probes.catalog import PROBES
from rlrun.probes.options import ENV_ID, ProbeOptions
from rlrun.probes.probe import Probe, Reading
from rlrun.probes.result import ProbeResult
from rlrun.probes.trace import read_trace, trace_files
from rlrun.probes.verdict import Attempt, Series, next_seeds, verdicts
from rlrun.probes.watcher import TRACE_FOLDER, Run
from rlrun.runs.redaction import redact

log = logging.getLogger(__name__)

Key = TypeVar("Key")

_SHORT_OF_BUDGET = 0.45  # a vector environment that resets on a step of its own takes half as many real ones


@dataclass(frozen=True)
class Learner:
    """What to probe. In the job's command and variables, `{env_id}`, `{seed}`, `{steps}` and `{out}` are still open.

    The runs' folders lie in the job's, where finished ones are found again.
    """

    job: Job
    options: ProbeOptions

    def __post_init__(self) -> None:
        if not self._takes("env_id") and not any(ENV_ID in text for text in self._texts):
            raise UsageError("The command has no {env_id}. Put that where the script takes its environment's id.")

    @property
    def _texts(self) -> list[str]:
        return [*self.job.command, *self.job.variables.values()]

    def _takes(self, placeholder: str) -> bool:
        return any(fill(text, {placeholder: ""}) != text for text in self._texts)

    @property
    def settled_options(self) -> ProbeOptions:
        return replace(self.options, takes_seed=self._takes("seed"))

    def run_job(self, run: Run, runner: Path) -> Job:
        # What does not change a run is left out, so that asking for more probes or seeds reuses the finished ones.
        stored = replace(run, options=replace(run.options, actions=None, only=None, seeds=1)).to_json()
        values = {"env_id": ENV_ID, "seed": str(run.probe.seed(run.seed, run.index)), "steps": str(run.probe.budget)}
        values["out"] = f"{OUT}/{SCRIPT_FOLDER}"
        name = f"{run.name}-{run.actions}-seed{run.seed}{f'-run{run.index + 1}' if run.probe.runs > 1 else ''}"
        job = replace(
            self.job,
            name=f"{self.job.name}/{name}",
            folder=self.job.folder / f"{name}-{json_digest([stored, runner.parent.name], 6)}",
            command=[fill(part, values) for part in self.job.command],
            variables={key: fill(value, values) for key, value in self.job.variables.items()},
        )
        return watched(job, Run.__module__, runner, [stored])


def first_jobs(learner: Learner) -> list[Job]:
    """The jobs that are certain to be needed."""
    runner = freeze_runner().runner
    return [learner.run_job(run, runner) for runs in _next_runs(learner, {}) for run in runs]


def probe_learners(
    learners: Mapping[Key, Learner],
    display: Display = nullcontext,
    *,
    retry_failed: bool = True,
    shown: Callable[[Path], str] = str,
) -> dict[Key, dict[str, ProbeResult]]:
    """Each learner's results, by probe. `shown` gives a job's folder as a message should name it."""
    runner = freeze_runner().runner
    evidence: dict[Key, dict[Series, list[Attempt]]] = {key: defaultdict(list) for key in learners}
    while seeds := [(key, runs) for key, it in learners.items() for runs in _next_runs(it, evidence[key])]:
        log.info("Probing: %s", ", ".join(dict.fromkeys(runs[0].name for _, runs in seeds)))
        jobs = [learners[key].run_job(run, runner) for key, runs in seeds for run in runs]
        with display() as progress:
            statuses = iter(run_jobs(jobs, retry_failed=retry_failed, progress=progress))
        for key, runs in seeds:
            attempt = _attempt(runs[0].probe, [next(statuses) for _ in runs], shown)
            evidence[key][Series(runs[0].name, runs[0].actions)].append(attempt)
    return {key: verdicts(it.settled_options, evidence[key]) for key, it in learners.items()}


def _next_runs(learner: Learner, evidence: Mapping[Series, Sequence[Attempt]]) -> list[list[Run]]:
    """The runs of each seed that is wanted next. Seeds start at 1, since some scripts take 0 for no seed."""
    options = learner.settled_options
    return [
        [Run(options, name, actions, index + 1, run) for run in range(PROBES[name].runs)]
        for (name, actions), indices in next_seeds(options, evidence).items()
        for index in indices
    ]


def _attempt(probe: Probe, statuses: Sequence[JobStatus], shown: Callable[[Path], str]) -> Attempt:
    traces, ended_early = [], False
    spent = Attempt(Reading("slow", ""), runs=len(statuses), seconds=sum(status.seconds for status in statuses))
    for index, status in enumerate(statuses):
        if not gave_answer(status):
            text = f"A job is {status.state}: {status.cause}. Repeat the command to run it again."
            return replace(spent, reading=Reading("slow", text), trouble="lost")
        trace = read_trace(status.out / TRACE_FOLDER, probe.task(index).action_size)[: probe.budget]
        clear_at = probe.clear_at(trace)
        if cause := script_trouble(status, len(trace)) or (not len(trace) and _why_no_step(status)):
            text = f"{redact(cause).rstrip('.')}. See: rlrun logs {shown(status.folder)}"
            refused = not (len(trace) or status.timed_out or (status.out / HUNG_FILE).exists())
            return replace(spent, reading=Reading("slow", text), trouble="script", refused=refused)
        ended_early |= clear_at is None and len(trace) < _SHORT_OF_BUDGET * probe.budget
        traces.append(trace[:clear_at])
    return replace(spent, reading=probe.read(traces), ended_early=ended_early, steps=sum(map(len, traces)))


def _why_no_step(status: JobStatus) -> str:
    if trace_files(status.out / TRACE_FOLDER):
        return "The script opened the probe environment, and ended without a step in it"
    last_line = log_tail(status.log, lines=1, start=status.output_start)[:200]
    ending = f" Its output ends with: {last_line}" if last_line else ""
    return (
        f"The script ended without opening the probe environment. It has to pass {{env_id}} to gymnasium.make.{ending}"
    )
