"""Get cases ready to run in one release: build its venv, check its imports and configs, and make the jobs."""

import functools
import logging
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rlrun.config.launcher import LauncherSettings
from rlrun.config.overrides import text_override
from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.launch.jobs.group import batching
from rlrun.launch.jobs.job import OUT, VIEW, Job, fill, training_job
from rlrun.launch.jobs.resources import on_device, run_resources, with_resources
from rlrun.launch.preflight import Checked, PreflightError, preflight
from rlrun.probes import training as probe_training
from rlrun.probes.runner import Learner
from rlrun.release.record.model import Conditions, Criteria, Revision
from rlrun.release.scores.find import require_reader
from rlrun.release.suite.cases import CaseSpec, seed_of
from rlrun.release.trials import imports
from rlrun.release.trials.conditions import definition, reaches_probes, scoring_task, split_config, watched_files
from rlrun.release.trials.venv import chosen_python, ensure_built, setup_job, venv_of, with_python
from rlrun.release.trials.workspace import Workspace
from rlrun.release.verdict.blame import cannot_start
from rlrun.release.verdict.protocol import FIRST_FRESH_INDEX
from rlrun.runs.provenance import usable_cores

log = logging.getLogger(__name__)

CaseKey = tuple[Revision, str]  # a release, and the name of a case

# Only a probe's job has the probe environment, so a preflight gets one of these. Named by id, they bring no tuning.
_STAND_INS = ("CartPole-v1", "Pendulum-v1")  # discrete, continuous


class Preparer:
    """Prepares any case of a suite in any release, once."""

    def __init__(
        self,
        workspace: Workspace,
        overrides: Mapping[CaseKey, Sequence[str]] | None = None,
        dry: bool = False,
        checks_configs: bool = True,
    ) -> None:
        """`overrides` replace the command line's for those cases. If `dry`, no venv is built.

        Without `checks_configs`, a train case is ready seconds sooner, and its conditions lack its config.
        """
        self.workspace, self._overrides, self._dry = workspace, overrides or {}, dry
        self._checks_configs = checks_configs
        self._prepared: dict[CaseKey, PreparedCase | UsageError] = {}

    @functools.cached_property
    def checking_configs(self) -> "Preparer":
        return self if self._checks_configs else Preparer(self.workspace, self._overrides, self._dry)

    def overrides_of(self, revision: Revision, name: str) -> Sequence[str]:
        overrides = self._overrides.get((revision, name), self.workspace.release_overrides)
        return list(filter(reaches_probes, overrides)) if self.workspace.suite.cases[name].probe else overrides

    def prepare(self, revision: Revision, names: Sequence[str]) -> "dict[str, PreparedCase | UsageError]":
        """Each named case ready to run, or why it cannot."""
        cases = []
        for name in dict.fromkeys(name for name in names if (revision, name) not in self._prepared):
            if case := self.workspace.case_in(revision, name):
                cases.append((case, self.overrides_of(revision, name)))
            else:
                self._prepared[revision, name] = UsageError(f"{revision.tag} is older than the case {name!r}.")
        try:
            answers = Release(self.workspace, revision).prepare(cases, self._dry, self._checks_configs) if cases else []
        except UsageError as error:
            answers = [error] * len(cases)
        self._prepared |= {(revision, case.name): answer for (case, _), answer in zip(cases, answers, strict=True)}
        return {name: self._prepared[revision, name] for name in names}


