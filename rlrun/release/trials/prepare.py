"""Get cases ready to run in one release: build its venv, check its imports and configs, and make the jobs."""

import dataclasses
import functools
import logging
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlrun.config.overrides import text_override
from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.launch.jobs.job import OUT, VIEW, Job, training_job
from rlrun.launch.jobs.resources import with_resources
from rlrun.launch.preflight import Checked, PreflightError, preflight
from rlrun.release.record.model import Conditions, Criteria, Revision
from rlrun.release.scores.find import require_reader
from rlrun.release.suite.cases import CaseSpec, fill, seed_of
from rlrun.release.trials import conditions, imports
from rlrun.release.trials.venv import chosen_python, ensure_built, setup_job, venv_of, with_python
from rlrun.release.trials.workspace import Workspace
from rlrun.release.verdict.blame import cannot_start
from rlrun.release.verdict.protocol import FIRST_FRESH_INDEX

log = logging.getLogger(__name__)


class Release:
    """One release's snapshot and Python. Making one builds nothing."""

    def __init__(self, site: Workspace, code: Revision) -> None:
        self.site, self.code, self.snapshot = site, code, site.snapshot_of(code)
        self._base_python = chosen_python(site.suite.python, site.root)
        self.venv = site.suite.setup and venv_of(site.suite.setup, self._base_python, self.snapshot)
        self.python = str(self.venv.python) if self.venv else self._base_python
        self._probes: dict[str, imports.Probe] = {}

    def setup_job(self) -> Job:
        setup, launcher = self.site.suite.setup, self.site.launcher
        assert setup
        return setup_job(setup, self._base_python, self.snapshot, launcher, self.code.tag)

    def prepare(
        self, cases: Sequence[tuple[CaseSpec, Sequence[str]]], dry: bool = False
    ) -> "list[PreparedCase | UsageError]":
        """A recipe for each case and its overrides, or why it cannot run. Raises if none can."""
        recipes = [PreparedCase(self, case, tuple(overrides)) for case, overrides in cases]
        if self.venv and dry:  # all that follows needs it built
            return list(recipes)
        if self.venv:
            ensure_built(self.venv, self.setup_job, self.code.tag)
        answers = self._preflight([recipe for recipe in recipes if recipe.case.train is not None])
        return [self._checked(recipe, answers.get(recipe.case.name)) for recipe in recipes]

    def _preflight(self, trains: "Sequence[PreparedCase]") -> dict[str, Checked]:
        if not trains:
            return {}
        where = f"launcher.name={self.site.launcher.name}"  # which says whether the device has to be here
        log.info("Checking the configs of %s.", self.code.tag)
        try:
            answers = preflight(
                self.snapshot,
                [[*recipe.train_overrides(0), where] for recipe in trains],
                random=[recipe.case.criteria.random is None for recipe in trains],
                python=self.python,
            )
        except PreflightError as error:  # a fault of the release and not of its user, so its runs get to fail
            log.warning("%s", error)
            if len(trains) == 1 or cannot_start(str(error)):
                return {}
            half = len(trains) // 2  # one case's environment may have killed the process
            return self._preflight(trains[:half]) | self._preflight(trains[half:])
        return {recipe.case.name: answer for recipe, answer in zip(trains, answers, strict=True)}

    def _checked(self, recipe: "PreparedCase", answer: Checked | None) -> "PreparedCase | UsageError":
        try:
            if answer and answer.error:
                raise UsageError(answer.error)
            require_reader(recipe.case.score)
            packages = self._check_imports(recipe.job(Path(), 0))
        except UsageError as error:
            return UsageError(f"{recipe.case.place}: the case {recipe.case.name!r} in {self.code.tag}: {error}")
        return dataclasses.replace(recipe, checked=answer, packages=packages)

    @functools.cached_property
    def held(self) -> dict[str, str]:
        return imports.own_packages(self.snapshot.code)

    def _check_imports(self, job: Job) -> dict[str, str]:
        """Ask the job's Python, under its variables, where the release's packages are. Returns all that it has."""
        code, listed = self.snapshot.code, self.site.suite.imports

        def placed(text: str) -> str:
            return text.replace(VIEW, str(code))

        variables = self.snapshot.variables(host_packages=job.host_packages) | dict(job.variables)
        for name, first in job.prepend.items():
            variables[name] = os.pathsep.join(filter(None, (first, variables.get(name, os.environ.get(name)))))
        environ = os.environ | {name: placed(value) for name, value in variables.items()}
        command = list(map(placed, job.command))
        interpreter, first_on_path = imports.python_of(command, self.python, code, environ["PATH"])
        if (key := json_digest([interpreter, first_on_path, variables])) not in self._probes:
            names = list(self.held) if listed is None else listed
            self._probes[key] = imports.probe(interpreter, names, first_on_path, code, environ)
        found = self._probes[key]
        for name, origins in found.origins.items():
            if problem := imports.import_problem(
                name,
                origins,
                trees=[self.venv.source, code] if self.venv else [code],
                venv=self.venv.prefix if self.venv else None,
                held_at=self.held.get(name) or imports.place_of(name, code),
                required=listed is not None,
            ):
                raise UsageError(problem)
        # The version of an installed copy that the snapshot hides is not the version that runs.
        hidden = set() if self.venv else {name.lower().replace("_", "-") for name in self.held}
        return {name: version for name, version in found.packages.items() if name not in hidden}


