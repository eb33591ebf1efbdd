"""Run any case of a suite, with any seed, in any release. Checks and bisections get their trials here."""

import dataclasses
import glob
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import JobStatus, read_state, update_state
from rlrun.launch.launcher import run_jobs
from rlrun.launch.local.submit import runs_at_once
from rlrun.launch.monitor.status import Progress
from rlrun.release.record.model import NOT_STARTED, CaseResult, Criteria, Revision, Trial
from rlrun.release.suite.cases import CaseSpec
from rlrun.release.suite.load import find_suite, load_suite, select
from rlrun.release.trials import canaries
from rlrun.release.trials.prepare import PreparedCase, Release
from rlrun.release.trials.results import TrialResult, exited_well, read_result, unless_short, unrun
from rlrun.release.trials.workspace import Workspace, open_workspace
from rlrun.release.verdict.protocol import Request
from rlrun.runs.folder import path_safe, runs_home
from rlrun.runs.loggers.publish import store_curve

log = logging.getLogger(__name__)

Display = Callable[[], AbstractContextManager[Progress | None]]  # shows the jobs of one batch while it runs
Key = tuple[Revision, str]


class TrialRunner:
    """The `Runner` of real jobs. Their folders lie under `folder`, where finished ones are found again."""

    def __init__(
        self, site: Workspace, folder: Path, display: Display = nullcontext, borrow: Path | None = None
    ) -> None:
        """`borrow` holds the folders of other runners, whose finished runs are used too."""
        self.site, self.folder, self._display, self._borrow = site, folder, display, borrow
        self.overrides: dict[Key, Sequence[str]] = {}  # what an older release is given, in place of today's
        self.retry_failed = True  # whether runs that crashed under an earlier command are tried again
        self.curves: list[Path] = []  # the folders whose curves are waiting to go to wandb
        self._recipes: dict[Key, PreparedCase | UsageError] = {}
        self._outcomes: dict[Key, dict[Path, TrialResult]] = defaultdict(dict)  # so no crashed seed is tried twice

    def prepare(self, code: Revision, names: Sequence[str], dry: bool = False) -> list[PreparedCase | UsageError]:
        """Each case's recipe in a release, or why it has none."""
        if missing := [name for name in dict.fromkeys(names) if (code, name) not in self._recipes]:
            cases = [case for name in missing if (case := self.site.case_in(code, name))]
            for name in missing:
                self._recipes[code, name] = UsageError(f"{code.tag} is older than the case {name!r}.")
            asked = [(case, self.overrides.get((code, case.name), self.site.release_overrides)) for case in cases]
            try:
                recipes = Release(self.site, code).prepare(asked, dry) if asked else []
            except UsageError as error:
                recipes = [error] * len(cases)
            self._recipes.update({(code, case.name): recipe for case, recipe in zip(cases, recipes, strict=True)})
        return [self._recipes[code, name] for name in names]

    def job(self, recipe: PreparedCase, index: int, turn: str = "") -> Job:
        place = f"{path_safe(recipe.case.name)}-{recipe.key}/{index}{turn}"
        folder = self.folder / path_safe(recipe.release.code.tag) / place
        if self._borrow and not turn and not folder.exists():
            others = sorted(self._borrow.glob(f"*/*/{glob.escape(place)}"), key=lambda it: -it.stat().st_mtime)
            folder = next((it for it in others if (state := read_state(it)) and state.state == "finished"), folder)
        return recipe.job(folder, index)

    def screen(self, code: Revision, cases: Sequence[CaseSpec]) -> dict[str, CaseResult]:
        """The cases of a release, with their screening trials."""
        requests = [Request(code, case.name, index) for case in cases for index in range(case.seeds)]
        outcomes = dict(zip(requests, self._run(requests, screening=True), strict=True))
        screened = {}
        for case, recipe in zip(cases, self.prepare(code, [case.name for case in cases]), strict=True):
            own = [outcomes[Request(code, case.name, index)] for index in range(case.seeds)]
            screened[case.name] = CaseResult(code=code, criteria=case.criteria, trials=[it.trial for it in own])
            if isinstance(recipe, PreparedCase):
                found = next((it.found for it in own if it.found), {})
                # The preflight's task stands. Where the preflight died, the runs say what they were given.
                task = recipe.conditions.task or found.get("task", {})
                conditions = dataclasses.replace(recipe.conditions, **found | {"task": task})
                screened[case.name] = dataclasses.replace(
                    screened[case.name], criteria=recipe.criteria, conditions=conditions
                )
        return screened

    def run(self, requests: Sequence[Request]) -> list[Trial]:
        return [outcome.trial for outcome in self._run(requests)]

    def run_interleaved(self, requests: Sequence[Request]) -> list[Trial]:
        # A run's time means something only beside those that it took turns with, so no other turn may reuse it.
        turn = "-" + json_digest([repr(request) for request in requests], 6)
        return [outcome.trial for outcome in self._run(requests, turn)]

    def _run(self, requests: Sequence[Request], turn: str = "", screening: bool = False) -> list[TrialResult]:
        for code in dict.fromkeys(request.revision for request in requests):
            self.prepare(code, [request.case for request in requests if request.revision == code])
        runnable = {
            it: recipe for it in requests if isinstance(recipe := self._recipes[it.revision, it.case], PreparedCase)
        }
        jobs = {request: self.job(recipe, request.index, turn) for request, recipe in runnable.items()}

        def unread() -> list[Request]:
            return [it for it, job in jobs.items() if job.folder not in self._outcomes[it.revision, it.case]]

        def read(request: Request, status: JobStatus) -> None:
            outcome = read_result(runnable[request].case, request.index, status)
            self._outcomes[request.revision, request.case][jobs[request].folder] = outcome

        # A run that left no score is read again before it is run again, since the fault may have been the suite's.
        stored = {it: status for it in unread() if (status := read_state(jobs[it].folder)) and exited_well(status)}
        if rejected := [it for it in stored if stored[it].state == "failed" and self.retry_failed]:
            for request, status in stored.items():
                read(request, status)
            settled = self._settled(runnable)
            for request in (it for it in rejected if settled[jobs[it].folder].trial.score is None):
                del self._outcomes[request.revision, request.case][jobs[request].folder]

        for wave in filter(None, self._waves({it: jobs[it] for it in unread()}, turn, screening)):
            with self._display() as progress:
                batch = [jobs[request] for request in wave]
                statuses = run_jobs(batch, serial=bool(turn), retry_failed=self.retry_failed, progress=progress)
            for request, status in zip(wave, statuses, strict=True):
                read(request, status)

        settled, outcomes = self._settled(runnable), []
        for request in requests:
            if request in jobs and (outcome := settled.get(folder := jobs[request].folder)):
                if folder.is_relative_to(self.folder.absolute()):
                    self._keep(runnable[request], folder, outcome, publish=not turn)
            else:
                why = NOT_STARTED if request in jobs else str(self._recipes[request.revision, request.case])
                outcome = TrialResult(unrun(self.site.suite.cases[request.case], request.index, why))
            outcomes.append(outcome)
        return outcomes

    def _waves(self, jobs: dict[Request, Job], turn: str, screening: bool) -> Iterable[list[Request]]:
        def known(request: Request) -> list[Trial]:
            return [outcome.trial for outcome in self._outcomes[request.revision, request.case].values()]

        requests = list(jobs)
        if turn or not jobs:  # on Slurm a turn is one job, with one case's resources
            return [[it for it in requests if it.case == case] for case in dict.fromkeys(it.case for it in requests)]
        if self.site.launcher.name != "slurm":
            return canaries.local_waves(requests, known, runs_at_once(list(jobs.values())))
        if screening and len(requests) > self.site.suite.canary_above:
            log.info("Running one canary for each case before the other runs.")
            return canaries.slurm_waves(requests, known)
        return [requests]

    def _settled(self, recipes: dict[Request, PreparedCase]) -> dict[Path, TrialResult]:
        """The outcomes of these cases by folder, each now that the case's other seeds are known."""
        settled: dict[Path, TrialResult] = {}
        for key, case in {(it.revision, it.case): recipe.case for it, recipe in recipes.items()}.items():
            own = self._outcomes[key]
            settled |= zip(own, unless_short(list(own.values()), case), strict=True)
        return settled

    def _keep(self, recipe: PreparedCase, folder: Path, outcome: TrialResult, publish: bool) -> None:
        """A job that exited with 0 counts as finished only if it has a score. A command's curve is left for wandb."""
        trial, case, code = outcome.trial, recipe.case, recipe.release.code
        if trial.status == "lost":
            return
        state = "finished" if trial.status == "finished" else "failed"

        def marked(status: JobStatus | None) -> JobStatus | None:
            is_wrong = status and exited_well(status) and status.state != state
            return status.but(state=state, cause=outcome.cause) if status and is_wrong else None

        update_state(folder, marked)
        if publish and case.command:
            store_curve(
                folder,
                self.site.logger,
                release=code.tag,
                commit=code.commit,
                case=case.name,
                seed=trial.seed,
                curve=outcome.curve,
                score=trial.score,
                seconds=trial.seconds,
                videos=[runs_home() / video for video in trial.videos],
                config={"command": recipe.conditions.settings["suite.command"], "index": trial.index},
            )
            self.curves.append(folder)


def open_runner(
    suite: str | None,
    case: str,
    overrides: Sequence[str],
    config_dirs: Sequence[Path],
    label: str,
    seeds: int | None = None,
    display: Display = nullcontext,
) -> tuple[TrialRunner, Criteria, int]:
    """A runner for one case at any commit, with its criteria and number of seeds. One `label` shares finished runs.

    The finished runs of release checks are used too.
    """
    site = open_workspace(load_suite(find_suite(suite, config_dirs)), overrides, config_dirs)
    [chosen] = select(site.suite, [case], seeds)
    folder = runs_home() / "bisections" / f"{path_safe(label)}-{json_digest(label, 6)}"
    return TrialRunner(site, folder, display, borrow=runs_home() / "checks"), chosen.criteria, chosen.seeds