class Release:
    """One release's snapshot and Python. Making one builds nothing."""

    def __init__(self, workspace: Workspace, revision: Revision) -> None:
        self.workspace, self.revision, self.snapshot = workspace, revision, workspace.snapshot_of(revision)
        self._base_python = chosen_python(workspace.suite.python, workspace.root)
        self.venv = workspace.suite.setup and venv_of(workspace.suite.setup, self._base_python, self.snapshot)
        self.python = str(self.venv.python) if self.venv else self._base_python
        self._import_probes: dict[str, imports.ImportProbe] = {}

    def setup_job(self) -> Job:
        setup = self.workspace.suite.setup
        assert setup
        return setup_job(setup, self._base_python, self.snapshot, self.workspace.launcher, self.revision.tag)

    def prepare(
        self, cases: Sequence[tuple[CaseSpec, Sequence[str]]], dry: bool, checks_configs: bool = True
    ) -> "list[PreparedCase | UsageError]":
        """Each case with its overrides, ready to run, or why it cannot run. Raises if none can."""
        drafts = [PreparedCase(self, case, tuple(overrides)) for case, overrides in cases]
        if self.venv and dry:  # all that follows needs it built
            return list(drafts)
        if self.venv:
            ensure_built(self.venv, self.setup_job, self.revision.tag)
        answers = self._preflight([it for it in drafts if checks_configs and it.case.train is not None])
        return [self._checked(prepared, answers.get(prepared.case.name)) for prepared in drafts]

    def _preflight(self, trains: "Sequence[PreparedCase]") -> dict[str, Checked]:
        if not trains:
            return {}
        log.info("Checking the configs of %s.", self.revision.tag)
        runs = [(prepared.case, overrides) for prepared in trains for overrides in prepared.preflight_overrides]
        try:
            answers = preflight(
                self.snapshot,
                [[*overrides, *self._where(case)] for case, overrides in runs],
                random=[case.criteria.random is None and not case.probe for case, _ in runs],
                python=self.python,
            )
        except PreflightError as error:  # a fault of the release and not of its user, so its runs get to fail
            log.warning("%s", error)
            if len(trains) == 1 or cannot_start(str(error)):
                return {}
            half = len(trains) // 2  # one case's environment may have killed the process
            return self._preflight(trains[:half]) | self._preflight(trains[half:])
        chosen: dict[str, Checked] = {}
        for (case, _), answer in zip(runs, answers, strict=True):
            # A probe case's second stand-in counts if the algorithm refuses the first, as it may for its actions.
            first = chosen.setdefault(case.name, answer)
            if first.error and (not answer.error or answer.needs not in (None, "discrete")):
                chosen[case.name] = answer
        return chosen

    def _where(self, case: CaseSpec) -> list[str]:
        """The overrides that tell a preflight which devices the case will have, and whether they are here."""
        launcher = with_resources(self.workspace.launcher, case.resources)
        return [f"launcher.name={launcher.name}", f"launcher.gpus={int(launcher.asks_for_gpus)}"]

    def _checked(self, prepared: "PreparedCase", answer: Checked | None) -> "PreparedCase | UsageError":
        try:
            if answer and answer.offline and prepared.case.probe:
                raise UsageError(probe_training.NO_DATASET)
            if answer and answer.error:
                raise UsageError(answer.error)
            if prepared.case.probe:
                replace(prepared, checked=answer).learner(Path())  # refuses an algorithm that cannot be probed
            else:
                require_reader(prepared.case.score)
            packages = self._check_imports(replace(prepared, checked=answer).job(Path(), 0))
        except UsageError as error:
            return UsageError(f"{prepared.case.place}: the case {prepared.case.name!r} in {self.revision.tag}: {error}")
        return replace(prepared, checked=answer, packages=packages)

    @functools.cached_property
    def held(self) -> dict[str, str]:
        return imports.own_packages(self.snapshot.code)

    def _check_imports(self, job: Job) -> dict[str, str]:
        """Ask the job's Python, under its variables, where the release's packages are. Returns all that it has."""
        code, listed = self.snapshot.code, self.workspace.suite.imports

        def placed(text: str) -> str:
            return text.replace(VIEW, str(code))

        variables = self.snapshot.variables(host_packages=job.host_packages) | dict(job.variables)
        for name, first in job.prepend.items():
            variables[name] = os.pathsep.join(filter(None, (first, variables.get(name, os.environ.get(name)))))
        environ = os.environ | {name: placed(value) for name, value in variables.items()}
        command = list(map(placed, job.command))
        interpreter, first_on_path = imports.python_of(command, self.python, code, environ["PATH"])
        if (key := json_digest([interpreter, first_on_path, variables])) not in self._import_probes:
            names = list(self.held) if listed is None else listed
            self._import_probes[key] = imports.import_probe(interpreter, names, first_on_path, code, environ)
        found = self._import_probes[key]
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
    packages: Mapping[str, str] = field(default_factory=dict)

    @property
    def criteria(self) -> Criteria:
        criteria = replace(self.case.criteria, expected_step=self.case.score.expected_step)
        measured = self.checked.random if self.checked else None
        return criteria if measured is None else replace(criteria, random=measured)

    @functools.cached_property
    def conditions(self) -> Conditions:
        """All that is known before it has run."""
        config = self.checked.config if self.checked else None
        workspace, snapshot = self.release.workspace, self.release.snapshot
        task, settings = (scoring_task(self.case), {}) if self.case.command else split_config(config or {})
        return Conditions(
            task={} if self.case.probe else task,
            settings=settings | definition(workspace.suite, self.case, snapshot.files, self.overrides),
            packages=dict(self.packages),
            watched=watched_files(snapshot.code, self.case.watch),
        )

    @functools.cached_property
    def key(self) -> str:
        """Equal for two cases only if a finished run of one will do for the other, whatever their releases' names."""
        job = self.job(Path("/"), 0)
        command = [part for part in job.command if part != text_override("release", self.release.revision.tag)]
        about = [job.snapshot.id, self.case.name, job.launcher.name]
        return json_digest([about, command, dict(job.variables), dict(job.prepend), dict(self.packages)], 8)

    @property
    def names_working_tree(self) -> bool:
        """Whether a command is still given the repository's own files by a full path, as a shell line may be."""
        job, code = self.job(Path(), 0), self.release.snapshot.code
        inside = re.compile(rf"{re.escape(str(self.release.workspace.root))}(?![\w.-])/*([^\s'\":;&|]*)")
        texts = [*job.command, *job.variables.values(), *job.prepend.values()] if self.case.command else []
        return any(os.path.lexists(code / path) for text in texts for path in inside.findall(text))

    @property
    def preflight_overrides(self) -> list[list[str]]:
        """The configs to check before a train case runs."""
        if self.case.probe:
            return [probe_training.train_overrides(self._probed_overrides, env_id) for env_id in _STAND_INS]
        return [self.train_overrides(0)]

    @property
    def _probed_overrides(self) -> list[str]:
        todays = filter(reaches_probes, self.release.workspace.todays_overrides)
        return [*(self.case.train or ()), *self.overrides, *todays]

    def learner(self, folder: Path, only: Sequence[str] | None = None) -> Learner:
        """A probe case, with its runs in `folder`. `only` replaces the suite's choice of probes."""
        assert self.case.probe
        options, checked = self.case.probe.options, self.checked
        if checked and checked.config:
            options = probe_training.claimed_options(options, checked.config, checked.needs, checked.plans)
        return Learner(self.job(folder, 0), options if only is None else replace(options, only=tuple(only)))

    def train_overrides(self, index: int) -> list[str]:
        release, case, filmed = self.release, self.case, self.release.workspace.suite.filmed_seeds
        data = ((self.checked and self.checked.config) or {}).get("dataset", {}).get("hash")
        return [
            *(case.train or ()),
            *self.overrides,
            *release.workspace.todays_overrides,
            *([text_override("dataset.hash", data)] if data else []),  # every seed gets the data that the record names
            *["video.enabled=false"] * (index >= FIRST_FRESH_INDEX or (filmed is not None and index >= filmed)),
            f"seed={seed_of(case.name, index)}",
            text_override("release", release.revision.tag),
            text_override("case", case.name),
        ]

    def job(self, folder: Path, index: int) -> Job:
        """For a probe case, the template of its jobs, in which a `Learner`'s placeholders are still open."""
        release, case, snapshot = self.release, self.case, self.release.snapshot
        name = f"{release.revision.tag}/{case.name}" + ("" if case.probe else f"/{index}")
        launcher, device = self._resources
        programs = Path(release.python).parent
        values = {"python": release.python, "env": str(programs.parent), "snapshot": VIEW}
        if not case.probe:
            values["seed"] = str(seed_of(case.name, index))
            values["out"], values["snapshot"] = (OUT, VIEW) if case.command else (str(folder), str(snapshot.code))
        variables = {name: fill(value, values) for name, value in case.variables.items()}
        prepend: dict[str, str] = {name: variables.pop(name) for name in ("PATH", "PYTHONPATH") if name in variables}
        prepend["PATH"] = os.pathsep.join(filter(None, (prepend.get("PATH"), str(programs))))
        if case.command is None:
            if case.probe:
                command = probe_training.train_command(self._probed_overrides, snapshot.config_dirs, release.python)
                job = Job(name=name, folder=folder, command=command, snapshot=snapshot, launcher=launcher)
            else:
                job = training_job(name, folder, self.train_overrides(index), snapshot, launcher, release.python)
            job = replace(job, variables={**job.variables, **variables}, prepend=prepend, workdir=".", device=device)
            return job if case.probe else self._grouped(job)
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

    @functools.cached_property
    def _resources(self) -> tuple[LauncherSettings, str]:
        """Its launcher, and its `Job.device`."""
        case, checked = self.case, self.checked
        launcher = with_resources(self.release.workspace.launcher, case.resources, case.timeout_min)
        if not (checked and checked.config):
            given = [*(case.train or ()), *self.overrides, *self.release.workspace.todays_overrides]
            named = [it.partition("=")[2] for it in given if case.train is not None and it.startswith("device=")]
            return on_device(launcher, named[-1] if named else None)
        if case.resources.keys() & {"partition", "gpus"}:  # the suite has chosen its place
            launcher = replace(launcher, cpu_partition=None)
        launcher = run_resources(checked.config, launcher, usable_cores())
        return on_device(launcher, checked.device or checked.config["device"])

    def _grouped(self, job: Job) -> Job:
        """A train case's seeds may share a process, if this release's rlrun can do that."""
        if self.checked is None or self.checked.batching_pays is None:
            return job
        launcher = batching(job.launcher) if self.checked.batching_pays else job.launcher
        shared = [self.release.revision.tag, job.snapshot.id, self.case.name, dict(job.variables), dict(job.prepend)]
        return replace(job, launcher=launcher, group=json_digest(shared))

    def _in_view(self, argument: str) -> str:
        """A full path into the working tree would run today's file for every release, so it leads to the release's."""
        option, root, path = argument.partition(f"{self.release.workspace.root}/")
        is_path = root and (not option or option.endswith("="))
        return f"{option}{VIEW}/{path}" if is_path and (self.release.snapshot.code / path).is_file() else argument