@dataclass(frozen=True)
class PreparedCase:
    """How one release runs one case."""

    release: Release
    case: CaseSpec
    overrides: tuple[str, ...]  # from the command line that checked this release
    checked: Checked | None = None  # the answer of the preflight, for a train case
    packages: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def criteria(self) -> Criteria:
        criteria = dataclasses.replace(self.case.criteria, expected_step=self.case.score.expected_step)
        measured = self.checked.random if self.checked else None
        return criteria if measured is None else dataclasses.replace(criteria, random=measured)

    @functools.cached_property
    def conditions(self) -> Conditions:
        """All that is known before it has run."""
        config = self.checked.config if self.checked else None
        site, snapshot = self.release.site, self.release.snapshot
        task, settings = (
            (conditions.scoring_task(self.case), {}) if self.case.command else conditions.split_config(config or {})
        )
        return Conditions(
            task=task,
            settings=settings | conditions.definition(site.suite, self.case, snapshot.files, self.overrides),
            packages=dict(self.packages),
            watched=conditions.watched_files(snapshot.code, self.case.watch),
        )

    @functools.cached_property
    def key(self) -> str:
        """Equal for two recipes only if a finished run of one will do for the other, whatever their releases' names."""
        job = self.job(Path("/"), 0)
        command = [part for part in job.command if part != text_override("release", self.release.code.tag)]
        about = [job.snapshot.id, self.case.name, job.launcher.name]
        return json_digest([about, command, dict(job.variables), dict(job.prepend), dict(self.packages)], 8)

    @property
    def names_working_tree(self) -> bool:
        """Whether a command is still given the repository's own files by a full path, as a shell line may be."""
        job, code = self.job(Path(), 0), self.release.snapshot.code
        inside = re.compile(rf"{re.escape(str(self.release.site.root))}(?![\w.-])/*([^\s'\":;&|]*)")
        texts = [*job.command, *job.variables.values(), *job.prepend.values()] if self.case.command else []
        return any(os.path.lexists(code / path) for text in texts for path in inside.findall(text))

    def train_overrides(self, index: int) -> list[str]:
        release, case = self.release, self.case
        data = ((self.checked and self.checked.config) or {}).get("dataset", {}).get("hash")
        return [
            *(case.train or ()),
            *self.overrides,
            *release.site.todays_overrides,
            *([text_override("dataset.hash", data)] if data else []),  # every seed gets the data that the record names
            *["video.enabled=false"] * (index >= FIRST_FRESH_INDEX),  # only the screening seeds' videos are shown
            f"seed={seed_of(case.name, index)}",
            text_override("release", release.code.tag),
            text_override("case", case.name),
        ]

    def job(self, folder: Path, index: int) -> Job:
        release, case, snapshot = self.release, self.case, self.release.snapshot
        name = f"{release.code.tag}/{case.name}/{index}"
        launcher = with_resources(release.site.launcher, case.resources, case.timeout_min)
        programs = Path(release.python).parent
        values = {"seed": str(seed_of(case.name, index)), "python": release.python, "env": str(programs.parent)}
        values |= (
            {"out": OUT, "snapshot": VIEW} if case.command else {"out": str(folder), "snapshot": str(snapshot.code)}
        )
        variables = {name: fill(value, values) for name, value in case.variables.items()}
        prepend: dict[str, str] = {name: variables.pop(name) for name in ("PATH", "PYTHONPATH") if name in variables}
        prepend["PATH"] = os.pathsep.join(filter(None, (prepend.get("PATH"), str(programs))))
        if case.command is None:
            job = training_job(name, folder, self.train_overrides(index), snapshot, launcher, release.python)
            return dataclasses.replace(job, variables={**job.variables, **variables}, prepend=prepend, workdir=".")
        if release.venv:  # what setup built has to win over the source that it was built from
            variables = {"PYTHONPATH": "", "VIRTUAL_ENV": values["env"], **variables}
        return Job(
            name=name,
            folder=folder,
            command=with_python([self._in_view(fill(part, values)) for part in case.command], release.python),
            snapshot=snapshot,
            launcher=launcher,
            workdir=".",
            variables=variables,
            prepend=prepend,
            private=True,
            host_packages=release.venv is None and release.python == sys.executable,
        )

    def _in_view(self, argument: str) -> str:
        """A full path into the working tree would run today's file for every release, so it leads to the release's."""
        option, root, path = argument.partition(f"{self.release.site.root}/")
        is_path = root and (not option or option.endswith("="))
        return f"{option}{VIEW}/{path}" if is_path and (self.release.snapshot.code / path).is_file() else argument
