"""Run any case of a suite, with any seed, in any release. Checks and bisections get their trials here."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from rlrun.errors import UsageError
from rlrun.launch.job import Job
from rlrun.launch.launcher import run_jobs
from rlrun.launch.survey import Progress
from rlrun.release import record
from rlrun.release.cases import Case, digest
from rlrun.release.outcomes import Outcome, read_outcome, unless_short, unrun
from rlrun.release.recipes import Recipe, Release
from rlrun.release.record import Code, Criteria, Trial
from rlrun.release.runner import Request
from rlrun.release.site import Site, open_site
from rlrun.release.suite import find_suite, load_suite, select
from rlrun.runs.folder import path_safe, runs_home
from rlrun.runs.loggers.publish import store_curve

log = logging.getLogger(__name__)

Display = Callable[[], AbstractContextManager[Progress | None]]  # shows the jobs of one batch while it runs
Key = tuple[Code, str]


class TrialRunner:
    """The `Runner` of real jobs. Their folders lie under `folder`, where finished ones are found again."""

    def __init__(self, site: Site, folder: Path, display: Display = nullcontext) -> None:
        self.site, self.folder, self._display = site, folder, display
        self.overrides: dict[Key, Sequence[str]] = {}  # what a recorded release was given, in place of today's
        self.retry_failed = True  # whether runs that crashed under an earlier command are tried again
        self.curves: list[Path] = []  # the folders whose curves are waiting to go to wandb
        self._recipes: dict[Key, Recipe | UsageError] = {}
        self._outcomes: dict[Path, Outcome] = {}  # so that one process never tries a crashed seed twice
        self._furthest: dict[Key, float] = defaultdict(float)

    def prepare(self, code: Code, names: Sequence[str], dry: bool = False) -> list[Recipe | UsageError]:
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

    def job(self, recipe: Recipe, index: int, turn: str = "") -> Job:
        case = f"{path_safe(recipe.case.name)}-{recipe.key}"
        return recipe.job(self.folder / path_safe(recipe.release.code.tag) / case / f"{index}{turn}", index)

    def screen(self, code: Code, cases: Sequence[Case]) -> dict[str, record.Case]:
        """The cases of a release, with their screening trials."""
        requests = [Request(code, case.name, index) for case in cases for index in range(case.seeds)]
        dead = self._dead_canaries(requests)
        alive = [request for request in requests if request.index == 0 or request.case not in dead]
        outcomes = dict(zip(alive, self._run(alive), strict=True))
        screened = {}
        for case, recipe in zip(cases, self.prepare(code, [case.name for case in cases]), strict=True):
            own = [
                outcomes.get(Request(code, case.name, index))
                or Outcome(unrun(case, index, "It was not submitted, since the case's canary gave no score."))
                for index in range(case.seeds)
            ]
            screened[case.name] = record.Case(code=code, criteria=case.criteria, trials=[it.trial for it in own])
            if isinstance(recipe, Recipe):
                conditions = dataclasses.replace(recipe.conditions, **next((it.found for it in own if it.found), {}))
                screened[case.name] = dataclasses.replace(
                    screened[case.name], criteria=recipe.criteria, conditions=conditions
                )
        return screened

    def _dead_canaries(self, requests: Sequence[Request]) -> set[str]:
        """Before a large array, run the first seed of each case, and name the cases in which it gave no score."""
        canaries = [request for request in requests if request.index == 0]
        if self.site.launcher.name != "slurm" or len(requests) <= max(self.site.suite.canary_above, len(canaries)):
            return set()
        log.info("Running one canary for each case before the other %d runs.", len(requests) - len(canaries))
        return {it.case for it, trial in zip(canaries, self.run(canaries), strict=True) if trial.score is None}

    def run(self, requests: Sequence[Request]) -> list[Trial]:
        return [outcome.trial for outcome in self._run(requests)]

    def run_in_turn(self, requests: Sequence[Request]) -> list[Trial]:
        # A run's time means something only beside those that it took turns with, so no other turn may reuse it.
        turn = "-" + digest([repr(request) for request in requests])[:6]
        return [outcome.trial for outcome in self._run(requests, turn)]

    def _run(self, requests: Sequence[Request], turn: str = "") -> list[Outcome]:
        for code in dict.fromkeys(request.code for request in requests):
            self.prepare(code, [request.case for request in requests if request.code == code])
        runnable = {it: recipe for it in requests if isinstance(recipe := self._recipes[it.code, it.case], Recipe)}
        jobs = {request: self.job(recipe, request.index, turn) for request, recipe in runnable.items()}
        needed = [request for request, job in jobs.items() if job.folder not in self._outcomes]
        # On Slurm a turn is one job, with one case's resources. Cases need not share it.
        for group in _by_case(needed) if turn else [needed] * bool(needed):
            with self._display() as progress:
                batch = [jobs[request] for request in group]
                statuses = run_jobs(batch, in_turn=bool(turn), retry_failed=self.retry_failed, progress=progress)
            for request, status in zip(group, statuses, strict=True):
                outcome = self._outcomes[status.folder] = read_outcome(runnable[request].case, request.index, status)
                key = (request.code, request.case)
                self._furthest[key] = max(self._furthest[key], outcome.trial.final_step or 0)
        return [
            self._settled(runnable[it], jobs[it].folder, publish=not turn)
            if it in runnable
            else Outcome(unrun(self.site.suite.cases[it.case], it.index, str(self._recipes[it.code, it.case])))
            for it in requests
        ]

    def _settled(self, recipe: Recipe, folder: Path, publish: bool) -> Outcome:
        """A run's outcome now that its case's other seeds are known. A command's curve is left for wandb."""
        outcome, case, code = self._outcomes[folder], recipe.case, recipe.release.code
        if case.score.expected_step is None:
            outcome = dataclasses.replace(outcome, trial=unless_short(outcome.trial, self._furthest[code, case.name]))
        if publish and case.command and (trial := outcome.trial).status != "lost":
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
        return outcome


def _by_case(requests: Sequence[Request]) -> list[list[Request]]:
    return [[it for it in requests if it.case == case] for case in dict.fromkeys(it.case for it in requests)]


def open_runner(
    suite: str | None,
    case: str,
    overrides: Sequence[str],
    config_dirs: Sequence[Path],
    label: str,
    seeds: int | None = None,
    display: Display = nullcontext,
) -> tuple[TrialRunner, Criteria, int]:
    """A runner for one case at any commit, with its criteria and number of seeds. One `label` shares finished runs."""
    site = open_site(load_suite(find_suite(suite, config_dirs)), overrides, config_dirs)
    [chosen] = select(site.suite, [case], seeds)
    folder = runs_home() / "bisections" / f"{path_safe(label)}-{digest(label)[:6]}"
    return TrialRunner(site, folder, display), chosen.criteria, chosen.seeds
